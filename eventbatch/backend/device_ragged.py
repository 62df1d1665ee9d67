"""Ragged working arrays, and the selection of rows from columns that may be ragged.

Group `i` is `values[offsets[i]:offsets[i + 1]]`. `ragged.py` has the same operations for host arrays.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, Column, LinkedLists, Lists, Numbers, Versions
from eventbatch.backend.primitives import Primitives


def appended(values: Array, fill: int, backend: Primitives) -> Array:
    """Return `values` with one more element, or one more row, of `fill`."""
    last = backend.xp.full((1, *values.shape[1:]), fill, values.dtype)
    return backend.xp.concatenate([values, last])


def offsets_of(sizes: Array, backend: Primitives) -> Array:
    """Return the int64 offsets of groups with these sizes: `[2, 0, 3]` gives `[0, 2, 2, 5]`."""
    xp = backend.xp
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(sizes.astype(np.int64, copy=False))])


def spread(starts: Array, sizes: Array, backend: Primitives) -> tuple[Array, Array]:
    """Concatenate `arange(start, start + size)` for each start and size. Return that, and its offsets.

    The starts `[7, 3]` and the sizes `[2, 1]` give `[7, 8, 3]` and `[0, 2, 3]`.
    """
    xp = backend.xp
    offsets = offsets_of(sizes, backend)
    total = int(offsets[-1])
    if not total:
        return xp.zeros(0, np.int64), offsets
    # An element is its position in the result, plus a shift that is the same throughout its range.
    return xp.repeat(starts - offsets[:-1], sizes) + xp.arange(total), offsets


def regroup(offsets: Array, groups: Array, backend: Primitives) -> tuple[Array, Array]:
    """Select whole groups. Return the indices of their elements, and their new offsets."""
    starts = offsets[groups]
    sizes = offsets[groups + 1] - starts
    return spread(starts, sizes, backend)


def owners_of(offsets: Array, backend: Primitives) -> Array:
    """Return the group of each element: the offsets `[0, 2, 2, 3]` give `[0, 0, 2]`."""
    xp = backend.xp
    if not int(offsets[-1]):
        return xp.zeros(0, np.int64)
    return xp.repeat(xp.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])


def group_sums(values: Array, offsets: Array, backend: Primitives) -> Array:
    """Sum the integers or flags of each group."""
    sums_before = offsets_of(values, backend)[offsets]  # [groups + 1]
    sums: Array = sums_before[1:] - sums_before[:-1]
    return sums


def run_starts(*keys: Array, backend: Primitives) -> Array:
    """Flag the first row, and each row that differs from the one before it in any of `keys`."""
    differs = keys[0][1:] != keys[0][:-1]  # [rows - 1]
    for key in keys[1:]:
        differs = differs | (key[1:] != key[:-1])
    is_first = backend.xp.full(len(keys[0]), True, np.bool_)
    is_first[1:] = differs
    return is_first


def as_indices(indices: Array, count: int) -> Array:
    """Give indices into `count` values the narrower of int32 and int64 that holds them."""
    return indices.astype(np.int32 if count < 2**31 else np.int64, copy=False)


def distinct_codes(codes: Array, count: int, backend: Primitives) -> tuple[Array, Array]:
    """Return the rising codes, of those below `count`, that some row has, and each row's place among them."""
    offsets = backend.find_offsets(codes, count)
    is_used = offsets[1:] > offsets[:-1]  # [count]
    places = as_indices(offsets_of(is_used, backend), count)
    return backend.xp.flatnonzero(is_used), places[codes]


def spelled_out(column: AnyColumn, backend: Primitives) -> Column | Lists | Versions:
    """Give each row a list of its own, if rows share their lists. That can take far more memory."""
    if not isinstance(column, LinkedLists):
        return column
    lists = take_rows(column.lists, column.rows, backend)
    assert isinstance(lists, Lists)
    return lists


def take_rows(column: AnyColumn, rows: Array, backend: Primitives) -> AnyColumn:
    """Select rows of any kind of column, by their numbers."""
    if isinstance(column, LinkedLists):
        return LinkedLists(column.lists, column.rows[rows], column.present[rows])
    if isinstance(column, Versions):
        return Versions(column.starts[rows], column.stops[rows], column.known, column.values)
    if isinstance(column, Lists) and column.size and isinstance(column.items, Numbers):
        return _take_vectors(column, column.items, column.size, rows, backend)
    if isinstance(column, Lists):
        items, offsets = regroup(column.offsets, rows, backend)
        return Lists(offsets, column.present[rows], column.items.select(items), column.size)
    return column.select(rows)


def _take_vectors(column: Lists, items: Numbers, size: int, rows: Array, backend: Primitives) -> Lists:
    """Lists of one size are the rows of a matrix, so no index is needed for each of their numbers."""
    present = column.present[rows]
    vectors = column.offsets[rows[present]] // size

    def take(array: Array) -> Array:
        return backend.xp.take(array.reshape(len(items) // size, size), vectors, axis=0).ravel()

    taken = Numbers(take(items.values), take(items.present), items.type)
    return Lists(offsets_of(present, backend) * size, present, taken, size)


def take_or_missing(column: AnyColumn, rows: Array, backend: Primitives) -> AnyColumn:
    """Select rows, where the number `len(column)` selects a missing value."""
    return take_rows(with_missing_row(column, backend), rows, backend)


def with_missing_row(column: AnyColumn, backend: Primitives) -> AnyColumn:
    """Append one row that has no value. A key that matches no row can then point at it."""
    if isinstance(column, LinkedLists):
        lists = with_missing_row(column.lists, backend)
        assert isinstance(lists, Lists)
        rows = appended(column.rows, len(column.lists), backend)
        return LinkedLists(lists, rows, appended(column.present, False, backend))
    if isinstance(column, Versions):
        return replace(column, starts=appended(column.starts, 0, backend), stops=appended(column.stops, 0, backend))
    if isinstance(column, Lists):
        offsets = appended(column.offsets, len(column.items), backend)
        return replace(column, offsets=offsets, present=appended(column.present, False, backend))
    if isinstance(column, Numbers):
        return Numbers(appended(column.values, 0, backend), appended(column.present, False, backend), column.type)
    null_code = len(column.dictionary)
    dictionary = pa.concat_arrays([column.dictionary, pa.nulls(1, column.type)])
    return Codes(appended(column.codes.astype(np.int32), null_code, backend), dictionary, column.untyped)


def versions_at(column: Versions, visible_until: Array, backend: Primitives) -> Array:
    """Index `column.values` by each row's last version known by `visible_until`, or one past the end if none is."""
    stops = backend.find_stops(column.known, column.starts, column.stops, visible_until)
    return backend.xp.where(stops > column.starts, stops - 1, len(column.values))

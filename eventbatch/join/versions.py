"""Make `Versions` columns, in which the value of a row depends on the sample's cut-off.

Such a column lists, for each row, every value that it ever shows and when each took effect. Nothing is chosen here.
Whatever reads the column searches a row's list for the sample's `visible_until`, so one column serves all samples.
"""

from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, LinkedLists, Lists, Versions
from eventbatch.backend.device_ragged import owners_of, spread
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.rows_by_key import RowsByKey, take_or_fill, take_or_null


def as_of_cutoff(column: AnyColumn, versions: RowsByKey, keys: Array, backend: Backend) -> Versions:
    """Return a row for each of `keys`, which shows `column` at the newest version of that key that a sample sees.

    `column` has a row for each row of the table that `versions` indexes. Equal keys share one list of values.
    """
    column = without_lists(column)
    assert versions.known is not None
    starts, stops = versions.ranges(keys)
    if not isinstance(column, Versions):
        return Versions(starts, stops, versions.known, column.select(versions.rows))

    # The column has versions of its own, from a later link. Each version of the key holds until the next becomes
    # known, and is replaced by all the values that its row shows during that time.
    xp = backend.xp
    next_entries = xp.arange(len(versions.rows)) + 1
    key_stops = versions.offsets[owners_of(versions.offsets, backend) + 1]
    next_entries = xp.where(next_entries == key_stops, -1, next_entries)
    holds_until = take_or_fill(versions.known - 1, next_entries, ALWAYS, backend)

    offsets, known, value_rows = _values_between(column, versions.rows, versions.known, holds_until, backend)
    return Versions(offsets[starts], offsets[stops], known, _take_values(column, value_rows, backend))


def hide_until(column: AnyColumn, is_late: Array, known: Array, backend: Backend) -> AnyColumn:
    """Make each late row show a missing value to the samples that do not see its `known` time.

    >>> import pyarrow as pa
    >>> from eventbatch.backend.columns import Numbers
    >>> from eventbatch.devices import open_backend
    >>> prices = Numbers(np.array([3, 4]), np.array([True, True]), pa.int64())
    >>> hidden = hide_until(prices, np.array([False, True]), np.array([2, 7]), open_backend("cpu"))
    >>> hidden.known.tolist() == [NEVER, 7]
    True
    """
    xp = backend.xp
    late_rows = xp.flatnonzero(is_late)
    if not len(late_rows):
        return column
    column = without_lists(column)
    if not isinstance(column, Versions):
        return replace(with_one_version(column, backend), known=xp.where(is_late, known, NEVER))

    # Rows may share a list, so each late row gets a shortened copy of its own, after all the present versions.
    forever = xp.full(len(late_rows), ALWAYS, np.int64)
    offsets, copies_known, value_rows = _values_between(column, late_rows, known[late_rows], forever, backend)
    version_count = len(column.known)
    starts = column.starts.astype(np.int64)
    stops = column.stops.astype(np.int64)
    starts[late_rows] = offsets[:-1] + version_count
    stops[late_rows] = offsets[1:] + version_count
    values = _take_values(column, xp.concatenate([xp.arange(version_count), value_rows]), backend)
    return Versions(starts, stops, xp.concatenate([column.known, copies_known]), values)


def with_one_version(column: Column, backend: Backend) -> Versions:
    """Give each row its value as its only version, which every sample sees."""
    starts = backend.xp.arange(len(column))
    return Versions(starts, starts + 1, backend.xp.full(len(column), NEVER, np.int64), column)


def _values_between(
    column: Versions, rows: Array, since: Array, until: Array, backend: Backend
) -> tuple[Array, Array, Array]:
    """For each of `rows`, list the value that it shows at `since`, and then each change up to and including `until`.

    Return the offsets of the lists, and for each entry when it takes effect and its row in `column.values`. That row
    is -1 in a list's first entry if no version is known at `since`.
    """
    xp = backend.xp
    starts = column.starts[rows]
    stops = column.stops[rows]
    changes_start = backend.find_stops(column.known, starts, stops, since)
    changes_stop = backend.find_stops(column.known, changes_start, stops, until)

    # The version before the first change is the one that holds at `since`.
    value_rows, offsets = spread(changes_start - 1, changes_stop - changes_start + 1, backend)
    owners = owners_of(offsets, backend)  # [entries]
    list_since = since[owners]
    known = xp.maximum(take_or_fill(column.known, value_rows, NEVER, backend), list_since)

    has_no_version = value_rows < starts[owners]
    return offsets, xp.where(has_no_version, list_since, known), xp.where(has_no_version, -1, value_rows)


def without_lists(column: AnyColumn) -> Column | Versions:
    if isinstance(column, Lists | LinkedLists):
        raise EventbatchError("a list cannot change with the cut-off. Read it as of an event, or from the samples.")
    return column


def _take_values(column: Versions, value_rows: Array, backend: Backend) -> Column:
    values = take_or_null(column.values, value_rows, backend)
    assert isinstance(values, Column)
    return values

"""Match the keys at the two ends of one link, and check that they are unique where they must be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.readers import TableReader
from eventbatch.join.request_keys import with_requests
from eventbatch.join.rows_by_key import RowsByKey
from eventbatch.join.schema import Hop
from eventbatch.read import types
from eventbatch.read.keys import positions_in, read_keys


@dataclass(frozen=True)
class LinkTarget:
    """The table that a link leads to. The arrays have the shape [target rows], and mean what `WholeTable`'s do."""

    reader: TableReader
    columns: Mapping[str, Column | Lists]
    kept: Array
    times: Array | None
    known: Array | None

    @property
    def visible_from(self) -> Array | None:
        return self.times if self.known is None else self.known


@dataclass(frozen=True)
class MatchedLink:
    """A link whose keys have been numbered alike at both ends, so that it can be followed by indexing."""

    hop: Hop
    keys: Array
    """[rows] The number of each linking row's key, or -1 if it can match nothing."""
    has_key: Array
    """[rows] Whether every part of the key is present, whether or not it matches."""
    target: LinkTarget
    target_rows: RowsByKey
    """The target's rows, by the same numbers."""


def match_link(
    hop: Hop, reader: TableReader, columns: Mapping[str, Column | Lists], target: LinkTarget, backend: Backend
) -> MatchedLink:
    """Match a link that starts from the table with this `reader` and these `columns`."""
    name_pairs = list(zip(*reader.schema.ends(hop), strict=True))
    own_parts = []
    for own_name, target_name in name_pairs:
        with reader.source.at(own_name, hop.place):
            own_parts.append(_read_key_part(columns[own_name], target.columns[target_name].type, backend))
    target_parts = []
    for own_name, target_name in name_pairs:
        with target.reader.source.at(target_name, hop.place):
            target_parts.append(_read_key_part(target.columns[target_name], columns[own_name].type, backend))

    if target.reader.source.requests is not None:
        # A link finds only the rows of its own request, unless all requests share the table that it leads to.
        own_parts[0] = with_requests(own_parts[0], reader.source.requests, backend)
        target_parts[0] = with_requests(target_parts[0], target.reader.source.requests, backend)

    own_keys, target_keys, key_count = _number_keys(own_parts, target_parts, backend)
    target_keys = backend.xp.where(target.kept, target_keys, -1)
    target_rows = RowsByKey.of(target_keys, key_count, target.visible_from, backend)
    if hop.link.as_of:
        target_rows = as_versions(target_rows, target)
    elif not hop.link.many:
        _check_one_row_for_each_key(hop, target_rows, target)

    has_key = own_parts[0].is_present(backend)
    for part in own_parts[1:]:
        has_key = has_key & part.is_present(backend)
    return MatchedLink(hop, own_keys, has_key, target, target_rows)


def as_versions(rows: RowsByKey, table: LinkTarget) -> RowsByKey:
    """Treat the rows of each key as its versions, so that `last` gives the newest one that was known at any time."""
    assert table.times is not None
    repeated = rows.repeated_versions(table.times)
    if len(repeated):
        example = _describe_key(table, repeated, rows.backend)
        raise EventbatchError(
            f"{table.reader.source.place}.key: is not unique: {example} has several versions of one time. "
            "Keep one of them, or say when each was `recorded`."
        )
    if table.known is None:
        # No row is late, so the versions became known in the order of their times.
        return rows
    return rows.newest_versions(table.times)


def _read_key_part(column: Column | Lists, other_type: pa.DataType, backend: Backend) -> Codes:
    """Read one column of a key. Unlike an entity's key it may hold dates, as in (shop, day).

    If the column at either end holds dates, both are converted to one unit and compared as integers.
    """
    date_types = [kind for kind in (column.type, other_type) if pa.types.is_timestamp(kind)]
    if isinstance(column, Lists) or not date_types:
        return read_keys(column, backend)
    dates = types.convert(column, types.common_type(date_types), backend, parse=True).as_codes(backend)
    return Codes(dates.codes, dates.dictionary.cast(pa.int64()))


def _number_keys(own: Sequence[Codes], target: Sequence[Codes], backend: Backend) -> tuple[Array, Array, int]:
    """Give equal keys equal numbers in both tables, and -1 to a key that can match nothing.

    Return the numbers of the linking rows, those of the target's rows, and how many numbers there are.

    A key of several columns is folded in one column at a time. The pairs (number so far, number of the next part) are
    numbered afresh after each, so the numbers stay below the count of rows and their product cannot overflow.
    """
    xp = backend.xp
    own_numbers, target_numbers, count = _number_part(own[0], target[0], backend)
    if len(own) == 1:
        return own_numbers, target_numbers, count

    numbers = xp.concatenate([own_numbers, target_numbers]).astype(np.int64)  # [rows + target rows]
    for own_part, target_part in zip(own[1:], target[1:], strict=True):
        own_numbers, target_numbers, part_count = _number_part(own_part, target_part, backend)
        part_numbers = xp.concatenate([own_numbers, target_numbers]).astype(np.int64)
        if len(part_numbers):
            pairs, pair_numbers = xp.unique(numbers * part_count + part_numbers, return_inverse=True)
            numbers = xp.where((numbers < 0) | (part_numbers < 0), -1, pair_numbers)
            count = len(pairs)
    own_size = len(own[0])
    return numbers[:own_size], numbers[own_size:], count


def _number_part(own: Codes, target: Codes, backend: Backend) -> tuple[Array, Array, int]:
    """Number one column of a key at both ends, by position among the target's distinct values."""
    distinct = target.dictionary.drop_null().unique()
    own_numbers = own.look_up(positions_in(distinct, own.dictionary), backend)
    target_numbers = target.look_up(positions_in(distinct, target.dictionary), backend)
    return own_numbers, target_numbers, len(distinct)


def _check_one_row_for_each_key(hop: Hop, rows: RowsByKey, target: LinkTarget) -> None:
    repeated = rows.repeated_keys()
    if len(repeated):
        example = _describe_key(target, repeated, rows.backend)
        remedy = "set the link's `as_of` if they are versions" if hop.is_timed else "give that table a `time`"
        raise EventbatchError(
            f"{hop.place}: the key of {hop.link.table!r} is not unique: {example} has several rows. "
            f"Keep one row for each key, use `many` for a list, or {remedy}."
        )


def _describe_key(table: LinkTarget, rows: Array, backend: Backend) -> str:
    """Write the key of the first of `rows` for a message, as in `shop = 7, sku = 'tea'`."""
    parts = []
    for name in table.reader.key:
        column = table.columns[name]
        assert not isinstance(column, Lists)
        first = column.select(rows[:1]).as_codes(backend)
        value = first.dictionary[int(first.codes[0])].as_py()
        parts.append(f"{name} = {value!r}")
    return ", ".join(parts)

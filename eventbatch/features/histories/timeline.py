"""Merge tables into one timeline: an array of events, sorted by owner and then by time.

An owner is an entity, or a sample if each sample has rows of its own. An event is one row, unless its table has a
`group`: then it is all the rows of a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended, regroup, run_starts
from eventbatch.backend.event_ranges import UNDATED
from eventbatch.backend.protocol import Backend
from eventbatch.join.database import SAMPLES, Database


@dataclass(frozen=True)
class TableEvents:
    """The rows that one table gives to a timeline. Its arrays all have one element for each of those rows."""

    table: str | None
    row_count: int
    """The number of rows in the table itself."""
    rows: Array | None
    """The table's rows, in the order that settles ties. None stands for all rows in their own order."""
    owners: Array
    """The owner of each row, or -1 if the row is left out."""
    times: Array
    known: Array | None = None
    """When each row became known, if some did so after their time."""
    groups: Array | None = None
    """If rows are grouped into events: a number below `row_count` that only the rows of one event share."""

    @classmethod
    def of(cls, table: str | None, database: Database, *, per_sample: bool = False) -> "TableEvents":
        """Take all rows of a table. With `per_sample`, each sample owns one undated row: its own, or its entity's."""
        xp = database.backend.xp
        source = database.tables[table]
        if per_sample:
            samples = database.samples
            rows = None if table is SAMPLES else database.sample_entities(table).astype(np.int64)
            owners = xp.arange(len(samples), dtype=np.int32)
            return cls(table, len(source), rows, owners, xp.full(len(samples), UNDATED, np.int64))
        if source.times is None:
            return cls(table, len(source), None, source.entities, xp.full(len(source), UNDATED, np.int64))

        order = source.order
        if order is None:
            return cls(table, len(source), None, source.entities, source.times, source.known, source.leaders)
        known = None if source.known is None else source.known[order]
        groups = None if source.leaders is None else source.leaders[order]
        return cls(table, len(source), order, source.entities[order], source.times[order], known, groups)

    def without(self, dropped: Array, backend: Backend, *, whole_events: bool = True) -> "TableEvents":
        """Leave out the rows that `dropped` [row_count] flags, and with `whole_events` the rest of their groups."""
        xp = backend.xp
        if self.rows is not None:
            dropped = dropped[self.rows]
        if whole_events and self.groups is not None and self.row_count:
            # Count the dropped rows of group `g` under the code `g + 1`. The rows that stay go to code 0.
            offsets = backend.find_offsets(xp.where(dropped, self.groups + 1, 0), self.row_count + 1)
            has_dropped_row = offsets[1:] > offsets[:-1]  # [row_count + 1]
            dropped = has_dropped_row[self.groups + 1]
        return replace(self, owners=xp.where(dropped, np.int32(-1), self.owners))


@dataclass(frozen=True)
class Timeline:
    """The events of some tables, in order. Methods that take `by_table` take an array for each of `tables`."""

    backend: Backend
    tables: tuple[TableEvents, ...]
    rows: Array
    """The rows of the events, in order. They are numbered as if the tables were concatenated."""
    row_offsets: Array | None
    """Event `e` is `rows[row_offsets[e]:row_offsets[e + 1]]`. If this is None, each row is an event."""
    times: Array  # [events]
    known: Array | None  # [events]
    owner_offsets: Array
    """Owner `o` has the events from `owner_offsets[o]` to `owner_offsets[o + 1]`. It is stale after `reversed`."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def table_offsets(self) -> list[int]:
        """Where each table starts in the numbering of `rows`, of length tables + 1."""
        return _table_offsets(self.tables)

    def row_values(self, by_table: Sequence[Array]) -> Array:
        """Take a value for each row of each table, and return those of `rows`."""
        xp = self.backend.xp
        values = by_table[0] if len(by_table) == 1 else xp.concatenate(by_table)
        return xp.take(values, self.rows, axis=0)

    def event_values(self, by_table: Sequence[Array]) -> Array:
        """Take a value for each row of each table, and give each event that of its first row."""
        values = self.row_values(by_table)
        if self.row_offsets is None:
            return values
        return values[self.row_offsets[:-1]]

    def tag_events(self, tags: Sequence[int]) -> Array:
        """Take a number for each table, and give each event that of its table."""
        dtype = np.min_scalar_type(max(tags))
        pairs = zip(self.tables, tags, strict=True)
        return self.event_values([self.backend.xp.full(table.row_count, tag, dtype) for table, tag in pairs])

    def reversed(self) -> "Timeline":
        """Reverse the order of all events. The rows within an event keep their order."""
        if self.row_offsets is None:
            rows, row_offsets = self.rows[::-1], None
        else:
            newest_first = self.backend.xp.arange(len(self))[::-1]
            positions, row_offsets = regroup(self.row_offsets, newest_first, self.backend)
            rows = self.rows[positions]
        known = None if self.known is None else self.known[::-1]
        return replace(self, rows=rows, row_offsets=row_offsets, times=self.times[::-1], known=known)


def merge_tables(
    tables: Sequence[TableEvents], owner_count: int, backend: Backend, *, by_table: bool = False
) -> Timeline:
    """Sort the tables' rows by owner and then by time. With `by_table`, sort by owner, table and time."""
    xp = backend.xp
    owners = xp.concatenate([table.owners for table in tables])
    times = xp.concatenate([table.times for table in tables])
    sort_keys = [owners, times]
    if by_table:
        table_numbers = [xp.full(len(table.owners), number, np.int32) for number, table in enumerate(tables)]
        sort_keys.insert(1, xp.concatenate(table_numbers))

    # The rows that are left out have the owner -1. They sort first, and are cut off.
    owner_offsets = backend.find_offsets(owners + 1, owner_count + 1)[1:]  # [owners + 1]
    left_out = int(owner_offsets[0])
    owner_offsets = owner_offsets - left_out
    # The sort is stable, so ties break on the table's position, and then on the order of its rows.
    order = backend.argsort(*sort_keys)[left_out:]

    rows = order
    if any(table.rows is not None for table in tables):
        rows = _number_across_tables(tables, [table.rows for table in tables], backend)[order]

    row_offsets = None
    if any(table.groups is not None for table in tables):
        # In a table with no groups, each row is a group of its own.
        groups_by_table = [table.rows if table.groups is None else table.groups for table in tables]
        groups = _number_across_tables(tables, groups_by_table, backend)[order]
        first_rows = xp.flatnonzero(run_starts(groups, backend=backend))  # [events]
        row_offsets = appended(first_rows, len(order), backend)
        # From here on, these two count events and not rows.
        order = order[first_rows]
        owner_offsets = xp.searchsorted(row_offsets, owner_offsets)

    known = None
    if any(table.known is not None for table in tables):
        known = xp.concatenate([table.times if table.known is None else table.known for table in tables])[order]
    return Timeline(backend, tuple(tables), rows, row_offsets, times[order], known, owner_offsets)


def _table_offsets(tables: Sequence[TableEvents]) -> list[int]:
    return list(accumulate((table.row_count for table in tables), initial=0))


def _number_across_tables(tables: Sequence[TableEvents], by_table: Sequence[Array | None], backend: Backend) -> Array:
    """Concatenate numbers of rows, shifted so that no two tables share one. None stands for all of a table's rows."""
    shifted = []
    for table, rows, first in zip(tables, by_table, _table_offsets(tables)[:-1], strict=True):
        if rows is None:
            rows = backend.xp.arange(table.row_count)
        shifted.append(rows + first)
    return backend.xp.concatenate(shifted)

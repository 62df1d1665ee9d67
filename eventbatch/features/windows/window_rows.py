"""What each window holds of a table: its rows, their values, and its first and last."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, Lists, Versions
from eventbatch.backend.device_ragged import appended, owners_of, regroup, run_starts, spelled_out, spread
from eventbatch.backend.protocol import Backend
from eventbatch.features.windows.find_windows import shifted, usable_rows
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.join.table_rows import TableRows
from eventbatch.join.ties import group_keys


@dataclass(frozen=True)
class Reduction:
    """A table's rows in the samples' windows. Arrays with no other description have an element for each window."""

    ranges: WindowRanges
    table: TableRows
    column: AnyColumn | None
    cutoffs: Array | None
    visible_until: Array
    unit: int
    own_rows: Array | None = None
    """The current events, which are in no window of their own."""
    group: str | None = None
    """The table's column that makes baskets."""

    @property
    def backend(self) -> Backend:
        return self.ranges.backend

    @cached_property
    def earliest(self) -> Array:
        """Each window's first row, or the number of rows."""
        return self._by_time().firsts(len(self.table))

    @cached_property
    def latest(self) -> Array:
        ranges = self._by_time()
        return ranges.select(self.backend.xp.arange(len(ranges))[::-1]).firsts(len(self.table))

    def _by_time(self) -> WindowRanges:
        return self.ranges.select(self.backend.argsort(self.times_of(self.ranges.rows)))

    def times_of(self, rows: Array) -> Array:
        return appended(self.table.event_times, 0, self.backend)[rows]

    def flattened(self) -> tuple[WindowRanges, Column]:
        """Return the column's values, of which a list has several, and the windows that hold each value."""
        ranges, column, backend = self.ranges, self.column, self.backend
        assert column is not None
        column = spelled_out(column, backend)
        if isinstance(column, Versions):
            return self._by_version(column), column.values
        if isinstance(column, Lists):
            items, offsets = regroup(column.offsets, ranges.rows, backend)
            ranges, column = replace(ranges.select(owners_of(offsets, backend)), rows=items), column.items
        return ranges, column

    def _by_version(self, column: Versions) -> WindowRanges:
        """Cut each entry into the runs of windows that see one version of its row."""
        ranges, backend, xp = self.ranges, self.backend, self.backend.xp
        firsts = column.starts[ranges.rows]
        ends = column.stops[ranges.rows]

        # An entry needs the versions from the one that its first window sees to the one that its last window sees.
        lows = backend.find_stops(column.known, firsts, ends, self.visible_until[ranges.starts])
        highs = backend.find_stops(column.known, firsts, ends, self.visible_until[ranges.stops - 1])
        lows = xp.maximum(lows - 1, firsts)
        versions, offsets = spread(lows, highs - lows, backend)
        owners = owners_of(offsets, backend)
        each = ranges.select(owners)

        def first_to_see(chosen: Array) -> Array:
            before = shifted(column.known[xp.minimum(chosen, len(column.known) - 1)], -1, backend)
            return backend.find_stops(self.visible_until, each.starts, each.stops, before)

        starts = first_to_see(versions)
        stops = xp.where(versions + 1 < highs[owners], first_to_see(versions + 1), each.stops)
        return replace(each, rows=versions, starts=starts, stops=stops).select(starts < stops)


def next_basket(source: Reduction) -> WindowRanges:
    """Leave each window the basket of its first row: an entity's rows of one time, and of one `group` if any."""
    backend, xp, table = source.backend, source.backend.xp, source.table
    rows = usable_rows(table, backend)
    keys: list[Array] = [table.entities, table.event_times]
    groups = table.columns.get(source.group or "")
    if isinstance(groups, Column):
        # A history keeps a group's late rows apart. A label has them all.
        keys += group_keys(groups, backend)
    keys = [key[rows] for key in keys]
    order = backend.argsort(*keys)
    rows, is_first = rows[order], run_starts(*(key[order] for key in keys), backend=backend)
    # One more basket, an empty one, serves the empty windows.
    offsets = xp.concatenate([xp.flatnonzero(is_first), xp.full(2, len(rows), np.int64)])
    baskets = xp.full(len(table) + 1, len(offsets) - 2, np.int64)
    baskets[rows] = xp.cumsum(is_first.astype(np.int64)) - 1
    chosen = baskets[source.earliest]
    places, offsets = spread(offsets[chosen], offsets[chosen + 1] - offsets[chosen], backend)
    windows = owners_of(offsets, backend)
    ranges = WindowRanges(backend, source.ranges.size, rows[places], windows, windows + 1)
    return ranges if source.own_rows is None else ranges.select(ranges.rows != source.own_rows[windows])

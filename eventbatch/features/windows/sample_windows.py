"""Find the rows in each sample's window, for any aggregate or computed label."""

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.features.windows.find_windows import Windows, filtered, gap_and_length, unit_of
from eventbatch.features.windows.follow_up import FollowUp, bounds_of, observed_rows
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.features.windows.window_rows import Reduction
from eventbatch.join.database import Database
from eventbatch.join.table_rows import SecondKey, TableRows


class SampleWindows:
    """All aggregates by one key share one sort of the samples. Their arrays are in the order of those windows."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._windows: dict[SecondKey | None, Windows] = {}
        self._latest: tuple[object, TableRows, WindowRanges] | None = None

    def of(self, aggregate: Aggregate) -> Windows:
        database, table = self.database, aggregate.table
        key = database.tables[table].second_key
        if key not in self._windows:
            entities, count = database.sample_entities(table), database.entity_count_of(table)
            self._windows[key] = Windows(entities, database.visible_until, count, database.backend)
        return self._windows[key]

    def reduction(self, aggregate: Aggregate, column: AnyColumn | None, group: str | None = None) -> Reduction:
        """Return what the windows hold of a column of the aggregate's table."""
        windows = self.of(aggregate)
        table, ranges = self._rows(aggregate)
        cutoffs, own_rows = self.database.samples.times, self._current_rows(aggregate)
        return Reduction(
            ranges,
            table,
            column,
            None if cutoffs is None else cutoffs[windows.samples],
            windows.visible_until,
            unit_of(aggregate, self.database.clock),
            None if own_rows is None else own_rows[windows.samples],
            group,
        )

    def follow_up(self, aggregate: Aggregate) -> FollowUp:
        """Return how far a label's windows can be followed."""
        database, windows = self.database, self.of(aggregate)
        cutoffs = database.samples.event_times[windows.samples]
        return FollowUp.of(aggregate, windows, cutoffs, bounds_of(database).limits[windows.samples], database)

    def _current_rows(self, aggregate: Aggregate) -> Array | None:
        """Where the samples are events of the table, return their rows. An event is no part of its own future."""
        bounds = bounds_of(self.database)
        if aggregate.is_future and aggregate.table == bounds.current_table:
            return bounds.current_rows
        return None

    def _rows(self, aggregate: Aggregate) -> tuple[TableRows, WindowRanges]:
        """Find the windows that hold each row. Fields of one window tend to stand together, so the latest is kept."""
        database, windows = self.database, self.of(aggregate)
        gap, length = gap_and_length(aggregate, database.clock)
        key = aggregate.table, aggregate.is_future, gap, length, aggregate.where and aggregate.filter_name
        if self._latest is not None and self._latest[0] == key:
            return self._latest[1:]

        if aggregate.is_future:
            table = observed_rows(aggregate, database)
            ranges = windows.future(table, gap, length)
        else:
            table = filtered(database.tables[aggregate.table], aggregate, database.backend)
            ranges = windows.past(table, gap, length)
        own_rows = self._current_rows(aggregate)
        if own_rows is not None:
            ranges = self._without_own_rows(ranges, own_rows[windows.samples], len(table))
        self._latest = key, table, ranges
        return table, ranges

    def _without_own_rows(self, ranges: WindowRanges, own_rows: Array, row_count: int) -> WindowRanges:
        xp = self.database.backend.xp
        own_window_of_row = xp.full(row_count, -1, np.int64)
        own_window_of_row[own_rows] = xp.arange(len(own_rows))
        return ranges.without(own_window_of_row[ranges.rows])

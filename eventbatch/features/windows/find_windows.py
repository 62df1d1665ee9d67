"""Find the windows that hold each row."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.join.table_rows import TableRows
from eventbatch.read.clock import Clock
from eventbatch.read.durations import on_clock

_LONGEST = 2**62


def shifted(times: Array, by: int, backend: Backend) -> Array:
    """Add to times, stopping at the ends of the clock."""
    by = max(-_LONGEST, min(by, _LONGEST))
    if by > 0:
        return backend.xp.minimum(times, ALWAYS - by) + by
    return backend.xp.maximum(times, NEVER - by) + by


def usable_rows(table: TableRows, backend: Backend) -> Array:
    """Return the rows that have an entity, in the order that settles ties."""
    if table.order is None:
        return backend.xp.flatnonzero(table.entities >= 0)
    return table.order[table.entities[table.order] >= 0]


def filtered(table: TableRows, aggregate: Aggregate, backend: Backend) -> TableRows:
    """Apply an aggregate's own `where`. A row passes it only from when the linked rows that it tests are known."""
    if aggregate.where is None:
        return table
    assert table.visible_from is not None
    waits_until = table.filters[aggregate.filter_name].until
    entities = backend.xp.where(waits_until != ALWAYS, table.entities, np.int32(-1))
    return replace(table, entities=entities, known=backend.xp.maximum(table.visible_from, waits_until))


def gap_and_length(aggregate: Aggregate, clock: Clock) -> tuple[int, int | None]:
    """Return the time between the cut-off and the window, and the window's length if it has one."""
    length = None if aggregate.window is None else on_clock(aggregate.window, clock)
    return on_clock(aggregate.gap or 0, clock), length


def unit_of(aggregate: Aggregate, clock: Clock) -> int:
    """Return the unit of an aggregate that is a length of time."""
    return on_clock(aggregate.unit or (1 if clock == "ticks" else "1s"), clock)


class Windows:
    """Each sample has a window, and they are numbered by entity and cut-off. Anything with both can be a sample."""

    def __init__(self, entities: Array, visible_until: Array, entity_count: int, backend: Backend) -> None:
        self._backend = backend
        self.samples = backend.argsort(entities, visible_until)
        """Each window's sample."""
        self.entities = entities[self.samples]
        self.visible_until = visible_until[self.samples]
        self.offsets = backend.xp.searchsorted(self.entities.astype(np.int64), backend.xp.arange(entity_count + 1))
        """[entities + 1] Where each entity's windows start."""

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def of_samples(self) -> Array:
        """Each sample's window."""
        windows = self._backend.xp.empty(len(self.samples), np.int64)
        windows[self.samples] = self._backend.xp.arange(len(self.samples))
        return windows

    def past(self, table: TableRows, gap: int, length: int | None) -> WindowRanges:
        """A row is in a window from when it is known and older than the gap, until it is too old."""
        assert table.visible_from is not None
        backend = self._backend
        rows = usable_rows(table, backend)
        first = table.visible_from[rows]
        if gap:
            first = backend.xp.maximum(first, shifted(table.event_times[rows], gap, backend))
        last = None if length is None else shifted(table.event_times[rows], gap + length - 1, backend)
        return self.holding(rows, table.entities[rows], first - 1, last)

    def future(self, table: TableRows, gap: int, length: int | None) -> WindowRanges:
        """A row counts by its own time, however late it was recorded."""
        rows = usable_rows(table, self._backend)
        last = shifted(table.event_times[rows], -gap - 1, self._backend)
        after = None if length is None else shifted(last, -length, self._backend)
        return self.holding(rows, table.entities[rows], after, last)

    def holding(self, rows: Array, entities: Array, after: Array | None, last: Array | None) -> WindowRanges:
        """Put each row in those of its entity's windows whose `visible_until` is above `after`, and at most `last`."""
        backend = self._backend
        starts, stops = self.offsets[entities], self.offsets[entities + 1]
        if after is not None:
            starts = backend.find_stops(self.visible_until, starts, stops, after)
        if last is not None:
            stops = backend.find_stops(self.visible_until, starts, stops, last)
        return WindowRanges(backend, len(self), rows, starts, stops).select(starts < stops)

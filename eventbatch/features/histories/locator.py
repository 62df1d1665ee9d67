"""Find the events that each sample can see: before its cut-off, inside its window, and within each table's limit.

Usually those are one slice of the timeline, which a binary search finds. They are not if a table has a limit of its
own, or if some events became known late. The timeline is then split into *sources*, which are sets of tables that share
a limit. A sample gets a range of each source, and the backend merges those for each batch (see `MergedRanges`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import owners_of
from eventbatch.backend.event_ranges import ALWAYS, NEVER, EventRanges, MergedRanges
from eventbatch.features.histories.known_events import Ranges, limit_known
from eventbatch.features.histories.slices import narrow_ranges, source_ranges
from eventbatch.features.histories.timeline import Timeline
from eventbatch.join.own_rows import VisibleTies

_WORTH_LISTING = 64
"""Listing the ranges is quicker than searching them, up to this many listed events for each event and sample."""


@dataclass(frozen=True)
class _SourceRanges:
    """Sample `i` has those of `event_ids[starts[i]:stops[i]]` that it knows of, which are `counts[i]` in number."""

    event_ids: Array  # [events of the source]
    starts: Array  # [samples]
    stops: Array  # [samples]
    counts: Array  # [samples]


@dataclass(frozen=True)
class TimelineTies:
    """The rows of their own time that the samples see, as events of a timeline."""

    visible: VisibleTies
    ranks: Array  # [events]
    """Among a table's events of one owner and time, these rise."""
    sources: frozenset[int]
    """The sources that are of their table. Such a source has no other table."""


@dataclass(frozen=True)
class Locator:
    """Finds the samples' events in a timeline whose oldest events come first."""

    timeline: Timeline
    owners: Array
    """Each sample's owner in the timeline, of shape [samples]."""
    visible_until: Array
    """The last time that each sample can see, of shape [samples]."""
    window: int | None
    keeps_last: bool
    """Whether a limit keeps the newest events, or the oldest."""
    ties: TimelineTies | None = None

    def locate(self, source_of_table: Sequence[int], limits: Sequence[int | None]) -> EventRanges:
        """Return each sample's events. Sources are numbered from 0, and `limits` has the most events of each."""
        timeline = self.timeline
        xp = timeline.backend.xp
        if len(limits) == 1 and timeline.known is None:
            tie_ranks = self.ties.ranks if self.ties else None
            starts, stops = self._visible(timeline.times, timeline.owner_offsets, tie_ranks)
            starts, stops = self._limited(starts, stops, limits[0])
            return EventRanges(starts, stops - starts, visible_until=self.visible_until)

        source_of_event = timeline.tag_events(source_of_table)  # [events]
        sources = []
        for number, limit in enumerate(limits):
            event_ids = xp.flatnonzero(source_of_event == number)
            tie_ranks = self.ties.ranks[event_ids] if self.ties and number in self.ties.sources else None
            sources.append(self._locate_in_source(event_ids, limit, tie_ranks))
        return self._merged(sources)

    def _visible(self, times: Array, owner_offsets: Array, tie_ranks: Array | None) -> tuple[Array, Array]:
        """Return the start and the stop of the `times` that are in each sample's window."""
        backend = self.timeline.backend
        starts = owner_offsets[self.owners]
        ends = owner_offsets[self.owners + 1]
        stops = backend.find_stops(times, starts, ends, self.visible_until)
        if self.window is not None:
            # The maximum keeps the subtraction from overflowing.
            last_too_old = backend.xp.maximum(self.visible_until, NEVER + self.window) - self.window
            starts = backend.find_stops(times, starts, stops, last_too_old)
        if self.ties and tie_ranks is not None:
            stops = self.ties.visible.extend(stops, ends, times, tie_ranks, self.visible_until + 1, backend)
        return starts, stops

    def _limited(self, starts: Array, stops: Array, limit: Array | int | None) -> tuple[Array, Array]:
        xp = self.timeline.backend.xp
        if limit is None:
            return starts, stops
        if self.keeps_last:
            return xp.maximum(starts, stops - limit), stops
        return starts, xp.minimum(stops, starts + limit)

    def _locate_in_source(self, event_ids: Array, limit: int | None, tie_ranks: Array | None) -> _SourceRanges:
        timeline = self.timeline
        owner_offsets = timeline.backend.xp.searchsorted(event_ids, timeline.owner_offsets)  # [owners + 1]
        starts, stops = self._visible(timeline.times[event_ids], owner_offsets, tie_ranks)
        if timeline.known is None:
            starts, stops = self._limited(starts, stops, limit)
            return _SourceRanges(event_ids, starts, stops, stops - starts)

        # A range may hold events that its sample does not know of yet, so the limit can only be applied by listing the
        # range. To keep that list short, first cut it to the limit plus the number of those hidden events.
        if limit is not None:
            # Ties count as hidden here, which only leaves the list a little longer.
            known = timeline.backend.xp.maximum(timeline.known[event_ids], timeline.times[event_ids])
            hidden_counts = stops - self._known_stops(known, owner_offsets)
            starts, stops = self._limited(starts, stops, hidden_counts + limit)
        limit = len(event_ids) if limit is None else limit
        if int((stops - starts).sum()) <= _WORTH_LISTING * (len(event_ids) + len(starts)):
            return self._limit_known_events(event_ids, starts, stops, limit)
        known_events = self._known_events(timeline.known[event_ids], owner_offsets)
        return _SourceRanges(event_ids, *limit_known(known_events, starts, stops, limit, keeps_last=self.keeps_last))

    def _known_events(self, known: Array, owner_offsets: Array) -> Ranges:
        """Return the events that each sample knows of, by their places in their source."""
        backend = self.timeline.backend
        order = backend.argsort(owners_of(owner_offsets, backend), known)
        starts = owner_offsets[self.owners]
        stops = backend.find_stops(known[order], starts, owner_offsets[self.owners + 1], self.visible_until)
        return Ranges(order, starts, stops, len(known).bit_length(), backend)

    def _known_stops(self, known: Array, owner_offsets: Array) -> Array:
        """Return where each sample's events would stop, if each owner's were sorted by when they became `known`."""
        backend = self.timeline.backend
        known = known[backend.argsort(owners_of(owner_offsets, backend), known)]
        return backend.find_stops(known, owner_offsets[self.owners], owner_offsets[self.owners + 1], self.visible_until)

    def _limit_known_events(self, event_ids: Array, starts: Array, stops: Array, limit: int) -> _SourceRanges:
        """Narrow each range until it holds at most `limit` events that its sample knows of, and count those."""
        backend = self.timeline.backend
        merged = MergedRanges(event_ids, (0, len(event_ids)), starts, stops, self.timeline.known)
        ranges = EventRanges(None, stops - starts, merged, self.visible_until)
        ranges = narrow_ranges(ranges, lambda slices: slices.limited(limit, keeps_end=self.keeps_last), backend)
        assert ranges.merged_ranges is not None
        ((starts, stops),) = source_ranges(ranges.merged_ranges, backend)
        return _SourceRanges(event_ids, starts, stops, backend.as_working(ranges.counts))

    def _merged(self, sources: Sequence[_SourceRanges]) -> EventRanges:
        """Concatenate the sources, so that all ranges index one array of events."""
        xp = self.timeline.backend.xp
        source_offsets = tuple(accumulate((len(source.event_ids) for source in sources), initial=0))
        firsts = source_offsets[:-1]
        starts = xp.concatenate([source.starts + first for source, first in zip(sources, firsts, strict=True)])
        stops = xp.concatenate([source.stops + first for source, first in zip(sources, firsts, strict=True)])
        event_ids = xp.concatenate([source.event_ids for source in sources])
        counts = sum((source.counts for source in sources[1:]), start=sources[0].counts)
        merged = MergedRanges(event_ids, source_offsets, starts, stops, self.timeline.known)
        return EventRanges(None, counts, merged, self.visible_until)


def with_ties(
    timeline: Timeline, visible: VisibleTies, ranks: Array, source_of_table: Sequence[int]
) -> tuple[Timeline, TimelineTies]:
    """Return the timeline in which the samples can see these ties, and the ties as its events.

    `ranks` has those of the table's rows, late ones included. A batch hides the events that became known after its
    sample's `visible_until`. A tie must pass that test, so here each row that was on time is known a tick earlier.
    """
    xp = timeline.backend.xp
    is_own = [events.table == visible.table for events in timeline.tables]
    by_table = [
        ranks if own else xp.full(events.row_count, ALWAYS, np.int64)
        for events, own in zip(timeline.tables, is_own, strict=True)
    ]
    event_ranks = timeline.event_values(by_table)
    if timeline.known is not None:
        is_on_time = (event_ranks != ALWAYS) & (timeline.known == timeline.times)
        timeline = replace(timeline, known=xp.where(is_on_time, timeline.known - 1, timeline.known))
    return timeline, TimelineTies(visible, event_ranks, frozenset(compress(source_of_table, is_own)))


def reverse_ranges(event_ranges: EventRanges, reversed_timeline: Timeline) -> EventRanges:
    """Return the ranges that hold the same events in the timeline after it has been reversed.

    Of `n` events, event `e` becomes event `n - 1 - e`, and so the range `start:stop` becomes `n - stop:n - start`.
    """
    backend = reversed_timeline.backend
    event_count = len(reversed_timeline)
    merged = event_ranges.merged_ranges
    if merged is None:
        assert event_ranges.starts is not None
        stops = backend.as_working(event_ranges.starts) + backend.as_working(event_ranges.counts)
        return replace(event_ranges, starts=event_count - stops, is_descending=True)

    # `event_ids` holds every event once. Reversing it keeps each source's ids rising, and reverses the sources.
    event_ids = event_count - 1 - backend.as_working(merged.event_ids)[::-1]
    source_offsets = tuple(event_count - offset for offset in reversed(merged.source_offsets))
    old_ranges = source_ranges(merged, backend)[::-1]
    starts = event_count - backend.xp.concatenate([old_stops for _, old_stops in old_ranges])
    stops = event_count - backend.xp.concatenate([old_starts for old_starts, _ in old_ranges])
    merged = MergedRanges(event_ids, source_offsets, starts, stops, reversed_timeline.known)
    return replace(event_ranges, merged_ranges=merged, is_descending=True)

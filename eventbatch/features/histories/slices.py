"""Treat every history as a slice of an array, so that code that clips or measures histories is written once.

Plain `EventRanges` are slices of the timeline already. `MergedRanges` become slices once their events are listed. That
list has an element for each event of each sample, and can be far larger than the data, so it is made in chunks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended, offsets_of, owners_of, spread
from eventbatch.backend.event_ranges import EventRanges, MergedRanges
from eventbatch.backend.output_groups import EventItems
from eventbatch.backend.protocol import Backend

_LISTED_AT_ONCE = 2**21
"""About how many events one chunk lists, at the most."""
_LEAST_LISTED_AT_ONCE = 2**16
_MAX_EVENTS = 2**40
"""`sample * _MAX_EVENTS + event` is one int64 that sorts by the sample in its chunk, and then by event."""


@dataclass(frozen=True)
class Slices:
    """The histories of a chunk of samples. Its sample `i` has the events `event_ids[starts[i]:stops[i]]`."""

    backend: Backend
    samples: slice
    """Which of all samples the chunk holds."""
    event_ids: Array | None
    """If this is None, the slices are of the timeline itself."""
    starts: Array
    stops: Array
    trims: Array | None
    """As in `EventRanges`: the tokens to cut from a sample's only event."""

    @property
    def counts(self) -> Array:
        return self.stops - self.starts

    def item_offsets(self, items: EventItems) -> tuple[Array, Array]:
        """Return two arrays, by which a slice that is not empty has `until[stop] - since[start]` items.

        They differ only where a history's first event goes without its gap token.
        """
        backend = self.backend
        assert items.offsets is not None
        offsets = backend.as_working(items.offsets)  # [events + 1]
        if self.event_ids is None and items.gap_rule is None:
            return offsets, offsets
        events = backend.xp.arange(len(offsets) - 1) if self.event_ids is None else self.event_ids
        sizes = offsets[events + 1] - offsets[events]
        if items.gap_rule is None:
            offsets = offsets_of(sizes, backend)
            return offsets, offsets

        times = backend.as_working(items.gap_rule.times)[events]
        has_gap_token = backend.xp.zeros(len(events) + 1, np.int64)
        has_gap_token[1 : len(events)] = (times[1:] - times[:-1] >= items.gap_rule.least).astype(np.int64)
        until = offsets_of(sizes - 1 + has_gap_token[:-1], backend)
        return until + has_gap_token, until

    def count_items(self, items: EventItems) -> Array:
        """Count the items of each sample's events, before any are trimmed."""
        if items.offsets is None:
            return self.counts * items.width
        since, until = self.item_offsets(items)
        return self.backend.xp.maximum(until[self.stops] - since[self.starts], 0)

    def shortened(self, by: Array, *, at_end: bool) -> "Slices":
        """Drop `by[i]` events of sample `i`, from the end of its slice or from the start."""
        if at_end:
            return replace(self, stops=self.stops - by)
        return replace(self, starts=self.starts + by)

    def limited(self, limit: Array | int, *, keeps_end: bool) -> "Slices":
        """Keep at most `limit` events of each sample, at the end of its slice or at the start."""
        excess = self.backend.xp.maximum(self.counts - limit, 0)
        return self.shortened(excess, at_end=not keeps_end)


def source_ranges(merged: MergedRanges, backend: Backend) -> list[tuple[Array, Array]]:
    """Return the starts and the stops of each source, both of shape [samples]."""
    starts = backend.as_working(merged.starts)  # [sources * samples]
    stops = backend.as_working(merged.stops)
    sample_count = len(starts) // merged.source_count
    ranges = []
    for source in range(merged.source_count):
        of_source = slice(source * sample_count, (source + 1) * sample_count)
        ranges.append((starts[of_source], stops[of_source]))
    return ranges


def slices_in_chunks(event_ranges: EventRanges, backend: Backend) -> Iterator[Slices]:
    """Yield the histories of all samples, in one chunk or more. The `counts` of merged ranges are not read."""
    sample_count = len(event_ranges.counts)
    trims = None if event_ranges.trims is None else backend.as_working(event_ranges.trims)
    merged = event_ranges.merged_ranges
    if merged is None:
        assert event_ranges.starts is not None
        starts = backend.as_working(event_ranges.starts)
        stops = starts + backend.as_working(event_ranges.counts)
        yield Slices(backend, slice(0, sample_count), None, starts, stops, trims)
        return

    for samples in _chunks(merged, sample_count, backend):
        event_ids, offsets = _list_events(event_ranges, merged, samples, backend)
        chunk_trims = None if trims is None else trims[samples]
        yield Slices(backend, samples, event_ids, offsets[:-1], offsets[1:], chunk_trims)


def _chunks(merged: MergedRanges, sample_count: int, backend: Backend) -> list[slice]:
    sizes = backend.xp.zeros(sample_count, np.int64)
    for starts, stops in source_ranges(merged, backend):
        sizes = sizes + (stops - starts)
    # Lists that take memory in proportion to the data follow a `memory_limit` as the data does.
    at_once = max((len(merged.event_ids) + sample_count) // 2, _LEAST_LISTED_AT_ONCE)
    return listable_runs(sizes, backend, at_once)


def listable_runs(event_counts: Array, backend: Backend, at_once: int = _LISTED_AT_ONCE) -> list[slice]:
    """Cut samples with these numbers of events into runs of about `at_once` events, or `_LISTED_AT_ONCE` if less."""
    sample_count = len(event_counts)
    at_once = min(at_once, _LISTED_AT_ONCE)
    # Each sample counts as one event more, which also limits the number of samples in a chunk.
    totals = backend.download(offsets_of(event_counts + 1, backend))  # [samples + 1]
    cuts = np.unique(totals.searchsorted(np.arange(at_once, totals[-1], at_once)))
    bounds = [0, *cuts[cuts < sample_count].tolist(), sample_count]
    return [slice(first, last) for first, last in pairwise(bounds)]


def _list_events(
    event_ranges: EventRanges, merged: MergedRanges, samples: slice, backend: Backend
) -> tuple[Array, Array]:
    """Return the events of a chunk's samples, one sample after another, and their offsets [chunk + 1]."""
    xp = backend.xp
    keys_by_source = []
    for starts, stops in source_ranges(merged, backend):
        positions, offsets = spread(starts[samples], stops[samples] - starts[samples], backend)
        event_ids = backend.as_working(merged.event_ids)[positions]
        owners = owners_of(offsets, backend)
        keys = owners * _MAX_EVENTS + event_ids
        if merged.known is not None and event_ranges.visible_until is not None:
            visible_until = backend.as_working(event_ranges.visible_until)[samples]
            keys = keys[backend.as_working(merged.known)[event_ids] <= visible_until[owners]]
        keys_by_source.append(keys)

    # Events are numbered in the order of the timeline, so sorting the keys merges each sample's sources.
    keys = keys_by_source[0] if len(keys_by_source) == 1 else xp.sort(xp.concatenate(keys_by_source))
    first_keys = xp.arange(samples.stop - samples.start + 1) * _MAX_EVENTS
    return keys % _MAX_EVENTS, xp.searchsorted(keys, first_keys)


def narrow_ranges(event_ranges: EventRanges, shorten: Callable[[Slices], Slices], backend: Backend) -> EventRanges:
    """Apply a function that shortens slices to all histories, and return those as ranges again.

    The arrays that this makes are working arrays. Those that it leaves alone are the very ones of `event_ranges`.
    """
    xp = backend.xp
    chunk_starts, chunk_stops, chunk_counts, chunk_trims = [], [], [], []
    for slices in map(shorten, slices_in_chunks(event_ranges, backend)):
        starts, stops = _timeline_bounds(slices)
        chunk_starts.append(starts)
        chunk_stops.append(stops)
        chunk_counts.append(slices.counts)
        if slices.trims is not None:
            chunk_trims.append(slices.trims)

    starts = xp.concatenate(chunk_starts)
    counts = xp.concatenate(chunk_counts)
    trims = xp.concatenate(chunk_trims) if chunk_trims else None
    if event_ranges.merged_ranges is None:
        return replace(event_ranges, starts=starts, counts=counts, trims=trims)
    merged = _within_bounds(event_ranges.merged_ranges, starts, xp.concatenate(chunk_stops), backend)
    return replace(event_ranges, counts=counts, merged_ranges=merged, trims=trims)


def _timeline_bounds(slices: Slices) -> tuple[Array, Array]:
    """Return the start and the stop of the shortest slice of the timeline that holds each history."""
    if slices.event_ids is None:
        return slices.starts, slices.stops
    xp = slices.backend.xp
    # An empty slice may start at the end of the list, so the list gets one more element.
    event_ids = appended(slices.event_ids, 0, slices.backend)
    first_events = event_ids[slices.starts]
    last_events = event_ids[xp.maximum(slices.stops - 1, 0)]
    is_empty = slices.counts == 0
    return xp.where(is_empty, 0, first_events), xp.where(is_empty, 0, last_events + 1)


def _within_bounds(merged: MergedRanges, first_events: Array, stop_events: Array, backend: Backend) -> MergedRanges:
    """Narrow each range of sample `i` to the events from `first_events[i]` up to `stop_events[i]`."""
    xp = backend.xp
    new_starts, new_stops = [], []
    for source, (starts, stops) in enumerate(source_ranges(merged, backend)):
        first, last = merged.source_offsets[source : source + 2]
        event_ids = backend.as_working(merged.event_ids)[first:last]
        starts = xp.maximum(starts, first + xp.searchsorted(event_ids, first_events))
        stops = xp.minimum(stops, first + xp.searchsorted(event_ids, stop_events))
        new_starts.append(starts)
        new_stops.append(xp.maximum(starts, stops))
    return replace(merged, starts=xp.concatenate(new_starts), stops=xp.concatenate(new_stops))


def count_items(event_ranges: EventRanges, items: EventItems, backend: Backend) -> Array:
    """Count the items of each sample's events, before any are trimmed. The result has shape [samples]."""
    if items.offsets is None:
        return backend.as_working(event_ranges.counts) * items.width
    return backend.xp.concatenate([slices.count_items(items) for slices in slices_in_chunks(event_ranges, backend)])

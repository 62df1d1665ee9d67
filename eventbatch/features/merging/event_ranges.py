"""Merge the ranges that say which events each sample has, and so find the events to keep."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import ALWAYS, NEVER, EventRanges, MergedRanges
from eventbatch.backend.protocol import Backend
from eventbatch.features.histories.slices import source_ranges
from eventbatch.features.merging.axes import Axis, present, rebuilt, union_of_ranges


def merge_event_ranges(parts: Sequence[EventRanges], samples: Axis) -> tuple[EventRanges, Axis]:
    """Return the merged ranges, and the axis of their events."""
    starts = merged_ranges = None
    if any(part.merged_ranges for part in parts):
        merged_ranges, events = _merge_sources(parts, samples)
    else:
        own_starts = samples.of_each([present(part.starts) for part in parts])
        own_counts = samples.of_each([part.counts for part in parts])
        own_stops = [first + counts for first, counts in zip(own_starts, own_counts, strict=True)]
        events = samples.covered_by(own_starts, own_stops)
        starts = events.pointers(own_starts)

    event_ranges = rebuilt(
        parts,
        starts=starts,
        counts=samples.values([part.counts for part in parts]),
        merged_ranges=merged_ranges,
        visible_until=samples.optional_values([part.visible_until for part in parts], ALWAYS),
        trims=samples.optional_values([part.trims for part in parts], 0),
    )
    return event_ranges, events


def _merge_sources(parts: Sequence[EventRanges], samples: Axis) -> tuple[MergedRanges, Axis]:
    """Merge histories that are a range in each of several sources. A shard with no late row may have plain ones."""
    backend = samples.backend
    xp = backend.xp
    forms = [part.merged_ranges or _as_one_source(part, backend) for part in parts]
    source_count = max(form.source_count for form in forms)

    ids_by_source = []  # [sources][parts]
    all_starts = []
    all_stops = []
    first_position = 0
    for source in range(source_count):
        ranges = [_ranges_of_source(form, source, backend) for form in forms]
        starts = samples.of_each([own_starts for own_starts, _ in ranges])
        stops = samples.of_each([own_stops for _, own_stops in ranges])
        positions = samples.with_elements([union_of_ranges(*pair, backend) for pair in zip(starts, stops, strict=True)])
        ids_by_source.append(positions.of_each([form.event_ids for form in forms]))
        all_starts.append(first_position + positions.pointers(starts))
        all_stops.append(first_position + positions.pointers(stops))
        first_position += sum(positions.sizes)

    # An event is in one source only, so these are distinct.
    ids_by_part = zip(*ids_by_source, strict=True)
    events = samples.with_elements([xp.sort(xp.concatenate(ids).astype(np.int64)) for ids in ids_by_part])
    event_ids = [events.pointers(ids) for ids in ids_by_source]
    merged = rebuilt(
        forms,
        event_ids=xp.concatenate(event_ids),
        source_offsets=(0, *accumulate(map(len, event_ids))),
        starts=xp.concatenate(all_starts),
        stops=xp.concatenate(all_stops),
        known=events.optional_values([form.known for form in forms], NEVER),
    )
    return merged, events


def _as_one_source(plain: EventRanges, backend: Backend) -> MergedRanges:
    starts = backend.as_working(present(plain.starts))
    stops = starts + backend.as_working(plain.counts)
    event_count = int(stops.max()) if len(stops) else 0
    return MergedRanges(backend.xp.arange(event_count), (0, event_count), starts, stops, known=None)


def _ranges_of_source(merged: MergedRanges, source: int, backend: Backend) -> tuple[Array, Array]:
    """Return each sample's start and stop. They are empty in a source that this shard lacks."""
    ranges = source_ranges(merged, backend)
    if source < len(ranges):
        return ranges[source]
    first_starts, _ = ranges[0]
    return first_starts, first_starts

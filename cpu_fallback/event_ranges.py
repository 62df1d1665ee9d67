"""Find the stored events of each sample in a chunk."""

from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.dropout import DropoutDraws, survives
from eventbatch.backend.event_ranges import MergedRanges
from eventbatch.backend.output_groups import GatherArgs
from eventbatch.backend.ragged import ranges
from eventbatch.cpu_fallback.array_kinds import as_numpy
from eventbatch.cpu_fallback.local_offsets import LocalOffsets
from eventbatch.cpu_fallback.slots import ChunkSlots, EpochSlots


class EpochEvents:
    """The events of an epoch's entries."""

    def __init__(self, gather_args: GatherArgs, slots: EpochSlots) -> None:
        self.event_ranges = gather_args.event_ranges
        self.dropout = gather_args.dropout
        self.local = LocalOffsets(gather_args.counts, slots.entry_offsets)
        self.indices = np.arange(self.local.longest_group)
        # Where a history is a slice, an event's id in the store is its index in the chunk plus its entry's shift.
        self.shifts: np.ndarray | None = None  # [entries]
        if self.event_ranges.starts is not None and not gather_args.lists_events:
            self.shifts = as_numpy(self.event_ranges.starts).take(slots.rows) - self.local.starts

    def chunk(self, number: int, slots: ChunkSlots) -> "ChunkEvents":
        return ChunkEvents(self, number, slots)


class ChunkEvents:
    """The events of one chunk's samples, one history after another."""

    def __init__(self, epoch: EpochEvents, chunk: int, slots: ChunkSlots) -> None:
        self.event_ranges = epoch.event_ranges
        self.rows = slots.rows  # [samples]
        self.counts, self.offsets = epoch.local.of_group(chunk)  # [samples], [samples + 1]
        self._indices = epoch.indices
        self._dropout = epoch.dropout
        self._counts_before = self.counts if epoch.dropout is None else epoch.dropout.counts_before[slots.entries]
        self._shifts = None if epoch.shifts is None else epoch.shifts[slots.entries]  # [samples]

    @property
    def first_ids(self) -> np.ndarray | None:
        """The id of each sample's first event [samples], or None if histories are not slices of the store."""
        return None if self._shifts is None else self._shifts + self.offsets[:-1]

    @cached_property
    def ids(self) -> np.ndarray:
        """Each event's index in the store [events]."""
        if self._shifts is not None:
            return self._indices_plus(self._shifts)
        if self.event_ranges.merged_ranges:
            ids = self._merge(self.event_ranges.merged_ranges)
        else:
            assert self.event_ranges.starts is not None
            ids = ranges(as_numpy(self.event_ranges.starts).take(self.rows), self._counts_before)
        return ids if self._dropout is None else ids[self._stays(self._dropout)]

    def _stays(self, dropout: DropoutDraws) -> np.ndarray:
        """Flag the events that dropout keeps, among all events of the chunk's histories."""
        counts = self._counts_before
        positions = ranges(np.zeros_like(counts), counts)
        keys = as_numpy(dropout.keys).take(self.rows).repeat(counts)
        stays: np.ndarray = positions == as_numpy(dropout.spared).take(self.rows).repeat(counts)
        stays |= survives(keys, positions, dropout.threshold)
        return stays

    @cached_property
    def positions(self) -> np.ndarray:
        """Each event's position in its history [events]."""
        return self._indices_plus(-self.offsets[:-1])

    @property
    def firsts(self) -> np.ndarray:
        """The index of the first event of each history that is not empty."""
        indices: np.ndarray = self.offsets[:-1][self.counts > 0]
        return indices

    @property
    def lasts(self) -> np.ndarray:
        """The index of the last event of each history that is not empty."""
        indices: np.ndarray = self.offsets[1:][self.counts > 0] - 1
        return indices

    def from_samples(self, values: StoredArray) -> np.ndarray:
        """Give each event its sample's value [events], where `values` has one for each sample of the store."""
        repeated: np.ndarray = as_numpy(values).take(self.rows).repeat(self.counts)
        return repeated

    def _indices_plus(self, shifts: np.ndarray) -> np.ndarray:
        """Return each event's index in the chunk, plus its sample's shift [events]."""
        shifted = shifts.repeat(self.counts)
        shifted += self._indices[: len(shifted)]
        return shifted

    def _merge(self, merged_ranges: MergedRanges) -> np.ndarray:
        """Read each sample's range of each source, drop the events that it cannot know, and sort the rest by time."""
        starts, sizes = _source_ranges(merged_ranges, self.rows)  # [samples, sources]
        ids: np.ndarray = as_numpy(merged_ranges.event_ids).take(ranges(starts.ravel(), sizes.ravel()))

        if merged_ranges.known is not None and self.event_ranges.visible_until is not None:
            visible_until = as_numpy(self.event_ranges.visible_until).take(self.rows).repeat(sizes.sum(axis=1))
            ids = ids[as_numpy(merged_ranges.known).take(ids) <= visible_until]

        if merged_ranges.source_count > 1:
            # The store is in order of time, so merging is sorting by id. With each sample's ids moved to a range of
            # their own, one sort serves the whole chunk.
            bases = (np.arange(len(self.rows)) * len(merged_ranges.event_ids)).repeat(self._counts_before)
            ids += bases
            ids.sort()
            ids -= bases
        return ids


def count_events_read(gather_args: GatherArgs) -> np.ndarray:
    """Count the events that are read for each entry [entries], including those that are then dropped."""
    merged_ranges = gather_args.event_ranges.merged_ranges
    if merged_ranges is None:
        return gather_args.dropout.counts_before if gather_args.dropout else gather_args.counts
    _, sizes = _source_ranges(merged_ranges, as_numpy(gather_args.placement.entries.rows))
    return np.asarray(sizes.sum(axis=1))


def _source_ranges(merged_ranges: MergedRanges, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the sizes [rows, sources] of these samples' ranges."""
    shape = (merged_ranges.source_count, -1)
    starts = as_numpy(merged_ranges.starts).reshape(shape).take(rows, axis=1).T
    stops = as_numpy(merged_ranges.stops).reshape(shape).take(rows, axis=1).T
    return starts, stops - starts

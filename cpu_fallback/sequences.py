"""Turn each sample's events into its sequence of items and markers, and put that in its slots.

A value takes this path, and each arrow is a method of `ChunkSequences`::

    the store --read------->
                             [items] --with_markers--> [elements] --lay_out--> [slots]
    [events] --from_events->

An *element* is one position of a sequence: an item or a marker.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import DTypeLike

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.output_groups import GatherArgs
from eventbatch.backend.ragged import ranges, running_totals
from eventbatch.cpu_fallback.array_kinds import as_numpy
from eventbatch.cpu_fallback.chunks import plan_chunks
from eventbatch.cpu_fallback.event_ranges import EpochEvents, count_events_read
from eventbatch.cpu_fallback.local_offsets import LocalOffsets
from eventbatch.cpu_fallback.slots import EpochSlots, flag_ranges

_LONG_SEQUENCE = 24
"""From this mean length on, copying whole slices of the store is faster than indexing each item."""
_WORKING_BYTES_OF_AN_EVENT = 32


class EpochSequences:
    """The sequences of one output group in one epoch."""

    def __init__(self, gather_args: GatherArgs) -> None:
        group, placement = gather_args.output_group, gather_args.placement
        self.gather_args = gather_args
        self.markers = group.markers
        self.drops_last = bool(group.tokens and group.tokens.drops_last)

        entry_bytes = count_events_read(gather_args) * _WORKING_BYTES_OF_AN_EVENT
        self.slots = EpochSlots(placement, plan_chunks(placement.step_bytes, placement.entries, entry_bytes))
        self.events = EpochEvents(gather_args, self.slots)

        # Usually a sequence's elements are its real slots. But its last may have no slot, or each event a padded row.
        self.elements_are_slots = not (self.drops_last or group.row_width)
        if self.elements_are_slots:
            self.elements = self.slots.real
        else:
            lengths = gather_args.pieces + self.markers.count(gather_args.counts)
            self.elements = LocalOffsets(lengths, self.slots.entry_offsets)

    def chunk(self, number: int) -> "ChunkSequences":
        return ChunkSequences(self, number)


class ChunkSequences:
    """The sequences of one chunk's samples, one after another."""

    def __init__(self, epoch: EpochSequences, chunk: int) -> None:
        self._epoch = epoch
        self._group = epoch.gather_args.output_group
        self._markers = epoch.markers
        self.slots = epoch.slots.chunk(chunk)
        self.events = epoch.events.chunk(chunk, self.slots)
        self.lengths, self.offsets = epoch.elements.of_group(chunk)  # [samples], [samples + 1]
        self.size = int(self.offsets[-1])

        trims = self.events.event_ranges.trims
        self._trims: np.ndarray | None = None  # [samples]
        if self._group.tokens and trims is not None:
            self._trims = as_numpy(trims).take(self.slots.rows)
        self._has_fixed_width = self._group.pieces.offsets is None and self._trims is None

    # From the store, or from events, to items.

    @cached_property
    def item_counts(self) -> np.ndarray:
        """Each event's number of items [events]."""
        items, events = self._group.pieces, self.events
        if items.offsets is None:
            counts = np.full(events.offsets[-1], items.width)
        else:
            offsets = as_numpy(items.offsets)
            counts = offsets[1:].take(events.ids) - offsets.take(events.ids)
        if items.gap_rule:
            counts = counts - self._skips_gap_token
        if self._trims is not None:
            # Only a sample with a single event is ever trimmed.
            counts = counts - self._trims.repeat(events.counts)
        return counts

    @cached_property
    def _skips_gap_token(self) -> np.ndarray:
        """The flags of the events with no gap token [events]: each history's first, and those after a short gap."""
        rule = self._group.pieces.gap_rule
        assert rule
        times = as_numpy(rule.times).take(self.events.ids)
        flags: np.ndarray = times - np.roll(times, 1) < rule.least
        flags[self.events.firsts] = True
        return flags

    def read(self, stored: StoredArray) -> np.ndarray:
        """Return a copy of each item's stored value [items, ...]. The three ways differ only in speed."""
        values = as_numpy(stored)
        if self._has_fixed_width and values.ndim == 1:
            return values.reshape(-1, self._group.pieces.width).take(self.events.ids, axis=0).ravel()
        are_long = self.size >= _LONG_SEQUENCE * len(self.lengths)
        if are_long and values.ndim == 1 and not self._epoch.gather_args.lists_events:
            joined = bytearray().join(map(values.data.__getitem__, self._stored_slices))
            return np.frombuffer(joined, values.dtype)
        return values.take(self._stored_indices, axis=0)

    def from_events(self, values: np.ndarray) -> np.ndarray:
        """Give each item its event's value: [events, ...] becomes [items, ...]."""
        if not self._has_fixed_width:
            return values.repeat(self.item_counts, axis=0)
        width = self._group.pieces.width
        return values if width == 1 else values.repeat(width, axis=0)

    @cached_property
    def _stored_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts and sizes of the items to read: a range for each sample, or if events are listed for each."""
        events, tokens = self.events, self._group.tokens
        front_trims = self._trims if tokens and tokens.trims_front else None  # [samples]
        first_ids = events.first_ids
        if first_ids is None:
            starts = self._first_items(events.ids)
            if self._group.pieces.gap_rule:
                starts = starts + self._skips_gap_token
            sizes = self.item_counts
            skipped = None if front_trims is None else front_trims.repeat(events.counts)
        else:
            starts = self._first_items(first_ids)
            sizes = self._epoch.gather_args.pieces[self.slots.entries]
            skipped = front_trims
        if skipped is not None:
            starts = starts + skipped
        return starts, sizes

    @cached_property
    def _stored_indices(self) -> np.ndarray:
        return ranges(*self._stored_ranges)

    @cached_property
    def _stored_slices(self) -> list[slice]:
        starts, sizes = self._stored_ranges
        return list(map(slice, starts.tolist(), (starts + sizes).tolist()))

    def _first_items(self, event_ids: np.ndarray) -> np.ndarray:
        """Return the index in the store of each of these events' first item."""
        items = self._group.pieces
        if items.offsets is None:
            first_items: np.ndarray = event_ids * items.width
            return first_items
        return np.asarray(as_numpy(items.offsets).take(event_ids))

    # From items to elements.

    @property
    def has_markers(self) -> bool:
        return bool(self._markers.ids)

    @cached_property
    def is_item(self) -> np.ndarray:
        """The flags of the elements that are not markers [elements]."""
        flags = np.ones(self.size, bool)
        for indices, _ in self._marker_indices:
            flags[indices] = False
        return flags

    @cached_property
    def positions(self) -> np.ndarray:
        """Each element's position in its sequence [elements], as uint32."""
        positions = np.arange(self.size, dtype=np.uint32)
        positions -= self.offsets[:-1].astype(np.uint32).repeat(self.lengths)
        return positions

    def with_markers(self, values: np.ndarray, fill: int = 0) -> np.ndarray:
        """Insert `fill` wherever a marker stands: [items, ...] becomes [elements, ...]."""
        if not self.has_markers:
            return values
        elements = np.full((self.size, *values.shape[1:]), fill, values.dtype)
        elements[self.is_item] = values
        return elements

    def write_markers(self, ids: np.ndarray) -> None:
        """Write each marker's own id into `ids` [elements]."""
        for indices, marker in self._marker_indices:
            ids[indices] = marker

    @cached_property
    def _marker_indices(self) -> list[tuple[np.ndarray, int]]:
        """For each marker, the elements at which it stands, and its id."""
        markers = self._markers
        parts = [(self.offsets[:-1], markers.head), (self.offsets[1:] - len(markers.tail), markers.tail)]
        if markers.separator:
            parts.append((self._separator_starts(), markers.separator))
        found = []
        for starts, ids in parts:
            for distance, marker in enumerate(ids):
                found.append((starts + distance, marker))
        return found

    def _separator_starts(self) -> np.ndarray:
        """Return the element at which each separator starts."""
        events, markers = self.events, self._markers
        separator_length = len(markers.separator)
        # First count as if there were only events, each followed by a separator. Then move each history to its start.
        event_offsets = running_totals(self.item_counts + separator_length)  # [events + 1]
        shifts = self.offsets[:-1] + len(markers.head) - event_offsets.take(events.offsets[:-1])  # [samples]
        starts: np.ndarray = event_offsets[1:] + (shifts - separator_length).repeat(events.counts)  # [events]
        return starts if markers.trails else np.delete(starts, events.lasts)

    # From elements to slots.

    @property
    def elements_are_slots(self) -> bool:
        """Whether the chunk's n-th element goes to its n-th real slot."""
        return self._epoch.elements_are_slots

    def lay_out(self, values: np.ndarray, dtype: DTypeLike, *, fill: int = 0) -> list[torch.Tensor]:
        """Put `values` [elements, ...] in their slots, and return a tensor for each step. It may share their memory."""
        if self._epoch.drops_last:
            values = values[self._has_next]
        return self._to_slots(values, dtype, fill)

    def lay_out_next(self, values: np.ndarray, dtype: DTypeLike, *, fill: int) -> list[torch.Tensor]:
        """Give each slot the value of the element after its own. Each sequence's last element must have no slot."""
        assert self._epoch.drops_last
        return self._to_slots(values[1:][self._has_next[:-1]], dtype, fill)

    def _to_slots(self, values: np.ndarray, dtype: DTypeLike, fill: int) -> list[torch.Tensor]:
        flags = self._slots_with_items if self._group.row_width else None
        return self.slots.lay_out(values, dtype, fill=fill, flags=flags)

    @cached_property
    def _has_next(self) -> np.ndarray:
        """The flags of all elements but each sequence's last [elements]."""
        flags = np.ones(self.size, bool)
        flags[self.offsets[1:][self.lengths > 0] - 1] = False
        return flags

    @cached_property
    def _slots_with_items(self) -> np.ndarray:
        """Where each event has a row of slots, the flags of those that are not padding [slots]."""
        assert self._group.row_width
        row_starts = self.slots.starts.repeat(self.events.counts) + self.events.positions * self._group.row_width
        return flag_ranges(row_starts, self.item_counts, self.slots.size)

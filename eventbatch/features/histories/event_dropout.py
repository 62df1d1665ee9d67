"""Plan an epoch's event dropout: count the events and the items that stay. `backend/dropout.py` has the draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.device_ragged import group_sums, offsets_of, owners_of, spread
from eventbatch.backend.dropout import DropoutDraws, survives
from eventbatch.backend.event_ranges import EventRanges
from eventbatch.backend.output_groups import threshold_of
from eventbatch.backend.randomness import Purpose, mix64, named_key
from eventbatch.features.base import Epoch
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.histories.slices import Slices, listable_runs, slices_in_chunks


@dataclass(frozen=True)
class EventDropout:
    """Each event is left out with the chance `rate`. If that would leave none, one stays, chosen evenly."""

    rate: float
    name: str
    """Histories with different names draw independently. A follower has its leader's, and so drops the same events."""

    def plan(
        self, event_ranges: EventRanges, groups: Sequence[GroupLayout], sample_keys: StoredArray, epoch: Epoch
    ) -> tuple[EventRanges, HistorySizes, DropoutDraws]:
        """Return the ranges and the sizes of what stays, and the draws. Only the epoch's own samples are counted."""
        backend, xp = epoch.backend, epoch.backend.xp
        keys = mix64(backend.as_working(sample_keys) ^ named_key(epoch.key(Purpose.DROPOUT), self.name))  # [samples]
        counts_before = backend.download(backend.as_working(event_ranges.counts))[epoch.rows]

        spared_by_chunk, sizes_by_chunk = [], []
        for slices in _chunks_of_epoch(event_ranges, epoch):
            survivors, spared = self._survivors(slices, keys[slices.samples])
            spared_by_chunk.append(spared)
            sizes_by_chunk.append([survivors.counts, *(_count_items(survivors, group) for group in groups)])
        counts, *item_counts = (xp.concatenate(chunks) for chunks in zip(*sizes_by_chunk, strict=True))

        sizes = HistorySizes(backend.download(counts), tuple(map(backend.download, item_counts)))
        all_spared = backend.persist(xp.concatenate(spared_by_chunk))
        draws = DropoutDraws(threshold_of(self.rate), backend.persist(keys), all_spared, counts_before)
        return replace(event_ranges, counts=counts), sizes, draws

    def _survivors(self, slices: Slices, keys: Array) -> tuple[Slices, Array]:
        """Return the events that stay, and the position of the event that each sample spares, or -1."""
        backend, xp = slices.backend, slices.backend.xp
        events, offsets = spread(slices.starts, slices.counts, backend)
        owners = owners_of(offsets, backend)  # [events]
        positions = events - slices.starts[owners]
        stays = survives(keys[owners], positions, threshold_of(self.rate))

        any_position = (keys % xp.maximum(slices.counts, 1).view(np.uint64)).view(np.int64)
        spared = xp.where(group_sums(stays, offsets, backend) == 0, any_position, -1)
        stays = stays | (positions == spared[owners])

        events = events[stays]
        if slices.event_ids is not None:
            events = slices.event_ids[events]
        offsets = offsets_of(stays, backend)[offsets]
        return replace(slices, event_ids=events, starts=offsets[:-1], stops=offsets[1:]), spared


def _chunks_of_epoch(event_ranges: EventRanges, epoch: Epoch) -> Iterator[Slices]:
    """Yield all samples in chunks whose events can be listed. A sample that the epoch does not read has none."""
    backend = epoch.backend
    is_read = backend.xp.zeros(len(event_ranges.counts), np.bool_)
    is_read[backend.as_working(epoch.entries.rows)] = True
    for slices in slices_in_chunks(event_ranges, backend):
        stops = backend.xp.where(is_read[slices.samples], slices.stops, slices.starts)
        first = slices.samples.start
        for run in listable_runs(stops - slices.starts, backend):
            trims = None if slices.trims is None else slices.trims[run]
            samples = slice(first + run.start, first + run.stop)
            yield Slices(backend, samples, slices.event_ids, slices.starts[run], stops[run], trims)


def _count_items(slices: Slices, group: GroupLayout) -> Array:
    counts = slices.count_items(group.output_group.pieces)
    if group.output_group.tokens and slices.trims is not None:
        # Only a sample's only event is ever trimmed, and that one always stays.
        counts = counts - slices.trims
    return counts

"""The `Streams` argument of each step. For a sieve, a launch of its own first lists the step's events."""

import numpy as np
import torch

from eventbatch.backend.tracks import Gathering
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, by_value, pointer


class Streams:
    def __init__(self, device: Device, gathering: Gathering) -> None:
        track, picks = gathering.track, gathering.picks
        tokens, markers = track.tokens, track.markers
        self._device, self._gathering = device, gathering
        self.markers = device.send(np.array(markers.ids, np.int32)) if markers.ids else None
        self._samples = list(
            map(pointer, (picks.starts, picks.counts, picks.trims if tokens else None, picks.horizons))
        )
        self._rest = [
            pointer(track.pieces.edges),
            track.pieces.width,
            track.row_width or 0,
            bool(tokens and tokens.trims_front),
            track.finds_events or picks.sieve is not None,
            picks.is_descending,
            pointer(self.markers),
            *map(len, (markers.head, markers.separator, markers.tail)),
            markers.trails,
        ]
        self.for_slices = by_value(*self._samples, 0, 0, 0, *self._rest)
        """The struct of every step, where there is no sieve."""

    def at(self, step: int, launch: Launcher) -> tuple[np.ndarray, torch.Tensor | None]:
        """Return the struct, and the memory that it points to, which must outlive the step's launches."""
        gathering = self._gathering
        sieve, entries, edges = gathering.picks.sieve, gathering.placement.entries, gathering.track.pieces.edges
        if sieve is None:
            return self.for_slices, None
        first, last = entries.edges[step : step + 2]
        samples, events = last - first, gathering.step_events[step]
        scratch = self._device.empty((2 * events + sieve.lanes * samples,), torch.int64)
        picked, picked_before, cursors = (pointer(scratch) + WORD * events * part for part in range(3))
        rows, totals = (pointer(plan) + WORD * first for plan in (entries.rows, gathering.event_totals))
        arrays = map(pointer, (sieve.members, sieve.lows, sieve.highs, sieve.known))
        struct = by_value(*arrays, sieve.lanes, len(gathering.picks.counts))
        inputs = struct, rows, totals, pointer(gathering.picks.horizons), pointer(edges), samples
        launch("pick_events_kernel", blocks_for(samples), *inputs, cursors, picked, picked_before)
        return by_value(*self._samples, totals, picked, picked_before, *self._rest), scratch

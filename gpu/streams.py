"""The `Streams` argument of each step."""

import numpy as np

from eventbatch.backend.tracks import Gathering
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, Launcher, by_value, pointer
from eventbatch.gpu.picks import Sifter


class Streams:
    def __init__(self, device: Device, gathering: Gathering, launch: Launcher) -> None:
        track, picks = gathering.track, gathering.picks
        tokens, markers = track.tokens, track.markers
        self._edges = gathering.placement.entries.edges
        self._sifter = Sifter(device, picks.sieve, gathering, launch) if picks.sieve else None
        marker_ids = device.send(np.array(markers.ids, np.int32)) if markers.ids else None
        launch.hold(marker_ids)
        arrays = picks.starts, picks.counts, picks.trims if tokens else None, picks.horizons
        self._samples = list(map(pointer, arrays))
        self._rest = [
            pointer(track.pieces.edges),
            track.pieces.width,
            track.row_width or 0,
            bool(tokens and tokens.trims_front),
            track.finds_events or picks.sieve is not None,
            picks.is_descending,
            pointer(marker_ids),
            *map(len, (markers.head, markers.separator, markers.tail)),
            markers.trails,
        ]
        self.for_slices = by_value(*self._samples, 0, 0, 0, *self._rest)
        """The struct of every step, where there is no sieve."""

    def at(self, step: int) -> tuple[np.ndarray, object]:
        """Return the struct, and the memory that it points to, which must outlive the step's launches."""
        if self._sifter is None:
            return self.for_slices, None
        totals, listed = pointer(self._sifter.event_totals) + WORD * self._edges[step], self._sifter.at(step)
        return by_value(*self._samples, totals, *map(pointer, listed), *self._rest), listed

"""One step of a track: each sample's stream of pieces and markers, and the slots that it goes to."""

from functools import cached_property

import numpy as np
import torch

from eventbatch.backend.tracks import Gathering
from eventbatch.cpu_fallback.picks import Picked
from eventbatch.cpu_fallback.spans import Spans, flag_runs
from eventbatch.ragged import ranges, running_totals

_LONG = 24
"""From this mean length on, copying whole histories beats indexing each piece."""


class Stream:
    """Arrays have one element for each sample [B], event [E], stored piece [P], or piece and marker [S]."""

    def __init__(self, gathering: Gathering, step: int) -> None:
        track = self._track = gathering.track
        spans = self.spans = Spans(gathering.placement, step)
        picked = self.picked = Picked(gathering.picks, spans.rows)
        self._markers, self._drops_last = track.markers, bool(track.tokens and track.tokens.drops_last)
        trims = gathering.picks.trims if track.tokens else None
        self._trims = None if trims is None else trims.take(spans.rows)
        self._trims_front = bool(track.tokens and track.tokens.trims_front)
        self.lengths, self.totals = spans.lengths, spans.totals
        if self._drops_last or track.row_width:
            self.lengths = self._pieces_of_samples + self._markers.count(picked.counts)
            self.totals = running_totals(self.lengths)

    def _first_pieces(self, events: np.ndarray) -> np.ndarray:
        pieces = self._track.pieces
        firsts: np.ndarray = events * pieces.width if pieces.edges is None else pieces.edges.take(events)
        return firsts

    @cached_property
    def widths(self) -> np.ndarray:
        """Each event's number of pieces [E]."""
        picked, pieces = self.picked, self._track.pieces
        if pieces.edges is None:
            widths = np.full(picked.totals[-1], pieces.width)
        else:
            widths = pieces.edges[1:].take(picked.events) - pieces.edges.take(picked.events)
        return widths if self._trims is None else widths - self._trims.repeat(picked.counts)

    @cached_property
    def _pieces_of_samples(self) -> np.ndarray:
        picked = self.picked
        if picked.starts is None:
            return np.diff(running_totals(self.widths).take(picked.totals))
        sizes: np.ndarray = self._first_pieces(picked.starts + picked.counts) - self._first_pieces(picked.starts)
        return sizes if self._trims is None else sizes - self._trims

    @property
    def piece_count(self) -> int:
        return int(self._pieces_of_samples.sum() if self._markers.ids else self.totals[-1])

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts and sizes of the stored slices to read: one for each sample, or with a sieve for each event."""
        picked, skipped = self.picked, self._trims if self._trims_front and self._trims is not None else 0
        if picked.starts is not None:
            sizes = self._pieces_of_samples if self._markers.ids else self.lengths
            return self._first_pieces(picked.starts) + skipped, sizes
        skipped = np.broadcast_to(skipped, picked.counts.shape).repeat(picked.counts)
        return self._first_pieces(picked.events) + skipped, self.widths

    @cached_property
    def _sources(self) -> np.ndarray:
        return ranges(*self._runs)

    @cached_property
    def _slices(self) -> list[slice]:
        starts, sizes = self._runs
        return list(map(slice, starts.tolist(), (starts + sizes).tolist()))

    def read(self, stored: np.ndarray) -> np.ndarray:
        """Return a copy of each piece's stored value [P]."""
        picked, pieces = self.picked, self._track.pieces
        if pieces.edges is None and self._trims is None and stored.ndim == 1:
            return stored.reshape(-1, pieces.width).take(picked.events, axis=0).ravel()
        if picked.starts is None or stored.ndim > 1 or self.totals[-1] < _LONG * len(picked.rows):
            return stored.take(self._sources, axis=0)
        return np.frombuffer(bytearray().join(map(stored.data.__getitem__, self._slices)), stored.dtype)

    @property
    def _is_events(self) -> bool:
        return self._track.tokens is None and self._track.pieces.edges is None and self._track.pieces.width == 1

    def of_events(self, values: np.ndarray) -> np.ndarray:
        """Give each piece [P] its event's value."""
        if self._is_events:
            return values
        is_even = self._track.pieces.edges is None and self._trims is None
        return values.repeat(self._track.pieces.width if is_even else self.widths, axis=0)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each place in its history [S], as uint32."""
        positions: np.ndarray = np.arange(self.totals[-1], dtype=np.uint32)
        positions -= self.totals[:-1].astype(np.uint32).repeat(self.lengths)
        return positions

    @cached_property
    def _event_starts(self) -> np.ndarray:
        """Where each event's first piece stands in the stream [E]."""
        picked = self.picked
        before = running_totals(self.widths + len(self._markers.separator))
        shifts = self.totals[:-1] + len(self._markers.head) - before.take(picked.totals[:-1])
        starts: np.ndarray = before[:-1] + shifts.repeat(picked.counts)
        return starts

    @cached_property
    def _piece_places(self) -> np.ndarray:
        if self._markers.separator:
            return flag_runs(self._event_starts, self.widths, self.totals[-1])
        return flag_runs(self.totals[:-1] + len(self._markers.head), self._pieces_of_samples, self.totals[-1])

    def with_markers(self, values: np.ndarray, fill: int = 0) -> np.ndarray:
        """Put each piece's value [P] in the stream [S], and `fill` where the markers are."""
        if not self._markers.ids:
            return values
        stream = np.full((self.totals[-1], *values.shape[1:]), fill, values.dtype)
        stream[self._piece_places] = values
        return stream

    def write_markers(self, ids: np.ndarray) -> None:
        markers, picked = self._markers, self.picked
        runs = [(self.totals[:-1], markers.head), (self.totals[1:] - len(markers.tail), markers.tail)]
        if markers.separator:
            ends = self._event_starts + self.widths
            is_followed = picked.ordinals + (not markers.trails) < picked.counts.repeat(picked.counts)
            runs.append((ends[is_followed], markers.separator))
        for starts, run in runs:
            for place, marker in enumerate(run):
                ids[starts + place] = marker

    @cached_property
    def _kept(self) -> np.ndarray:
        return flag_runs(self.totals[:-1], self.spans.lengths, self.totals[-1])

    @cached_property
    def _row_firsts(self) -> np.ndarray:
        """Each event's first slot [E], where it has a row of them."""
        firsts: np.ndarray = self.picked.ordinals * (self._track.row_width or 0)
        firsts += self.spans.firsts.repeat(self.picked.counts)
        return firsts

    @cached_property
    def _row_slots(self) -> np.ndarray | None:
        return flag_runs(self._row_firsts, self.widths, self.spans.size) if self._track.row_width else None

    def lay_out(self, values: np.ndarray, dtype: np.dtype | type, *, fill: int = 0, ahead: int = 0) -> torch.Tensor:
        """Put the stream's values [S] in their slots, each taken from `ahead` places on. May reuse `values`."""
        if self._drops_last:
            values = values[ahead:][self._kept[: len(values) - ahead]]
        return self.spans.lay_out(values, dtype, fill=fill, slots=self._row_slots)

    def slots_of(self, places: np.ndarray) -> np.ndarray:
        """Find the slots of some rising places of the stream."""
        if self.spans.size == self.totals[-1]:
            return places
        is_grid = bool(self._track.row_width)
        totals = running_totals(self.widths) if is_grid else self.totals
        shifts, before = (self._row_firsts if is_grid else self.spans.firsts) - totals[:-1], places.searchsorted(totals)
        slots: np.ndarray = places + shifts.repeat(before[1:] - before[:-1])
        return slots

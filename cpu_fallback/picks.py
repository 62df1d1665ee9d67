"""The events of one step's samples."""

from functools import cached_property

import numpy as np

from eventbatch.backend.picks import Picks, Sieve
from eventbatch.ragged import ranges, running_totals


class Picked:
    """Arrays have one element for each sample [B], or for each of their events [E]."""

    def __init__(self, picks: Picks, rows: np.ndarray) -> None:
        self.picks, self.rows = picks, rows
        self.counts: np.ndarray = picks.counts.take(rows)
        self.starts: np.ndarray | None = None if picks.starts is None else picks.starts.take(rows)

    @cached_property
    def totals(self) -> np.ndarray:
        return running_totals(self.counts)

    @cached_property
    def events(self) -> np.ndarray:
        """Each event's number in the store [E]."""
        if self.picks.sieve:
            return self._sifted(self.picks.sieve)
        assert self.starts is not None
        return ranges(self.starts, self.counts)

    @cached_property
    def ordinals(self) -> np.ndarray:
        """Each event's place in its history [E]."""
        return ranges(np.zeros_like(self.counts), self.counts)

    def of_samples(self, values: np.ndarray) -> np.ndarray:
        """Give each event its sample's value [E]."""
        repeated: np.ndarray = values.take(self.rows).repeat(self.counts)
        return repeated

    def _sifted(self, sieve: Sieve) -> np.ndarray:
        lows, highs = (bounds.reshape(sieve.lanes, -1)[:, self.rows].T for bounds in (sieve.lows, sieve.highs))
        sizes = highs - lows
        events: np.ndarray = sieve.members.take(ranges(lows.ravel(), sizes.ravel()))
        if sieve.known is not None and self.picks.horizons is not None:
            events = events[sieve.known.take(events) <= self.picks.horizons.take(self.rows).repeat(sizes.sum(axis=1))]
        if sieve.lanes > 1:
            # Setting the samples apart lets one sort merge the lanes of them all.
            apart = (np.arange(len(self.rows)) * len(sieve.members)).repeat(self.counts)
            events += apart
            events.sort()
            events -= apart
        return events

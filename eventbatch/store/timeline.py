"""Merge tables into one timeline for each entity, and locate each sample's history in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.protocol import Array, Backend


def edges_of(sizes: Array, backend: Backend) -> Array:
    """Return 0, then the running totals of `sizes`."""
    xp = backend.xp
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(sizes.astype(np.int64, copy=False))])


@dataclass(frozen=True)
class Timeline:
    """Sample `i` has the events `rows[starts[i]:stops[i]]`, which index the tables put end to end."""

    rows: Array
    starts: Array
    stops: Array

    def limited(self, max_events: int, backend: Backend, *, keep_last: bool) -> "Timeline":
        if keep_last:
            return Timeline(self.rows, backend.xp.maximum(self.starts, self.stops - max_events), self.stops)
        return Timeline(self.rows, self.starts, backend.xp.minimum(self.stops, self.starts + max_events))

    def reversed(self) -> "Timeline":
        """Store the newest events first, so that no kernel needs to know the order."""
        return Timeline(self.rows[::-1], len(self.rows) - self.stops, len(self.rows) - self.starts)


def merge(
    entities: Sequence[Array], times: Sequence[Array], owners: Array, horizons: Array, backend: Backend
) -> Timeline:
    """Take each table's entities (-1 to leave a row out) and times, and each sample's entity and last visible time."""
    xp = backend.xp
    who, when = xp.concatenate(entities), xp.concatenate(times)
    # The sort is stable, so ties fall to the table's position and then to the source row.
    rows = backend.argsort(who, when)
    edges = edges_of(xp.bincount(who + 1, minlength=int(owners.max()) + 2 if len(owners) else 1), backend)
    left_out = int(edges[1])
    rows, edges = rows[left_out:], edges[1:] - left_out
    starts = edges[owners]
    return Timeline(rows, starts, backend.find_stops(when[rows], starts, edges[owners + 1], horizons))

"""For each row, the range of windows that hold it.

Sort the samples by entity and cut-off. The samples whose window holds a given row then stand side by side, even if the
row was recorded late. So all windows together take two numbers a row, however far they overlap.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended, offsets_of, owners_of, run_starts, spread
from eventbatch.backend.protocol import Backend


def merge_ranges(keys: Array, starts: Array, stops: Array, backend: Backend) -> tuple[Array, Array, Array]:
    """Join the ranges of one key that overlap or touch. Return the index of one range of each union, and its bounds."""
    xp = backend.xp
    count = len(keys)

    # Sweep over all bounds in order, and count the open ranges. A union starts at depth 1, and ends at depth 0.
    bounds = xp.concatenate([starts, stops])
    order = backend.argsort(xp.concatenate([keys, keys]), bounds)
    opens = order < count
    depths = xp.cumsum(opens.astype(np.int64) * 2 - 1)
    firsts = order[opens & (depths == 1)]
    return firsts, starts[firsts], bounds[order[depths == 0]]


@dataclass(frozen=True)
class WindowRanges:
    """Entry `i` puts `rows[i]` in the windows from `starts[i]` to `stops[i]`, of `size` windows. None is empty."""

    backend: Backend
    size: int
    rows: Array
    starts: Array
    stops: Array

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, entries: Array) -> "WindowRanges":
        return replace(self, rows=self.rows[entries], starts=self.starts[entries], stops=self.stops[entries])

    def without(self, holes: Array) -> "WindowRanges":
        """Take entry `i` out of the window `holes[i]`. Each entry becomes the ranges before and after its hole."""
        xp = self.backend.xp
        holes = xp.where((self.starts <= holes) & (holes < self.stops), holes, self.stops)
        rows = xp.stack([self.rows, self.rows], 1).ravel()  # [2 * entries]
        starts = xp.stack([self.starts, holes + 1], 1).ravel()
        stops = xp.stack([holes, self.stops], 1).ravel()
        return WindowRanges(self.backend, self.size, rows, starts, stops).select(starts < stops)

    def once_each(self, keys: Array) -> "WindowRanges":
        """Of the entries that share a key, leave one in each window. They come by rising key."""
        entries, starts, stops = merge_ranges(keys, self.starts, self.stops, self.backend)
        return replace(self, rows=self.rows[entries], starts=starts, stops=stops)

    def counted_by(self, keys: Array) -> tuple["WindowRanges", Array]:
        """Cut the windows, for each key, into runs that hold equally many of its entries. Return those and the counts.

        The runs come by rising key, and each has the row of one of its key's entries.
        """
        xp = self.backend.xp
        # Sweep over each key's bounds in order. The count after its last bound is 0, so no run joins two keys.
        bounds = xp.concatenate([self.starts, self.stops])
        order = self.backend.argsort(xp.concatenate([keys, keys]), bounds)
        counts = xp.cumsum((order < len(self)).astype(np.int64) * 2 - 1)
        bounds = bounds[order]
        runs = xp.flatnonzero((counts[:-1] > 0) & (bounds[:-1] < bounds[1:]))
        rows = xp.concatenate([self.rows, self.rows])[order[runs]]
        return replace(self, rows=rows, starts=bounds[runs], stops=bounds[runs + 1]), counts[runs]

    def apart(self, groups: Array, group_count: int) -> "WindowRanges":
        """Give each group of entries a copy of the windows: window `w` of group `g` is `g * size + w`."""
        shifts = groups.astype(np.int64) * self.size
        return replace(self, size=group_count * self.size, starts=self.starts + shifts, stops=self.stops + shifts)

    @cached_property
    def _passed(self) -> list[tuple[Array, Array]]:
        """For the starts and for the stops: their order, and how many are at or before each window."""
        xp, passed = self.backend.xp, []
        for bounds in (self.starts, self.stops):
            order = self.backend.argsort(bounds)
            passed.append((order, xp.searchsorted(bounds[order], xp.arange(self.size), "right")))
        return passed

    def counts(self) -> Array:
        """Count each window's entries: those that have begun by it, less those that have ended."""
        (_, begun), (_, ended) = self._passed
        return begun - ended

    def totals(self, integers: Array) -> Array:
        """Sum an integer of each entry over each window. Running totals may wrap around, and still cancel exactly."""
        begun, ended = (offsets_of(integers[order], self.backend)[counts] for order, counts in self._passed)
        return begun - ended

    def firsts(self, absent: int) -> Array:
        """Return the row of each window's first entry, or `absent`.

        Two blocks of one power of two make up any range. So entries are written to blocks, from the longest down,
        and each block hands its least entry on to its halves.
        """
        backend = self.backend
        xp = backend.xp
        lengths = self.stops - self.starts
        level_count = int(lengths.max()).bit_length() if len(self) else 0
        # `least[w]` is the least entry that covers the whole block which starts at window `w`.
        least = xp.full(self.size, len(self), np.int64)
        for level in reversed(range(level_count)):
            block = 2**level
            least[block:] = xp.minimum(least[block:], least[: self.size - block])
            entries = xp.flatnonzero(lengths >> level == 1)
            for blocks in (self.starts[entries], self.stops[entries] - block):
                order = backend.argsort(blocks)
                winners = order[run_starts(blocks[order], backend=backend)]
                least[blocks[winners]] = xp.minimum(least[blocks[winners]], entries[winners])
        return appended(self.rows, absent, backend)[least]

    def listed(self) -> tuple[Array, Array]:
        """Return a window and a row for each time that a row is in a window, entry by entry."""
        windows, offsets = spread(self.starts, self.stops - self.starts, self.backend)
        return windows, self.rows[owners_of(offsets, self.backend)]

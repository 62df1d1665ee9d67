"""Shorten histories: to their caps, which is done once, or at random, which is done again for each epoch."""

from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.output_groups import EventItems, Markers
from eventbatch.backend.randomness import mix64
from eventbatch.features.histories.slices import Slices


@dataclass(frozen=True)
class Caps:
    """The most events and tokens of a history, with what is needed to count its tokens."""

    max_events: int | None = None
    max_tokens: int | None = None
    """Markers count as tokens."""
    event_tokens: EventItems = EventItems()
    markers: Markers = Markers()
    is_descending: bool = False

    def clip(self, slices: Slices, *, keeps_newest: bool) -> Slices:
        """Keep the newest events that fit, or the oldest."""
        # The newest events are at the end of a slice, unless the history descends.
        keeps_end = keeps_newest != self.is_descending
        if self.max_events:
            slices = slices.limited(self.max_events, keeps_end=keeps_end)
        if self.max_tokens:
            slices = self._clip_tokens(slices, self.max_tokens, keeps_end=keeps_end)
        return slices

    def beside_mask(self) -> "Caps":
        """Return the caps that leave room for one more event, whose only token is the mask."""
        max_events = self.max_events - 1 if self.max_events else None
        return replace(self, max_events=max_events, markers=self.markers.with_mask())

    def _clip_tokens(self, slices: Slices, max_tokens: int, *, keeps_end: bool) -> Slices:
        """Keep the whole events that fit. If not even one does, keep one, and record in `trims` how much to cut."""
        xp = slices.backend.xp

        # Each event costs its tokens and a separator. If the last has no separator, the budget makes up for that.
        separator_length = len(self.markers.separator)
        budget = max_tokens - len(self.markers.head) - len(self.markers.tail)
        if not self.markers.trails:
            budget += separator_length

        if self.event_tokens.offsets is None:
            event_cost = self.event_tokens.width + separator_length
            clipped = slices.limited(max(budget // event_cost, 1), keeps_end=keeps_end)
            if event_cost <= budget:
                return clipped
            return replace(clipped, trims=clipped.counts * (event_cost - budget))

        # The events from `a` up to `b` cost `until[b] - since[a]`, so a binary search finds how many fit.
        since, until = slices.item_offsets(self.event_tokens)  # [events + 1]
        if separator_length:
            separators = xp.arange(len(until)) * separator_length
            since, until = since + separators, until + separators
        if keeps_end:
            fitting_counts = slices.stops - xp.searchsorted(since, until[slices.stops] - budget)
        else:
            fitting_counts = xp.searchsorted(until, since[slices.starts] + budget, "right") - 1 - slices.starts
        clipped = slices.limited(xp.maximum(fitting_counts, 1), keeps_end=keeps_end)
        excess = until[clipped.stops] - since[clipped.starts] - budget
        return replace(clipped, trims=xp.maximum(excess, 0))


@dataclass(frozen=True)
class RandomWindow:
    """`keep: random`. The window starts at a random event, and keeps what fits within the caps from there on.

    Every start is equally likely, from the oldest event to the one at which `keep: last` would start.
    """

    caps: Caps

    def draw(self, slices: Slices, random_words: Array) -> Slices:
        """`random_words` has a uint64 for each sample of the chunk."""
        latest_start = slices.counts - self.caps.clip(slices, keeps_newest=True).counts
        skipped = _random_below(latest_start + 1, random_words)
        without_oldest = slices.shortened(skipped, at_end=self.caps.is_descending)
        return self.caps.clip(without_oldest, keeps_newest=False)


@dataclass(frozen=True)
class EvenWindow:
    """`keep: even`. The window may hang over either end of the history, so the ends are covered as often as the middle.

    With 5 events and room for 3, the windows are 0, 01, 012, 123, 234, 34 and 4. A history that fits is kept whole.
    """

    caps: Caps

    def draw(self, slices: Slices, random_words: Array) -> Slices:
        """`random_words` has a uint64 for each sample of the chunk."""
        xp = slices.backend.xp
        is_descending = self.caps.is_descending
        oldest_that_fit = self.caps.clip(slices, keeps_newest=False).counts
        overhang = xp.maximum(oldest_that_fit - 1, 0)
        starts = _random_below(xp.maximum(slices.counts + overhang, 1), random_words) - overhang
        starts = xp.where(oldest_that_fit == slices.counts, 0, starts)

        window = slices.shortened(xp.maximum(starts, 0), at_end=is_descending)
        window = window.limited(xp.where(starts < 0, oldest_that_fit + starts, slices.counts), keeps_end=is_descending)
        return self.caps.clip(window, keeps_newest=False)


@dataclass(frozen=True)
class NewestWindow:
    """What evaluation has in place of a random window: the events of `keep: last`."""

    caps: Caps

    def draw(self, slices: Slices, random_words: Array) -> Slices:
        return self.caps.clip(slices, keeps_newest=True)


@dataclass(frozen=True)
class RandomCrop:
    """One view of a `views` target: a random run of a history's events.

    Its length is uniform between two shares of the history's length, or between two numbers of events. It is at least 1
    unless the history is empty.
    """

    number: int
    """Which view it is. Crops with different numbers are drawn independently."""
    min_share: float
    max_share: float
    is_descending: bool
    event_counts: tuple[int, int] | None = None
    """The fewest and the most events, in place of the shares."""

    def draw(self, slices: Slices, random_words: Array) -> Slices:
        """`random_words` has a uint64 for each sample of the chunk."""
        length_words = mix64(random_words ^ np.uint64(self.number))
        start_words = mix64(length_words)
        if self.event_counts is None:
            shortest, longest = _share_of(slices, self.min_share), _share_of(slices, self.max_share)
        else:
            shortest, longest = (slices.backend.xp.minimum(slices.counts, count) for count in self.event_counts)
        lengths = shortest + _random_below(longest - shortest + 1, length_words)
        skipped = _random_below(slices.counts - lengths + 1, start_words)
        without_oldest = slices.shortened(skipped, at_end=self.is_descending)
        return without_oldest.limited(lengths, keeps_end=self.is_descending)


Draw = RandomWindow | EvenWindow | NewestWindow | RandomCrop
"""A way to shorten histories, which `History.bind` applies for each epoch."""


def _share_of(slices: Slices, share: float) -> Array:
    """Return a share of each history's length, rounded, and at least 1 unless the history is empty."""
    xp = slices.backend.xp
    counts = slices.counts
    rounded = xp.rint(counts.astype(np.float64) * share).astype(np.int64)
    return xp.minimum(xp.maximum(rounded, 1), counts)


def _random_below(limits: Array, random_words: Array) -> Array:
    """Turn each random uint64 into an int64 from 0 up to, but not including, its limit."""
    remainders: Array = random_words % limits.view(np.uint64)
    return remainders.view(np.int64)

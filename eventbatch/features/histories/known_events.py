"""Find the last or the first few events of a range that a sample knows of, without listing the range.

If an owner's events are sorted by when they became known, a sample knows a prefix of them. What is needed is then the
k-th smallest event of that prefix. A *wavelet matrix* answers that one bit of the event's number at a time, from the
highest down, for all samples at once. So the work grows with the events and the samples, and not with their product.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import offsets_of
from eventbatch.backend.protocol import Backend


@dataclass(frozen=True)
class Ranges:
    """Range `i` holds the numbers `values[starts[i]:stops[i]]`, which are all below `2 ** bits`.

    >>> from eventbatch.devices import open_backend
    >>> ranges = Ranges(np.array([2, 0, 3, 1]), np.array([0, 1]), np.array([3, 4]), 2, open_backend("cpu"))
    >>> ranges.count_below(np.array([3, 1])).tolist(), ranges.value_of_rank(np.array([1, 2])).tolist()
    ([2, 1], [2, 3])
    """

    values: Array
    starts: Array
    stops: Array
    bits: int
    backend: Backend

    def count_below(self, bounds: Array) -> Array:
        """Count each range's values below its bound, which is also below `2 ** bits`."""
        xp = self.backend.xp
        starts, stops = self.starts, self.stops
        counts = xp.zeros(len(starts), np.int64)
        for bit, zeros_before in self._levels():
            has_bit = (bounds >> bit) & 1 == 1
            counts = counts + xp.where(has_bit, zeros_before[stops] - zeros_before[starts], 0)
            starts, stops = (self._next_level(ends, has_bit, zeros_before) for ends in (starts, stops))
        return counts

    def value_of_rank(self, ranks: Array) -> Array:
        """Return the value that would be at `ranks[i]` if range `i` were sorted."""
        xp = self.backend.xp
        starts, stops = self.starts, self.stops
        found = xp.zeros(len(starts), np.int64)
        for bit, zeros_before in self._levels():
            zeros = zeros_before[stops] - zeros_before[starts]
            has_bit = ranks >= zeros
            ranks = xp.where(has_bit, ranks - zeros, ranks)
            found = xp.where(has_bit, found + (1 << bit), found)
            starts, stops = (self._next_level(ends, has_bit, zeros_before) for ends in (starts, stops))
        return found

    def _levels(self) -> Iterator[tuple[int, Array]]:
        """For each bit, yield how many values before each place lack it, and then move those values to the front."""
        xp, values = self.backend.xp, self.values
        places = xp.arange(len(values))
        for bit in reversed(range(self.bits)):
            has_bit = (values >> bit) & 1 == 1
            zeros_before = offsets_of(~has_bit, self.backend)  # [values + 1]
            yield bit, zeros_before
            moved = xp.empty(len(values), values.dtype)
            moved[self._next_level(places, has_bit, zeros_before)] = values
            values = moved

    def _next_level(self, places: Array, has_bit: Array, zeros_before: Array) -> Array:
        """Follow places to where the values with the bit, or those without it, have moved."""
        zeros = zeros_before[places]
        return self.backend.xp.where(has_bit, zeros_before[-1:] + places - zeros, zeros)


def limit_known(
    known: Ranges, starts: Array, stops: Array, limit: int, *, keeps_last: bool
) -> tuple[Array, Array, Array]:
    """Narrow each sample's range to at most `limit` of its `known` events. Return the starts, stops and counts."""
    xp = known.backend.xp
    first_ranks, stop_ranks = known.count_below(starts), known.count_below(stops)
    counts = xp.minimum(stop_ranks - first_ranks, limit)
    if keeps_last:
        first_ranks = stop_ranks - counts
    new_starts = xp.where(counts > 0, known.value_of_rank(first_ranks), starts)
    new_stops = xp.where(counts > 0, known.value_of_rank(first_ranks + counts - 1) + 1, starts)
    return new_starts, new_stops, counts

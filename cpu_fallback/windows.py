"""Find where each sample's history ends, by many binary searches at once."""

import numpy as np


def find_stops(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, visible_until: np.ndarray) -> np.ndarray:
    """For each sorted slice `times[starts[i]:stops[i]]`, find where the times after `visible_until[i]` begin.

    Each search begins at its start and tries to advance by each power of two, from the largest down.

    >>> find_stops(np.array([4, 5, 5, 6, 1]), np.array([0, 0]), np.array([4, 4]), np.array([4, 5])).tolist()
    [1, 3]
    >>> find_stops(np.arange(99), np.arange(5), np.array([1, 1, 3, 4, 99]), np.array([0, 9, 1, 3, 70])).tolist()
    [1, 1, 2, 4, 71]
    """
    if len(starts) == 1:
        # NumPy's own search needs one call, where the loop below needs several for each bit.
        stop: np.ndarray = starts + times[starts[0] : stops[0]].searchsorted(visible_until, "right")
        return stop.astype(starts.dtype, copy=False)

    stops = np.maximum(starts, stops)
    sizes = stops - starts
    found = starts.copy()
    all_bits = int(sizes.max(initial=0)).bit_length()

    # The longest slices, at most a quarter of all, take the long strides alone, so that the others do not pay for them.
    common_bits = 0
    while 4 * np.count_nonzero(sizes >> common_bits) > len(sizes):
        common_bits += 1
    if common_bits < all_bits:
        long = np.flatnonzero(sizes >> common_bits)
        long_bits = range(common_bits, all_bits)
        found[long] = _advance(times, found.take(long), stops.take(long), visible_until.take(long), long_bits)
    return _advance(times, found, stops, visible_until, range(common_bits))


def _advance(
    times: np.ndarray, found: np.ndarray, stops: np.ndarray, visible_until: np.ndarray, bits: range
) -> np.ndarray:
    """For each bit, advance `found` in place by `2**bit`, or to its stop, wherever the last time passed is visible."""
    for bit in reversed(bits):
        strides = np.minimum(stops - found, 2**bit)
        # Multiplying by the flags avoids a branch that depends on the data.
        strides *= times.take(found + strides - 1, mode="clip") <= visible_until
        found += strides
    return found

"""Find where each sample's history ends."""

import numpy as np


def find_stops(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """Bisect every sorted slice `times[start:stop]` at once, for the end of the times at or before its horizon.

    >>> find_stops(np.array([4, 5, 5, 6, 1]), np.array([0, 0]), np.array([4, 4]), np.array([4, 5])).tolist()
    [1, 3]
    """
    found = starts.copy()
    longest = int((stops - starts).max(initial=0))
    for bit in reversed(range(longest.bit_length())):
        further = found + 2**bit
        reached = (further <= stops) & (times.take(further - 1, mode="clip") <= horizons)
        np.copyto(found, further, where=reached)
    return found

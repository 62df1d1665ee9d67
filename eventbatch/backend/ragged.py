"""Ragged arrays on the host: group `i` is `values[offsets[i]:offsets[i + 1]]`, as in an Arrow list or a CSR matrix.

`device_ragged.py` has the same operations for working arrays.
"""

import numpy as np


def running_totals(sizes: np.ndarray) -> np.ndarray:
    """Return the int64 offsets [groups + 1] of groups with these sizes.

    >>> running_totals(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    offsets = np.empty(len(sizes) + 1, np.int64)
    offsets[0] = 0
    sizes.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + size)` for each start and size.

    >>> ranges(np.array([7, 0, 3]), np.array([2, 0, 1])).tolist()
    [7, 8, 3]
    """
    # An element is its position in the result, plus a shift that is the same throughout its range.
    shifts = starts + sizes - sizes.cumsum()  # [ranges]
    indices: np.ndarray = shifts.repeat(sizes)  # [elements]
    indices += np.arange(len(indices))
    return indices


def regroup(offsets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select whole groups. Return the indices of their elements, and their new offsets.

    >>> [part.tolist() for part in regroup(np.array([0, 2, 5]), np.array([1, 0]))]
    [[2, 3, 4, 0, 1], [0, 3, 5]]
    """
    starts = offsets[:-1][groups]
    sizes = offsets[1:][groups] - starts
    return ranges(starts, sizes), running_totals(sizes)

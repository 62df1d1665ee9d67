"""A sample of the step and a row of a table as one int64, which sorts by sample and then by row."""

import numpy as np


def pair(samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """
    >>> [part.tolist() for part in unpair(distinct(pair(np.array([1, 0, 1]), np.array([5, 7, 5]))))]
    [[0, 1], [7, 5]]
    """
    pairs: np.ndarray = samples << 32 | rows
    return pairs


def unpair(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pairs >> 32, pairs & (2**32 - 1)


def distinct(pairs: np.ndarray) -> np.ndarray:
    """Sort in place, and leave out repeats. `np.unique` is several times slower."""
    pairs.sort()
    is_first = np.ones(len(pairs), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_first[1:])
    return np.asarray(pairs[is_first])

"""Array primitives for the stages that run once."""

import math

import numpy as np
import pyarrow as pa

from eventbatch.backend.host_sort import argsort
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.randomness import random_words

__all__ = ["argsort", "factorize", "find_offsets", "widen"]

_FEWEST_TO_SORT = 2**17
_FEWEST_ROWS_OF_A_HASHED_VALUE = 3


def _is_mostly_distinct(values: np.ndarray) -> bool:
    """Judge by the repeats in a sample: if each value has r rows, two rows are equal with the chance (r - 1) / rows."""
    positions = np.unique(random_words(np.uint64(0), 16 * math.isqrt(len(values))) % np.uint64(len(values)))
    repeats = len(positions) - len(np.unique(values[positions]))
    pairs = len(positions) ** 2 / 2
    return repeats / pairs < (_FEWEST_ROWS_OF_A_HASHED_VALUE - 1) / len(values)


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each integer, and the distinct integers.

    >>> [part.tolist() for part in factorize(np.array([7, 3, 7]))]
    [[0, 1, 0], [7, 3]]
    """
    # Arrow's hash table takes up to 220 bytes for each distinct value, and sorting about 40 for each row.
    if len(values) >= _FEWEST_TO_SORT and _is_mostly_distinct(values):
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.astype(np.int32), distinct
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()


def find_offsets(codes: np.ndarray, count: int) -> np.ndarray:
    """Return the offsets [count + 1] of the rows with each code, as if the rows were sorted by code.

    >>> find_offsets(np.array([2, 0, 2]), 4).tolist()
    [0, 1, 1, 3, 3]
    """
    return running_totals(np.bincount(codes, minlength=count))


def widen(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64, copy=False)

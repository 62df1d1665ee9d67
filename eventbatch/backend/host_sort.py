"""A fast stable sort by several keys, on the host. It is the NumPy backend's `argsort`, and sorts dictionaries."""

import numpy as np

_WORD_BITS = 64
_FEW_ROWS = 2**9
"""Up to this many rows, one call of `lexsort` takes less time than the calls that pack the keys."""


def argsort(*keys: np.ndarray) -> np.ndarray:
    """Return the stable order of rows by integer `keys`, the most significant first.

    This is a radix sort with very wide digits, least significant first. Each pass packs a row's digit and its current
    position into one word, and sorts the words. The position makes the pass stable, and says where the row came from.
    NumPy's vectorised `sort` does the work, several times faster than `lexsort`.

    >>> argsort(np.array([1, 0, 1, 0]), np.array([5, 9, -5, 9])).tolist()
    [1, 3, 2, 0]
    """
    count = len(keys[0])
    if count <= _FEW_ROWS:
        return np.lexsort(keys[::-1])
    positions = np.arange(count, dtype=np.uint64)
    position_bits = count.bit_length()

    order = None  # Before the first pass, the rows are in their own order.
    for digits in _digits(keys, position_bits):
        words = digits if order is None else digits.take(order)
        words |= positions
        words.sort()
        words &= np.uint64(2**position_bits - 1)
        came_from = words.view(np.int64)
        order = came_from if order is None else order.take(came_from)
    return positions.view(np.int64) if order is None else order


def _digits(keys: tuple[np.ndarray, ...], position_bits: int) -> list[np.ndarray]:
    """Pack the keys into uint64 digits, least significant first, leaving the low `position_bits` of each free.

    A key takes only the bits that its range needs, so several keys may share a digit, and one may span two.
    """
    digits: list[np.ndarray] = []
    used_bits = _WORD_BITS  # Of the last digit.
    for key in reversed(keys):
        least = key.min()
        bits_left = (int(key.max()) - int(least)).bit_length()
        rest = np.subtract(key, least, dtype=np.int64).view(np.uint64)
        while bits_left:
            if used_bits == _WORD_BITS:
                used_bits = position_bits
                digits.append(rest << np.uint64(used_bits))
            else:
                digits[-1] |= rest << np.uint64(used_bits)
            packed_bits = min(bits_left, _WORD_BITS - used_bits)
            rest >>= np.uint64(packed_bits)
            bits_left -= packed_bits
            used_bits += packed_bits
    return digits

"""Stateless randomness: every draw is a hash, and no generator is touched.

`gpu/kernels/random.cuh` holds the same functions for kernels.
"""

import hashlib
from enum import IntEnum
from functools import lru_cache

import numpy as np

from eventbatch.backend.array_types import Array


class Purpose(IntEnum):
    """What a key is for. Each purpose has draws of its own. A changed number would change released batches."""

    MASK = 1
    SHUFFLE = 2
    BUCKET = 3
    BATCH_ORDER = 4
    WEIGHTS = 5
    ROW_ORDER = 6
    MIX = 7
    WORKERS = 8
    WINDOW = 9
    CUTOFF = 10
    CANDIDATES = 11
    NEIGHBOURS = 12
    PROMPTS = 13
    FILTER = 14
    SHARDS = 15
    DROPOUT = 21
    LABEL_NEGATIVES = 22


def mix64(words: Array) -> Array:
    """Scramble a uint64 array of either backend, one to one (the SplitMix64 step).

    >>> hex(mix64(np.zeros(1, np.uint64))[0])
    '0xe220a8397b1dcdaf'
    """
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = words ^ (words >> np.uint64(31))
    return mixed


@lru_cache(64)
def epoch_key(seed: int, epoch: int, purpose: Purpose) -> np.uint64:
    """Return the random key for one purpose in one epoch.

    The parts are hashed and not added, so seed 1 at epoch 0 has nothing in common with seed 0 at epoch 1.
    """
    key = np.zeros(1, np.uint64)
    for part in (seed, epoch, purpose):
        key = mix64(key ^ np.uint64(part % 2**64))
    return np.uint64(key[0])


def named_key(key: np.uint64, name: str) -> np.uint64:
    """Return a key of its own for a part of the spec, so that two parts with equal options draw independently."""
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).digest()
    return np.uint64(mix64(np.frombuffer(digest, "<u8", 1) ^ key)[0])


def random_words(key: np.uint64, count: int, *, first: int = 0) -> np.ndarray:
    """Return `count` random uint64 values of the key's endless sequence, starting at the index `first`."""
    indices = np.arange(first, first + count, dtype=np.uint64)
    return mix64(mix64(indices) ^ key)


def random_fractions(key: np.uint64, count: int, *, first: int = 0) -> np.ndarray:
    """Return `count` random float64 values in [0, 1)."""
    # A float64 holds 53 bits exactly.
    fractions: np.ndarray = (random_words(key, count, first=first) >> np.uint64(11)) * 2.0**-53
    return fractions


def order_of(words: np.ndarray) -> np.ndarray:
    """Return the permutation that sorts random uint64 `words` by their high bits.

    Each word's low bits carry its index, because sorting values is several times faster than argsort.

    >>> order_of(np.array([300, 100, 200], np.uint64)).tolist()
    [1, 2, 0]
    """
    index_mask = np.uint64(2 ** len(words).bit_length() - 1)
    tagged = (words & ~index_mask) | np.arange(len(words), dtype=np.uint64)
    tagged.sort()
    order: np.ndarray = (tagged & index_mask).view(np.int64)
    return order

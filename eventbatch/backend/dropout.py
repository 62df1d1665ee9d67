"""Event dropout: which of a history's events an epoch leaves out.

The planning before an epoch counts the events that stay, so the host knows every shape. Each batch then makes the same
draws again as it lists its events, so no list is kept for the whole epoch.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.randomness import mix64


@dataclass(frozen=True)
class DropoutDraws:
    """One epoch's dropout. Each sample's range then holds more events than `EventRanges.counts` says."""

    threshold: int
    keys: StoredArray  # [samples], uint64
    spared: StoredArray  # [samples]
    """The position of the event that stays where the draws would drop them all, and otherwise -1."""
    counts_before: np.ndarray  # [entries], on the host
    """Each entry's number of events, the dropped ones included."""


def survives(keys: Array, positions: Array, threshold: int) -> Array:
    """Flag the events that their own draws keep. Each has its sample's key, and its int64 position in the history.

    >>> survives(np.full(6, 7, np.uint64), np.arange(6), threshold=2**31).astype(int).tolist()
    [0, 1, 0, 0, 0, 1]
    """
    draws = (mix64(keys ^ positions.view(np.uint64)) >> np.uint64(32)).view(np.int64)
    return draws >= threshold

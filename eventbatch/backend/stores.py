"""What every batch kernel reads: an epoch's samples, and where in the output each one goes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eventbatch.backend.protocol import Kept

Address: TypeAlias = tuple[str, ...]
"""Where a tensor goes in a batch, such as `("inputs", "history", "ids")`."""


@dataclass(frozen=True)
class StoredColumn:
    """A value, or a row of values, for each sample. `dtype` is the output's: the stored one, or a wider integer."""

    address: Address
    data: Kept
    dtype: np.dtype


@dataclass(frozen=True)
class Entries:
    """The samples that one rank reads in an epoch: step `s` holds `rows[edges[s]:edges[s + 1]]`."""

    rows: Kept
    edges: list[int]


@dataclass(frozen=True)
class Placement:
    """Where each entry's history goes. Every layout is a case of this.

    Lay the steps' flattened outputs end to end. Entry `e` owns the slots from `spans[e]` to `spans[e + 1]`.
    Its history, of `totals[e + 1] - totals[e]` slots, fills the start of that span, and the rest is padding.
    """

    address: Address
    entries: Entries
    totals: Kept
    spans: Kept
    shapes: list[tuple[int, ...]]
    pad_left: bool
    """If true, the history fills the end of its span."""
    outputs: frozenset[str]
    """Which of `valid`, `lengths`, `offsets`, `cu_seqlens`, `position_ids` and `segment_ids` to make."""

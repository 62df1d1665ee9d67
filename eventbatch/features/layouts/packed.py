"""`packed`: histories end to end, with no padding."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from eventbatch.backend.ragged import running_totals
from eventbatch.features.layouts.base import Layout, Shapes


class Packed(Layout):
    """This layout puts a batch's histories end to end along one axis, with no padding.

    `offsets` say where each starts.
    """

    kind: Literal["packed"] = "packed"

    outputs: ClassVar[frozenset[str]] = frozenset({"lengths", "offsets", "cu_seqlens", "max_seqlen"})

    def slots_alone(self, lengths: np.ndarray) -> np.ndarray:
        return lengths

    def batch_end(self, lengths: np.ndarray, budget: int) -> Callable[[int], int]:
        totals = running_totals(lengths)
        return lambda first: int(totals.searchsorted(totals[first] + budget, "right")) - 1

    def place(self, lengths: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, Shapes]:
        return lengths, [(size,) for size in np.add.reduceat(lengths, offsets[:-1]).tolist()]

"""`rows`: several whole histories in each row of a fixed width."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from eventbatch.backend.ragged import running_totals
from eventbatch.features.layouts.base import Layout, Shapes
from eventbatch.features.layouts.best_fit import best_fit_order
from eventbatch.options import Count


class Rows(Layout):
    """This layout puts several whole histories in each row of a fixed width. `segment_ids` tell them apart."""

    kind: Literal["rows"] = "rows"
    width: Count
    """Each row has this many positions. A longer history is an error."""

    outputs: ClassVar[frozenset[str]] = frozenset(
        {"valid", "lengths", "offsets", "cu_seqlens", "max_seqlen", "position_ids", "segment_ids"}
    )

    @property
    def longest(self) -> int | None:
        return self.width

    def slots_alone(self, lengths: np.ndarray) -> np.ndarray:
        return np.full(len(lengths), self.width)

    def _row_ends(self, totals: np.ndarray) -> memoryview:
        """For a row that starts at each sample, give the sample that starts the next. The end maps to itself."""
        # The callers index it in a Python loop, which is much faster on a memoryview than on an array.
        return memoryview(totals.searchsorted(totals + self.width, "right") - 1)

    def batch_end(self, lengths: np.ndarray, budget: int) -> Callable[[int], int]:
        row_ends = self._row_ends(running_totals(lengths))

        def end(first: int) -> int:
            for _ in range(min(budget // self.width, len(lengths) - first)):
                first = row_ends[first]
            return first

        return end

    def place(self, lengths: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, Shapes]:
        totals = running_totals(lengths)
        row_ends = self._row_ends(totals)
        row_offsets, shapes = [0], Shapes()
        for last in offsets[1:].tolist():
            before = len(row_offsets)
            while row_offsets[-1] < last:
                row_offsets.append(min(row_ends[row_offsets[-1]], last))
            shapes.append((len(row_offsets) - before, self.width))
        # The last history of each row owns the padding after it.
        owned = lengths.copy()
        owned[np.array(row_offsets[1:], np.int64) - 1] += self.width - np.diff(totals[row_offsets])
        return owned, shapes

    def tightest_order(self, lengths: np.ndarray, key: np.uint64 | None) -> np.ndarray | None:
        return best_fit_order(lengths, self.width, key)

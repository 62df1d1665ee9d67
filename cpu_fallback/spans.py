"""One step of a placement: where in the output each sample's slots go."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Placement
from eventbatch.ragged import ranges


def flag_runs(starts: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Flag the rising ranges `start:start + size` among `count` slots.

    >>> flag_runs(np.array([0, 3]), np.array([2, 1]), 5).astype(int).tolist()
    [1, 1, 0, 1, 0]
    """
    edges, flags = np.empty(2 * len(starts) + 2, np.int64), np.zeros(2 * len(starts) + 1, bool)
    edges[0], edges[1:-1:2], edges[2::2], edges[-1], flags[1::2] = 0, starts, starts + sizes, count, True
    return flags.repeat(edges[1:] - edges[:-1])


class Spans:
    """Arrays have one element for each sample [B], or for each real slot [N]."""

    def __init__(self, placement: Placement, step: int) -> None:
        first, last = placement.entries.edges[step : step + 2]
        self._placement = placement
        self.shape = placement.shapes[step]
        self.rows = placement.entries.rows[first:last]
        self.totals = placement.totals[first : last + 1] - placement.totals[first]
        self.lengths = self.totals[1:] - self.totals[:-1]
        self.offsets = placement.spans[first : last + 1] - placement.spans[first]
        self.size = math.prod(self.shape)

    @property
    def firsts(self) -> np.ndarray:
        """Each sample's first real slot in the flat output [B]."""
        firsts: np.ndarray = self.offsets[1:] - self.lengths if self._placement.pad_left else self.offsets[:-1]
        return firsts

    @cached_property
    def valid(self) -> np.ndarray:
        """Flag the real slots of the flat output."""
        return flag_runs(self.firsts, self.lengths, self.size)

    def lay_out(
        self, values: np.ndarray, dtype: np.dtype | type, *, fill: int = 0, slots: np.ndarray | None = None
    ) -> torch.Tensor:
        """Put a value for each real slot [N], or for the given `slots`, in its place. May reuse `values`."""
        depth = values.shape[1:]
        if slots is None and len(values) == self.size:
            return torch.from_numpy(values.astype(dtype, copy=False).reshape(self.shape + depth))
        output = np.full((self.size, *depth), fill, dtype) if fill else np.zeros((self.size, *depth), dtype)
        # NumPy copies a whole run of flags at a time, which is twice as fast as going by indices.
        output[self.valid if slots is None else slots] = values
        return torch.from_numpy(output.reshape(self.shape + depth))

    def describe(self) -> Tensors:
        """Make the tensors that describe the layout."""
        address, wanted = self._placement.address, self._placement.outputs
        return {(*address, name): make(self) for name, make in _MAKERS.items() if name in wanted}


_MAKERS: dict[str, Callable[[Spans], torch.Tensor]] = {
    "valid": lambda step: torch.from_numpy(step.valid.reshape(step.shape)),
    "lengths": lambda step: torch.from_numpy(step.lengths),
    "offsets": lambda step: torch.from_numpy(step.offsets),
    "cu_seqlens": lambda step: torch.from_numpy(step.totals.astype(np.int32)),
    "position_ids": lambda step: step.lay_out(ranges(np.zeros_like(step.lengths), step.lengths), np.int64),
    "segment_ids": lambda step: step.lay_out(np.arange(1, len(step.rows) + 1).repeat(step.lengths), np.int64),
}

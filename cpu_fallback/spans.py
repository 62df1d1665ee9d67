"""One step of a placement: where in the output each sample's slots go."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Placement
from eventbatch.ragged import ranges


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
    def targets(self) -> np.ndarray | None:
        """Each real slot's place in the flat output [N], or None where there is no padding."""
        return None if self.size == self.totals[-1] else ranges(self.firsts, self.lengths)

    def lay_out(self, values: np.ndarray, dtype: np.dtype | type, *, fill: int = 0) -> torch.Tensor:
        """Put a value for each real slot [N] in its place, and `fill` in the padding. May reuse `values`."""
        return self.scatter(values, self.targets, dtype, fill)

    def scatter(
        self, values: np.ndarray, targets: np.ndarray | None, dtype: np.dtype | type, fill: int
    ) -> torch.Tensor:
        output, depth = values.astype(dtype, copy=False), values.shape[1:]
        if targets is not None:
            shape, values = (self.size, *depth), output
            output = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
            output[targets] = values
        return torch.from_numpy(output.reshape(self.shape + depth))

    def describe(self) -> Tensors:
        """Make the tensors that describe the layout."""
        makers: dict[str, Callable[[], torch.Tensor]] = {
            "valid": self._valid,
            "lengths": lambda: torch.from_numpy(self.lengths),
            "offsets": lambda: torch.from_numpy(self.offsets),
            "cu_seqlens": lambda: torch.from_numpy(self.totals.astype(np.int32)),
            "position_ids": lambda: self.lay_out(ranges(np.zeros_like(self.lengths), self.lengths), np.int64),
            "segment_ids": lambda: self.lay_out(np.arange(1, len(self.rows) + 1).repeat(self.lengths), np.int64),
        }
        address, wanted = self._placement.address, self._placement.outputs
        return {(*address, name): make() for name, make in makers.items() if name in wanted}

    def _valid(self) -> torch.Tensor:
        real = 1 if self._placement.pad_left else 0
        runs = np.empty((len(self.rows), 2), np.int64)
        runs[:, real] = self.lengths
        runs[:, 1 - real] = self.offsets[1:] - self.offsets[:-1] - self.lengths
        flags = np.zeros(runs.shape, bool)
        flags[:, real] = True
        return torch.from_numpy(flags.ravel().repeat(runs.ravel()).reshape(self.shape))

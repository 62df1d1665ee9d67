"""Where in the output each sample's slots go."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Placement
from eventbatch.cpu_fallback.runs import Runs, flag_runs
from eventbatch.ragged import ranges


class Spans:
    """A placement's steps."""

    def __init__(self, placement: Placement) -> None:
        edges = placement.entries.edges
        self.placement, self.real = placement, Runs(np.diff(placement.totals), edges)
        self.owned = self.real if placement.spans is placement.totals else Runs(np.diff(placement.spans), edges)
        self.makers = {(*placement.address, name): make for name, make in _MAKERS.items() if name in placement.outputs}

    def at(self, step: int) -> "Slots":
        return Slots(self, step)


class Slots:
    """One step. Arrays have one element for each sample [B], or for each real slot [N]."""

    def __init__(self, spans: Spans, step: int) -> None:
        self._spans, placement = spans, spans.placement
        self.entries = slice(*placement.entries.edges[step : step + 2])
        self.rows, self.shape = placement.entries.rows[self.entries], placement.shapes[step]
        self.lengths, self.totals = spans.real.at(step)
        _, self.offsets = spans.owned.at(step)
        self.size = math.prod(self.shape)

    @property
    def firsts(self) -> np.ndarray:
        """Each sample's first real slot in the flat output [B]."""
        firsts: np.ndarray = self.offsets[1:] - self.lengths if self._spans.placement.pad_left else self.offsets[:-1]
        return firsts

    @cached_property
    def valid(self) -> np.ndarray:
        """Flag the real slots of the flat output."""
        return flag_runs(self.firsts, self.lengths, self.size)

    def lay_out(
        self, values: np.ndarray, dtype: np.dtype | type, *, fill: int = 0, flags: np.ndarray | None = None
    ) -> torch.Tensor:
        """Put a value for each real slot [N], or for each one in `flags`, in its place. May reuse `values`."""
        depth = values.shape[1:]
        if flags is None and len(values) == self.size:
            return torch.from_numpy(values.astype(dtype, copy=False).reshape(self.shape + depth))
        output = np.full((self.size, *depth), fill, dtype) if fill else np.zeros((self.size, *depth), dtype)
        # NumPy copies a whole run of flags at a time, which is twice as fast as going by indices.
        output[self.valid if flags is None else flags] = values
        return torch.from_numpy(output.reshape(self.shape + depth))

    def scatter(self, values: np.ndarray, places: np.ndarray, dtype: type, *, fill: int) -> torch.Tensor:
        """Put values at these rising places among the real slots, and `fill` everywhere else."""
        edges = places.searchsorted(self.totals)
        slots = (self.firsts - self.totals[:-1]).repeat(edges[1:] - edges[:-1])
        slots += places
        output: np.ndarray = np.empty(self.shape, dtype)
        # Copying a row again and again is faster than filling.
        output[...] = np.full(self.shape[-1], fill, dtype)
        output.ravel()[slots] = values.astype(dtype)
        return torch.from_numpy(output)

    def describe(self) -> Tensors:
        """Make the tensors that describe the layout."""
        return {address: make(self) for address, make in self._spans.makers.items()}


_MAKERS: dict[str, Callable[[Slots], torch.Tensor]] = {
    "valid": lambda step: torch.from_numpy(step.valid.reshape(step.shape)),
    "lengths": lambda step: torch.from_numpy(step.lengths.copy()),
    "offsets": lambda step: torch.from_numpy(step.offsets.copy()),
    "cu_seqlens": lambda step: torch.from_numpy(step.totals.astype(np.int32)),
    "position_ids": lambda step: step.lay_out(ranges(np.zeros_like(step.lengths), step.lengths), np.int64),
    "segment_ids": lambda step: step.lay_out(np.arange(1, len(step.rows) + 1).repeat(step.lengths), np.int64),
}

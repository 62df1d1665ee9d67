"""One step of a placement: which stored slots it reads, and where in the output they go."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Histories, Placement

_LONG = 24
"""From this mean length on, copying whole histories beats indexing each slot."""


class Spans:
    """Arrays have one element for each sample [B], or for each real slot [N]."""

    def __init__(self, store: Histories, placement: Placement, step: int) -> None:
        first, last = placement.entries.edges[step : step + 2]
        self._store, self._placement = store, placement
        self.shape = placement.shapes[step]
        self.rows = placement.entries.rows[first:last]
        self.totals = placement.totals[first : last + 1] - placement.totals[first]
        self.lengths = self.totals[1:] - self.totals[:-1]
        self.offsets = placement.spans[first : last + 1] - placement.spans[first]
        self.size = math.prod(self.shape)
        self.real_slots = int(self.totals[-1])
        self._starts = store.starts.take(self.rows)

    def read(self, stored: np.ndarray) -> np.ndarray:
        """Return a copy of each real slot's stored value [N]."""
        if self.real_slots < _LONG * len(self.rows):
            return stored.take(self._sources)
        return np.frombuffer(bytearray().join(map(stored.data.__getitem__, self._slices)), stored.dtype)

    @cached_property
    def _sources(self) -> np.ndarray:
        return self._count_from(self._starts)

    @cached_property
    def _slices(self) -> list[slice]:
        return list(map(slice, self._starts.tolist(), (self._starts + self.lengths).tolist()))

    def _count_from(self, starts: np.ndarray) -> np.ndarray:
        """Return `start, start + 1, ...` for the length of each sample [N]."""
        counted: np.ndarray = (starts - self.totals[:-1]).repeat(self.lengths)
        counted += np.arange(self.real_slots)
        return counted

    @cached_property
    def positions(self) -> np.ndarray:
        """Each real slot's place in its history [N], as uint32."""
        positions: np.ndarray = np.arange(self.real_slots, dtype=np.uint32)
        positions -= self.totals[:-1].astype(np.uint32).repeat(self.lengths)
        return positions

    @cached_property
    def _targets(self) -> np.ndarray | None:
        """Each real slot's place in the flat output [N], or None where there is no padding."""
        if self.size == self.real_slots:
            return None
        return self._count_from(self.offsets[1:] - self.lengths if self._placement.pad_left else self.offsets[:-1])

    def lay_out(self, values: np.ndarray, dtype: np.dtype | type, *, fill: int = 0) -> torch.Tensor:
        """Put a value for each real slot [N] in its place, and `fill` in the padding. May reuse `values`."""
        values = values.astype(dtype, copy=False)
        if self._targets is None:
            return torch.from_numpy(values.reshape(self.shape))
        return self._scatter(values, self._targets, dtype, fill)

    def lay_out_some(self, values: np.ndarray, chosen: np.ndarray, dtype: type, *, fill: int) -> torch.Tensor:
        """Put `values` in the `chosen` real slots, and `fill` everywhere else."""
        return self._scatter(values, chosen if self._targets is None else self._targets.take(chosen), dtype, fill)

    def _scatter(self, values: np.ndarray, targets: np.ndarray, dtype: np.dtype | type, fill: int) -> torch.Tensor:
        output = np.full(self.size, fill, dtype) if fill else np.zeros(self.size, dtype)
        output[targets] = values
        return torch.from_numpy(output.reshape(self.shape))

    def describe(self) -> Tensors:
        """Make the tensors that describe the layout."""
        makers: dict[str, Callable[[], torch.Tensor]] = {
            "valid": self._valid,
            "lengths": lambda: torch.from_numpy(self.lengths),
            "offsets": lambda: torch.from_numpy(self.offsets),
            "cu_seqlens": lambda: torch.from_numpy(self.totals.astype(np.int32)),
            "position_ids": lambda: self.lay_out(self.positions, np.int64),
            "segment_ids": lambda: self.lay_out(np.arange(1, len(self.rows) + 1).repeat(self.lengths), np.int64),
        }
        wanted = self._placement.outputs
        return {(*self._store.address, name): make() for name, make in makers.items() if name in wanted}

    def _valid(self) -> torch.Tensor:
        real = 1 if self._placement.pad_left else 0
        runs = np.empty((len(self.rows), 2), np.int64)
        runs[:, real] = self.lengths
        runs[:, 1 - real] = self.offsets[1:] - self.offsets[:-1] - self.lengths
        flags = np.zeros(runs.shape, bool)
        flags[:, real] = True
        return torch.from_numpy(flags.ravel().repeat(runs.ravel()).reshape(self.shape))

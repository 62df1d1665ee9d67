"""`buckets`: one id for each range of numbers."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoding, IdEncoder
from eventbatch.options import Count, refusal
from eventbatch.special_ids import MISSING

_DEFAULT_BINS = 32


def _wide(values: Array, backend: Backend) -> Array:
    """Widen to 64 bits. Integers stay integers, so that those above 2^53 compare exactly."""
    if values.dtype.kind == "f":
        return backend.widen(values)
    return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)


def _quantile_cuts(values: Array, bins: int, backend: Backend) -> list[float]:
    """Return `sorted[k * n // bins]`, each moved up to the next distinct value if it repeats the one before."""
    xp, count = backend.xp, len(values)
    if not count:
        return []
    ordered = xp.sort(values)
    run_starts = xp.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    steps = np.arange(1, bins)
    # A value's rank is the number of distinct values below it.
    ranks = backend.download(xp.searchsorted(run_starts, backend.upload(steps * count // bins), "right"))
    ranks = np.maximum.accumulate(np.maximum(ranks - steps, 0)) + steps
    cuts = backend.download(ordered[run_starts[backend.upload(ranks[ranks <= len(run_starts)] - 1)]])
    return [cut + 0 for cut in cuts.tolist()]  # Adding zero makes -0.0 and 0.0, which sort in any order, one cut.


@dataclass(frozen=True)
class BucketEncoder(IdEncoder):
    cuts: tuple[float, ...]
    separate_zero: bool

    @property
    def size(self) -> int:
        return self.separate_zero + len(self.cuts) + 1

    def ids(self, column: Column, first: int, backend: Backend) -> Array:
        xp, numbers = backend.xp, column.as_numbers(backend)
        values, cuts = _wide(numbers.values, backend), list(self.cuts)
        if values.dtype.kind != "f":
            limits = np.iinfo(values.dtype)
            cuts = [max(math.ceil(cut), limits.min) for cut in cuts if cut <= limits.max]
        ids = xp.searchsorted(backend.upload(np.array(cuts, values.dtype)), values, "right").astype(np.int32)
        ids = ids + (first + self.separate_zero)
        if self.separate_zero:
            ids = xp.where(values == 0, np.int32(first), ids)
        return xp.where(numbers.present, ids, np.int32(MISSING))

    def value(self, index: int) -> object:
        """Return a bucket's `(low, high)`, of which `low` belongs to it. The bucket of zeros gives 0."""
        if self.separate_zero and index == 0:
            return 0
        index -= self.separate_zero
        return (-math.inf, *self.cuts, math.inf)[index : index + 2]

    def state(self) -> object:
        return self.cuts


class Buckets(Encoding):
    """Quantiles of the fitted rows, or given boundaries. A value on a cut goes up."""

    kind: Literal["buckets"] = "buckets"
    bins: Annotated[Count, pydantic.Field(le=2**20)] | None = None
    """The most buckets; 32 if there are no `boundaries`. Few distinct values give fewer."""
    boundaries: tuple[int | pydantic.FiniteFloat, ...] | None = None
    separate_zero: bool = False
    """Give zero a bucket of its own, the first, and leave it out of the quantiles."""

    gives_ids: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_boundaries(self) -> Self:
        if self.bins is not None and self.boundaries is not None:
            raise refusal("boundaries", "give `bins` or `boundaries`, not both.")
        if any(low >= high for low, high in pairwise(self.boundaries or ())):
            raise refusal("boundaries", "each must be above the one before. Sort them, and remove repeats.")
        return self

    def fit(self, column: Column, backend: Backend) -> BucketEncoder:
        if self.boundaries is not None:
            cuts = list(self.boundaries)
            if pa.types.is_floating(column.type):
                # The float32 nearest to 0.7 is below 0.7, yet it is the value on that boundary.
                cuts = pa.array(map(float, cuts), pa.float64()).cast(column.type).to_pylist()
            return BucketEncoder(column.type, tuple(cuts), self.separate_zero)
        numbers = column.as_numbers(backend)
        values = _wide(numbers.values, backend)
        values = values[values != 0 if self.separate_zero else numbers.present]
        cuts = _quantile_cuts(values, self.bins or _DEFAULT_BINS, backend)
        return BucketEncoder(column.type, tuple(cuts), self.separate_zero)

"""`buckets`: one id for each range of numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self, cast

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.special_ids import FIRST_ID, MISSING
from eventbatch.encode.encodings.base import Encoded, Encoder, IdEncoder, UnpinnableError
from eventbatch.encode.encodings.groups import Groupable, GroupedEncoder
from eventbatch.encode.encodings.registry import built_in
from eventbatch.encode.encodings.vocabulary import VocabularyEncoder
from eventbatch.options import Count, option_error
from eventbatch.read.values import wide

DEFAULT_BINS = 32


def _quantile_cuts(ordered: Array, bins: int, backend: Backend) -> list[float]:
    """Return `sorted[k * n // bins]`, each moved up to the next distinct value if it repeats the one before."""
    count = len(ordered)
    if not count:
        return []
    # The minimum comes first, since no cut may repeat that either.
    picked = backend.download(ordered[backend.upload(np.arange(bins) * count // bins)])
    has_repeats = (picked[1:] == picked[:-1]).any()
    cuts = _cuts_moved_up(ordered, bins, backend) if has_repeats else picked[1:]
    return [cut + 0 for cut in cuts.tolist()]  # Adding zero makes -0.0 and 0.0, which sort in any order, one cut.


def _cuts_moved_up(ordered: Array, bins: int, backend: Backend) -> np.ndarray:
    """Find the cuts where quantiles repeat. A value's rank is the number of distinct values below it."""
    xp, count = backend.xp, len(ordered)
    run_starts = xp.flatnonzero(ordered[1:] != ordered[:-1]) + 1  # [distinct values - 1]
    steps = np.arange(1, bins)
    ranks = backend.download(xp.searchsorted(run_starts, backend.upload(steps * count // bins), "right"))  # [bins - 1]
    # Each rank must be above the one before, which is to say that `ranks - steps` must never fall.
    ranks = np.maximum.accumulate(np.maximum(ranks - steps, 0)) + steps
    ranks = ranks[ranks <= len(run_starts)]
    return backend.download(ordered[run_starts[backend.upload(ranks - 1)]])


def at_precision(numbers: Sequence[float], kind: pa.DataType) -> list[float]:
    """Round to a float column's precision: the float32 nearest to 0.7 is below 0.7, yet it is that value."""
    if not pa.types.is_floating(kind):
        return list(numbers)
    rounded: list[float] = pa.array(map(float, numbers), pa.float64()).cast(kind).to_pylist()
    return rounded


@dataclass(frozen=True)
class BucketEncoder(IdEncoder):
    cuts: tuple[float, ...]
    separate_zero: bool

    @property
    def size(self) -> int:
        return self.separate_zero + len(self.cuts) + 1

    def cuts_for(self, dtype: np.dtype) -> np.ndarray:
        """Return the cuts in a dtype that values can be compared with exactly."""
        cuts = list(self.cuts)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            cuts = [max(math.ceil(cut), limits.min) for cut in cuts if cut <= limits.max]
        return np.array(cuts, dtype)

    def encode(self, column: Column, backend: Backend) -> Encoded:
        numbers = column.as_numbers(backend)
        values = wide(numbers.values, backend)
        ranks = backend.xp.searchsorted(backend.upload(self.cuts_for(values.dtype)), values, "right")
        return self.of_ranks(ranks, values, numbers.present, backend)

    def of_ranks(self, ranks: Array, values: Array, present: Array, backend: Backend) -> Encoded:
        """Turn ranks into ids. Here a value's rank is the number of cuts at or below it."""
        ids = ranks.astype(np.int32) + (FIRST_ID + self.separate_zero)
        if self.separate_zero:
            ids = backend.xp.where(values == 0, np.int32(FIRST_ID), ids)
        return Encoded(backend.xp.where(present, ids, np.int32(MISSING)), present)

    def value(self, index: int) -> object:
        """Return a bucket's `(low, high)`, of which `low` belongs to it. The bucket of zeros gives 0."""
        if self.separate_zero and index == 0:
            return 0
        index -= self.separate_zero
        return (-math.inf, *self.cuts, math.inf)[index : index + 2]

    def typical(self, index: int) -> float | None:
        """Return a value in a bucket: its middle or, in an outer one, a value near its cut. With no cut there is none.

        >>> [BucketEncoder(pa.int64(), (4, 10), separate_zero=True).typical(index) for index in range(4)]
        [0, 2, 7, 10]
        """
        if self.separate_zero and index == 0:
            return 0
        if not self.cuts:
            return None
        is_float = pa.types.is_floating(self.type)
        cuts = self.cuts if is_float else [math.ceil(cut) for cut in self.cuts]
        index -= self.separate_zero
        if index == len(cuts):
            return cuts[-1]
        high = cuts[index]
        lowest = 0 if high > 0 else 2 * high - 2
        low = cuts[index - 1] if index else lowest
        (middle,) = at_precision([low / 2 + high / 2 if is_float else (low + high) // 2], self.type)
        is_inside = middle < high and not (self.separate_zero and middle == 0)
        return middle if is_inside else low

    def with_medians(
        self,
        count: int,
        dtype: np.dtype,
        count_below: Callable[[np.ndarray], np.ndarray],
        value_at: Callable[[np.ndarray], np.ndarray],
    ) -> "MedianBucketEncoder":
        """Add each bucket's median among `count` sorted values, which the two functions search and index."""
        stops = np.full(len(self.cuts) + 1, count)
        cuts = self.cuts_for(dtype)
        if count and len(cuts):
            stops[: len(cuts)] = count_below(cuts)
        starts = np.append(0, stops[:-1])
        filled = np.flatnonzero(stops > starts)
        found = value_at((starts + stops - 1)[filled] // 2).tolist() if count else []
        # Adding zero makes -0.0 and 0.0 one median.
        medians = {bucket: median + 0 for bucket, median in zip(filled.tolist(), found, strict=True)}
        return MedianBucketEncoder(self.type, self.cuts, self.separate_zero, tuple(map(medians.get, range(len(stops)))))

    def state(self) -> object:
        return (self.cuts, "zero apart") if self.separate_zero else self.cuts


@dataclass(frozen=True)
class MedianBucketEncoder(BucketEncoder):
    medians: tuple[float | None, ...]
    """For each range between the cuts, the lower median of its fitted values, or None if it had none."""

    def typical(self, index: int) -> float | None:
        median = self.medians[index - self.separate_zero] if index >= self.separate_zero else None
        return super().typical(index) if median is None else median

    def state(self) -> object:
        return super().state(), self.medians


@dataclass(frozen=True)
class GroupedBucketEncoder(GroupedEncoder, IdEncoder):
    """Groups share ids: each stands for a bucket's number, from the lowest."""

    @cached_property
    def size(self) -> int:
        return max(member.size for member in cast(Sequence[BucketEncoder], self.members))

    def _encode(self, column: Column, members: Array, backend: Backend) -> Encoded:
        xp, numbers, encoders = backend.xp, column.as_numbers(backend), cast(Sequence[BucketEncoder], self.members)
        values = wide(numbers.values, backend)
        cuts = [encoder.cuts_for(values.dtype) for encoder in encoders]
        # Ranking cuts and values among all groups' cuts lets a group and a rank share one integer.
        # Then one search finds each value among the cuts of its own group.
        distinct = np.unique(np.concatenate(cuts))
        offsets = running_totals(np.array([len(own) for own in cuts]))  # [groups + 1]
        keys = np.concatenate([number << 32 | distinct.searchsorted(own, "right") for number, own in enumerate(cuts)])
        wanted = members << 32 | xp.searchsorted(backend.upload(distinct), values, "right")
        ranks = xp.searchsorted(backend.upload(keys), wanted, "right") - backend.upload(offsets)[members]
        return encoders[0].of_ranks(ranks, values, numbers.present, backend)

    def value(self, index: int) -> object:
        return index


@built_in
class Buckets(Groupable):
    """This encoding gives an id to each range of a number. A value that lies on a cut goes to the upper bucket."""

    kind: Literal["buckets"] = "buckets"
    bins: Annotated[Count, pydantic.Field(le=2**20)] | None = None
    """At most this many buckets are cut, at quantiles of the fitted values.

    The default is 32, unless `boundaries` are given. Few distinct values give fewer buckets.
    """
    boundaries: tuple[int | pydantic.FiniteFloat, ...] | None = None
    """The buckets are cut at these values, and not at quantiles."""
    separate_zero: bool = False
    """If true, zero gets the first bucket to itself, and is left out of the quantiles."""
    medians: bool = False
    """If true, each bucket's median is fitted too. `Fitted.to_rows` then turns the bucket's id into that value."""

    gives_ids: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_boundaries(self) -> Self:
        if self.bins is not None and self.boundaries is not None:
            raise option_error("boundaries", "give `bins` or `boundaries`, not both.")
        if any(low >= high for low, high in pairwise(self.boundaries or ())):
            raise option_error("boundaries", "each must be above the one before. Sort them, and remove repeats.")
        return self

    @property
    def learns(self) -> bool:
        return self.boundaries is None or self.medians

    def pinned(self, encoder: Encoder) -> Self:
        if not isinstance(encoder, BucketEncoder):
            return super().pinned(encoder)
        if math.inf in encoder.cuts or self.medians:
            raise UnpinnableError
        return self.model_copy(update={"boundaries": encoder.cuts, "bins": None})

    def grouped(self, groups: VocabularyEncoder, members: Sequence[Encoder]) -> GroupedEncoder:
        return GroupedBucketEncoder(members[0].type, groups, tuple(members))

    def at_boundaries(self, kind: pa.DataType) -> BucketEncoder:
        """Return the encoder that cuts a column of this type at the given `boundaries`."""
        return BucketEncoder(kind, tuple(at_precision(self.boundaries or (), kind)), self.separate_zero)

    def fit_encoder(self, column: Column, backend: Backend) -> BucketEncoder:
        if not self.learns:
            return self.at_boundaries(column.type)
        numbers = column.as_numbers(backend)
        values = wide(numbers.values, backend)
        values = values[values != 0 if self.separate_zero else numbers.present]
        ordered = backend.xp.sort(values) if len(values) else values
        if self.boundaries is None:
            cuts = _quantile_cuts(ordered, self.bins or DEFAULT_BINS, backend)
            encoder = BucketEncoder(column.type, tuple(cuts), self.separate_zero)
        else:
            encoder = self.at_boundaries(column.type)
        if not self.medians:
            return encoder
        return encoder.with_medians(
            len(ordered),
            ordered.dtype,
            count_below=lambda cuts: backend.download(backend.xp.searchsorted(ordered, backend.upload(cuts))),
            value_at=lambda ranks: backend.download(ordered[backend.upload(ranks)]),
        )

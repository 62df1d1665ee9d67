"""`zscore`: numbers less their mean, over their deviation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal, Self, cast

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoded, Encoder
from eventbatch.encode.encodings.groups import Groupable, GroupedEncoder
from eventbatch.encode.encodings.logarithm import log1p
from eventbatch.encode.encodings.moments import exact_sums, rounded_sqrt
from eventbatch.encode.encodings.registry import built_in
from eventbatch.encode.encodings.vocabulary import VocabularyEncoder

_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_Positive = Annotated[pydantic.FiniteFloat, pydantic.Field(gt=0)]


def _signed_log(values: Array, backend: Backend) -> Array:
    logs = log1p(backend.xp.absolute(values), backend)
    return backend.xp.where(values < 0, -logs, logs)


@dataclass(frozen=True)
class ZScoreEncoder(Encoder):
    mean: float
    scale: float
    log: bool
    clip: float

    @property
    def limit(self) -> float:
        """The largest score, which is always a finite float32."""
        return min(self.clip, _LARGEST)

    def encode(self, column: Column, backend: Backend) -> Encoded:
        return self.score(column, self.mean, self.scale, backend)

    def score(self, column: Column, mean: Array | float, scale: Array | float, backend: Backend) -> Encoded:
        xp, numbers, limit = backend.xp, column.as_numbers(backend), self.limit
        values = backend.widen(numbers.values)
        present = numbers.present & xp.isfinite(values)
        if self.log:
            values = _signed_log(xp.where(present, values, 0.0), backend)
        with np.errstate(over="ignore"):
            scores = (values - mean) / scale
        # A GPU flushes a subnormal float32 to zero. Doing so here keeps the backends' bits equal.
        scores = xp.where(present & ((scores >= _SMALLEST) | (scores <= -_SMALLEST)), scores, 0.0)
        return Encoded(xp.minimum(xp.maximum(scores, -limit), limit).astype(np.float32), present)

    def state(self) -> object:
        return self.mean, self.scale, self.log, self.clip


@dataclass(frozen=True)
class GroupedZScoreEncoder(GroupedEncoder):
    def _encode(self, column: Column, members: Array, backend: Backend) -> Encoded:
        encoders = cast(Sequence[ZScoreEncoder], self.members)
        means, scales = map(backend.upload, np.array([(each.mean, each.scale) for each in encoders]).T)
        return encoders[0].score(column, means[members], scales[members], backend)


@built_in
class ZScore(Groupable):
    """This encoding subtracts a mean and divides by a scale, and gives float32. Infinities count as missing."""

    kind: Literal["zscore"] = "zscore"
    mean: pydantic.FiniteFloat | None = None
    """This is subtracted from each value. By default it is the mean of the fitted values."""
    scale: _Positive | None = None
    """The difference is divided by this.

    By default it is the fitted values' population deviation, or 1 if that is 0.
    """
    log: bool = False
    """If true, each value x first becomes sign(x)·ln(1 + |x|)."""
    clip: _Positive | None = None
    """The result is limited to the range from `-clip` to `clip`."""

    @property
    def learns(self) -> bool:
        return self.mean is None or self.scale is None

    def fit_encoder(self, column: Column, backend: Backend) -> ZScoreEncoder:
        if not self.learns:
            return self.of_sums(column.type, 0, Fraction(), Fraction())
        return self.of_sums(column.type, *self.sums(column, backend))

    def of_sums(self, kind: pa.DataType, count: int, total: Fraction, squares: Fraction) -> ZScoreEncoder:
        mean = total / max(count, 1)
        scale = self.scale or rounded_sqrt(squares / max(count, 1) - mean**2) or 1.0
        centre = float(mean) if self.mean is None else self.mean
        return ZScoreEncoder(kind, centre, scale, self.log, self.clip or math.inf)

    def pinned(self, encoder: Encoder) -> Self:
        if not isinstance(encoder, ZScoreEncoder):
            return super().pinned(encoder)
        return self.model_copy(update={"mean": encoder.mean, "scale": encoder.scale})

    def sums(self, column: Column, backend: Backend) -> tuple[int, Fraction, Fraction]:
        """Return the number of values, their sum and the sum of their squares."""
        numbers = column.as_numbers(backend)
        values = numbers.values[numbers.present & backend.xp.isfinite(numbers.values)]
        total, squares = exact_sums(_signed_log(backend.widen(values), backend) if self.log else values, backend)
        return len(values), total, squares

    def grouped(self, groups: VocabularyEncoder, members: Sequence[Encoder]) -> GroupedEncoder:
        return GroupedZScoreEncoder(members[0].type, groups, tuple(members))

"""`zscore`: numbers less their mean, over their deviation."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoder, Encoding
from eventbatch.encodings.moments import exact_sums, rounded_sqrt

_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class ZScoreEncoder(Encoder):
    mean: float
    scale: float

    def encode(self, column: Column, backend: Backend) -> tuple[Array, Array]:
        xp, numbers = backend.xp, column.as_numbers(backend)
        values = backend.widen(numbers.values)
        present = numbers.present & xp.isfinite(values)
        with np.errstate(over="ignore"):
            scores = (values - self.mean) / self.scale
        # A GPU flushes a subnormal float32 to zero. Doing so here keeps the backends' bits equal.
        scores = xp.where(present & ((scores >= _SMALLEST) | (scores <= -_SMALLEST)), scores, 0.0)
        return xp.minimum(xp.maximum(scores, -_LARGEST), _LARGEST).astype(np.float32), present

    def state(self) -> object:
        return self.mean, self.scale


class ZScore(Encoding):
    """Gives float32, by the population deviation (or 1, if that is 0). Infinities count as missing."""

    kind: Literal["zscore"] = "zscore"

    def fit(self, column: Column, backend: Backend) -> ZScoreEncoder:
        numbers = column.as_numbers(backend)
        values = numbers.values[numbers.present & backend.xp.isfinite(numbers.values)]
        total, squares = exact_sums(values, backend)
        count = max(len(values), 1)
        mean = total / count
        return ZScoreEncoder(column.type, float(mean), rounded_sqrt(squares / count - mean**2) or 1.0)

"""`threshold`: two classes, below and above a number."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoder, Encoding
from eventbatch.encode.encodings.buckets import BucketEncoder, at_precision
from eventbatch.encode.encodings.registry import built_in
from eventbatch.errors import EventbatchError
from eventbatch.options import option_error
from eventbatch.read.values import wide


@dataclass(frozen=True)
class ThresholdEncoder(BucketEncoder):
    at: float
    classes: tuple[str, str]

    def value(self, index: int) -> object:
        return self.classes[index]

    def state(self) -> object:
        return self.cuts, self.classes


@built_in
class Threshold(Encoding):
    """This encoding turns a number into one of two classes."""

    kind: Literal["threshold"] = "threshold"
    at: int | pydantic.FiniteFloat | Literal["median"] = "median"
    """A value above this one is in the second class. With `median`, the threshold is fitted."""
    inclusive: bool = False
    """If true, a value that equals the threshold is in the second class too."""
    classes: tuple[str, str] = ("below", "above")
    """These are the names of the lower and the upper class, which `decode` shows."""

    gives_ids: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_classes(self) -> Self:
        if self.classes[0] == self.classes[1]:
            raise option_error("classes", "the two names are the same. Change one.")
        return self

    @property
    def learns(self) -> bool:
        return self.at == "median"

    def pinned(self, encoder: Encoder) -> Self:
        assert isinstance(encoder, ThresholdEncoder)
        if not self.learns:
            return self
        # The median may be no number of the column's type. The lowest value of the second class is one.
        lowest = encoder.cuts[0]
        if pa.types.is_floating(encoder.type):
            nearest = pa.array([lowest]).cast(encoder.type).to_numpy()
            lowest = (nearest if nearest.item() >= lowest else np.nextafter(nearest, np.inf)).item()
        return self.model_copy(update={"at": lowest, "inclusive": True})

    def fit_encoder(self, column: Column, backend: Backend) -> ThresholdEncoder:
        at = _median(column, backend) if self.at == "median" else at_precision([self.at], column.type)[0]
        cut: float
        if pa.types.is_floating(column.type):
            cut = float(at) if self.inclusive else math.nextafter(at, math.inf)
        else:
            cut = math.ceil(at) if self.inclusive else math.floor(at) + 1
        return ThresholdEncoder(column.type, (cut,), False, float(at), self.classes)


def _median(column: Column, backend: Backend) -> Fraction:
    numbers = column.as_numbers(backend)
    values = backend.xp.sort(wide(numbers.values, backend)[numbers.present & backend.xp.isfinite(numbers.values)])
    if not len(values):
        raise EventbatchError("the fit split has no value to take the median of. Give `at` a number.")
    middle = backend.download(values[(len(values) - 1) // 2 : len(values) // 2 + 1]).tolist()
    return sum(map(Fraction, middle), Fraction()) / len(middle)

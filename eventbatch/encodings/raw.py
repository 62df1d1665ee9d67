"""`raw`: numbers as they are."""

from typing import Literal

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoder, Encoding


class RawEncoder(Encoder):
    def encode(self, column: Column, backend: Backend) -> tuple[Array, Array]:
        numbers = column.as_numbers(backend)
        return numbers.values, numbers.present

    def state(self) -> object:
        return None


class Raw(Encoding):
    """Keeps the column's dtype. A missing value is zero, and not `present`."""

    kind: Literal["raw"] = "raw"

    def fit(self, column: Column, backend: Backend) -> RawEncoder:
        return RawEncoder(column.type)

"""`raw`: numbers as they are."""

from typing import Annotated, Literal

import pydantic

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding
from eventbatch.encode.encodings.registry import built_in
from eventbatch.options import Count


class RawEncoder(Encoder):
    def encode(self, column: Column, backend: Backend) -> Encoded:
        numbers = column.as_numbers(backend)
        return Encoded(numbers.values, numbers.present)

    def state(self) -> object:
        return None


@built_in
class Raw(Encoding):
    """This encoding keeps numbers as they are, in the column's dtype. A missing value is zero, and not `present`."""

    kind: Literal["raw"] = "raw"
    size: Annotated[Count, pydantic.Field(le=2**16)] | None = None
    """Every value is a list of this length, such as an embedding. Give it where the column's type does not say so."""

    @property
    def learns(self) -> bool:
        return False

    def bytes_of_a_value(self, *, is_vector: bool) -> tuple[int, int]:
        # A vector is moved as a whole, with no index for each of its numbers.
        return (12, 6) if is_vector else super().bytes_of_a_value(is_vector=False)

    def fit_encoder(self, column: Column, backend: Backend) -> RawEncoder:
        return RawEncoder(column.type)

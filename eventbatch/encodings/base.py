"""An `Encoding` is what the spec asks for. Fitting it gives an `Encoder`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.options import Options
from eventbatch.read import types
from eventbatch.special_ids import FIRST_ID, MISSING


@dataclass(frozen=True)
class Encoder(ABC):
    type: pa.DataType
    """The column's type at fitting."""

    def convert(self, column: Column, backend: Backend) -> Column:
        """Return the column as `encode` takes it: exactly converted to the fitted type, or else refused."""
        return types.convert(column, self.type, backend, parse=True)

    @abstractmethod
    def encode(self, column: Column, backend: Backend) -> tuple[Array, Array]:
        """Return each row's value, and whether it is present."""

    @abstractmethod
    def state(self) -> object:
        """Return what was fitted, as JSON-like data."""


class IdEncoder(Encoder):
    """Gives each value one of `size` ids, or the id for unknown or missing."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def ids(self, column: Column, first: int, backend: Backend) -> Array:
        """Return int32 ids, with this encoder's own starting at `first`."""

    @abstractmethod
    def value(self, index: int) -> object:
        """Return what the id `first + index` stands for."""

    def encode(self, column: Column, backend: Backend) -> tuple[Array, Array]:
        ids = self.ids(column, FIRST_ID, backend)
        return ids, ids != MISSING


class Encoding(Options):
    kind: str
    column: str | None = None
    """The column to read, if it is not named as the field is."""

    gives_ids: ClassVar[bool] = False
    needs_numbers: ClassVar[bool] = True

    @abstractmethod
    def fit(self, column: Column, backend: Backend) -> Encoder:
        """Fit on the rows that the fit split can see."""

    def settings(self) -> dict[str, object]:
        """Return the options that decide what is fitted."""
        return self.model_dump(exclude={"column"})

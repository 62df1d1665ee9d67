"""An `Encoding` is what the spec asks for. Fitting it gives an `Encoder`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.device_ragged import offsets_of, spread
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import MISSING
from eventbatch.encode.encodings.aggregates import NEED_A_COLUMN, Aggregate, Filler, OfThePast
from eventbatch.encode.encodings.time_fields import AnyTime
from eventbatch.join.where import Where
from eventbatch.options import Options, option_error
from eventbatch.read import types
from eventbatch.read.durations import Duration

_OF_THE_USE = frozenset(
    {"column", "time", "by", "aggregate", "window", "gap", "where", "unit", "if_empty", "first_in_group"}
)


@dataclass(frozen=True)
class Encoded:
    """An encoded column. Each row has one value, or with `offsets` the values `offsets[i]` up to `offsets[i + 1]`."""

    values: Array  # [values]
    present: Array  # [values]
    offsets: Array | None = None  # [rows + 1]
    filled: Array | None = None  # [rows]
    """With `offsets`: whether each row has a list, even an empty one."""


@dataclass(frozen=True)
class Encoder(ABC):
    """A fitted encoding. It holds only host data, so that it can be saved and used on either backend."""

    type: pa.DataType
    """The column's type at fitting."""

    def convert(self, column: Column, backend: Backend) -> Column:
        """Return the column as `encode` takes it: in the fitted type. Raise if a value would change."""
        return types.convert(column, self.type, backend, parse=True)

    @abstractmethod
    def encode(self, column: Column, backend: Backend) -> Encoded: ...

    @abstractmethod
    def state(self) -> object:
        """Return what was fitted, as JSON-like data."""


class IdEncoder(Encoder):
    """Gives each value one of `size` ids from `FIRST_ID` on, or the id for unknown or missing."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def value(self, index: int) -> object:
        """Return what the id `FIRST_ID + index` stands for."""

    def example(self, index: int) -> object:
        """Return a value that gets that id, as a spec would write it."""
        raise UnpinnableError


class UnpinnableError(Exception):
    """An encoding's own keys cannot hold what was fitted."""


def encoded_ids(ids: Array) -> Encoded:
    return Encoded(ids, ids != MISSING)


def with_missing_ids(encoded: Encoded, backend: Backend) -> tuple[Array, Array]:
    """Give the missing id to each row that has no list of ids. Return all ids, and their new offsets."""
    assert encoded.offsets is not None
    assert encoded.filled is not None
    sizes = encoded.offsets[1:] - encoded.offsets[:-1]
    offsets = offsets_of(sizes + (~encoded.filled).astype(np.int64), backend)
    ids = backend.xp.full(int(offsets[-1]), MISSING, np.int32)
    destinations, _ = spread(offsets[:-1], sizes, backend)
    ids[destinations] = encoded.values
    return ids, offsets


class Encoding(Options):
    """The options of one field in a spec. Each kind of encoding is a subclass, in a file of its own."""

    kind: str
    """This names the encoding."""
    column: str | None = None
    """The field reads this column. By default it reads the column of its own name."""
    time: AnyTime | None = None
    """The field encodes this in place of a column: an event's `age`, its `gap`, or a part of the calendar such as
    `weekday`.
    """
    aggregate: OfThePast | None = None
    """The field is this summary of the entity's events before the cut-off.

    Such a field stands under an input's `entity`.
    """
    window: Duration | None = None
    """The aggregate takes the events of this much time before the cut-off. By default it takes the whole history."""
    gap: Duration | None = None
    """The aggregate's window is moved back, so that it ends this long before the cut-off."""
    where: Where | None = None
    """The aggregate takes only the rows that meet these conditions."""
    unit: Duration | None = None
    """The aggregate `time_since_last` counts in this unit. The default is a second, or a tick."""
    if_empty: Filler | None = None
    """The aggregate has this value where its window gives none."""
    first_in_group: bool | None = None
    """If true, an event of several rows gets the value of its first row, and not a list of all."""

    gives_ids: ClassVar[bool] = False
    gives_pieces: ClassVar[bool] = False
    """Whether one value gives any number of ids."""
    needs_numbers: ClassVar[bool] = True

    @classmethod
    def keys_of_the_use(cls) -> set[str]:
        """Return the keys that say what a field reads. All others say how it is encoded."""
        return set(_OF_THE_USE)

    @pydantic.model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.time and self.column is not None:
            raise option_error("column", "give `column` or `time`, not both.")
        if self.time and self.aggregate:
            raise option_error("aggregate", "give `aggregate` or `time`, not both.")
        for key in ("window", "gap", "where", "unit", "if_empty"):
            if key in self.keys_of_the_use() and getattr(self, key) is not None and not self.aggregate:
                raise option_error(key, "applies only with an `aggregate`. Add one, or remove this key.")
        aggregate = self.aggregate_of("", "")
        if aggregate:
            aggregate.check()
        return self

    def aggregate_of(self, table: str, name: str) -> Aggregate | None:
        """Return what the field `name` of a table asks for, if it is an aggregate."""
        if self.aggregate is None:
            return None
        column = self.column or (name if self.aggregate in NEED_A_COLUMN else None)
        gap = self.gap if "gap" in self.keys_of_the_use() else None
        where = self.where if "where" in self.keys_of_the_use() else None
        return Aggregate(self.aggregate, table, column, self.window, self.unit, self.if_empty, gap=gap, where=where)

    @abstractmethod
    def fit_encoder(self, column: Column, backend: Backend) -> Encoder:
        """Fit on the rows that the fit split can see."""

    @property
    def learns(self) -> bool:
        """Whether fitting looks at the values, and not only at their type."""
        return True

    def bytes_of_a_value(self, *, is_vector: bool) -> tuple[int, int]:
        """Return the memory that one item of a list takes in `prepare`: held to the end, and while it is worked on."""
        return (10, 24) if self.gives_ids else (14, 32)

    def pinned(self, encoder: Encoder) -> Self:
        """Return options that give what `encoder` does, with nothing left to fit."""
        if self.learns:
            raise UnpinnableError
        return self

    def settings(self) -> dict[str, object]:
        """Return the options that decide what is fitted."""
        return self.model_dump(exclude=self.keys_of_the_use()) | {"by": getattr(self, "by", None) is not None}

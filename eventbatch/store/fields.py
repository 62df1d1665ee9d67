"""A field: one or more columns that share an encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from eventbatch.backend.columns import Codes, Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoder, Encoding
from eventbatch.errors import EventbatchError, at
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT


@dataclass(frozen=True)
class Origin:
    table: str | None
    column: str
    place: str


@dataclass(frozen=True)
class Field:
    name: str
    encoding: Encoding
    origins: tuple[Origin, ...]

    @classmethod
    def of(cls, place: str, name: str, encoding: Encoding, table: str | None) -> "Field":
        return cls(name, encoding, (Origin(table, encoding.column or name, place),))

    @property
    def place(self) -> str:
        return self.origins[0].place

    @property
    def table(self) -> str | None:
        """The field's table, if it has just one."""
        return self.origins[0].table if len(self.origins) == 1 else None

    def typed(
        self, tables: Mapping[str | None, Mapping[str, Column]], fitted: pa.DataType | None, backend: Backend
    ) -> dict[str | None, Column]:
        """Return the field's column of each table, all of one type: the `fitted` one, if that is given."""
        columns = [tables[origin.table][origin.column] for origin in self.origins]
        own_types = [self._own_type(origin, column) for origin, column in zip(self.origins, columns, strict=True)]
        if TEXT in own_types:
            own_types = [TEXT if types.is_untyped(c) else own for c, own in zip(columns, own_types, strict=True)]
        with at(self.place):
            kind = fitted or types.common_type(own_types)
        if pa.types.is_null(kind):
            kind = pa.float64() if self.encoding.needs_numbers else TEXT
        typed = {}
        for origin, column in zip(self.origins, columns, strict=True):
            try:
                typed[origin.table] = types.convert(column, kind, backend, parse=self.encoding.needs_numbers)
            except EventbatchError as error:
                remedy = "Correct the value, or use `vocabulary` for text."
                if fitted:
                    remedy = "That is the fitted type: correct the value, or declare a wider type and fit again."
                raise EventbatchError(f"{origin.place}: column {origin.column!r}: {error} {remedy}") from error
        return typed

    def _own_type(self, origin: Origin, column: Column) -> pa.DataType:
        if isinstance(column, Codes) and column.untyped:
            return types.infer(column.dictionary, category=not self.encoding.needs_numbers)
        if self.encoding.needs_numbers and column.type in (TEXT, BYTES):
            raise EventbatchError(
                f"{origin.place}: `{self.encoding.kind}` needs numbers, but column {origin.column!r} holds "
                f"{types.type_name(column.type)}. Use `vocabulary`, or declare a number type under the table's `types`."
            )
        return column.type

    def fit(
        self, columns: Mapping[str | None, Column], visible: Mapping[str | None, Array], backend: Backend
    ) -> Encoder:
        seen = [column.select(visible[table]) for table, column in columns.items()]
        return self.encoding.fit(types.concatenate(seen, backend), backend)


@dataclass(frozen=True)
class FittedField:
    """A field, ready to be encoded."""

    field: Field
    encoder: Encoder
    columns: dict[str | None, Column]

    def missing(self, count: int, backend: Backend) -> Column:
        return Codes.missing(count, self.encoder.type, backend)

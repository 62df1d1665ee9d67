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

Tables = Mapping[str | None, Mapping[str, Column]]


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

    def typed(self, tables: Tables, fitted: Encoder | None, backend: Backend) -> dict[str | None, Column]:
        """Return the field's column of each table: ready for the `fitted` encoder, or else ready to be fitted on."""
        columns = {origin: tables[origin.table][origin.column] for origin in self.origins}
        for origin, column in columns.items():
            is_text = column.type in (TEXT, BYTES) and not types.is_untyped(column)
            if is_text and self.encoding.needs_numbers and (fitted is None or column.has_values(backend)):
                raise EventbatchError(
                    f"{origin.place}: `{self.encoding.kind}` needs numbers, but column {origin.column!r} holds "
                    f"{types.type_name(column.type)}. Use `vocabulary`, or declare a number type under `types`."
                )
        if fitted:
            convert, remedy = fitted.convert, f"The state was fitted on {types.type_name(fitted.type)}; give it that."
        elif not self.encoding.needs_numbers and all(map(types.is_untyped, columns.values())):
            return {origin.table: column for origin, column in columns.items()}
        else:
            with at(self.place):
                kind = self._common_type(list(columns.values()))
            remedy = "Correct the value, or use `vocabulary` for text."

            def convert(column: Column, backend: Backend) -> Column:
                return types.convert(column, kind, backend, parse=self.encoding.needs_numbers)

        typed = {}
        for origin, column in columns.items():
            try:
                typed[origin.table] = convert(column, backend)
            except EventbatchError as error:
                raise EventbatchError(f"{origin.place}: column {origin.column!r}: {error} {remedy}") from error
        return typed

    def _common_type(self, columns: list[Column]) -> pa.DataType:
        category = not self.encoding.needs_numbers
        typed = [column.type for column in columns if not types.is_untyped(column)]
        inferred = [types.infer(c.dictionary, category=category) for c in columns if isinstance(c, Codes) and c.untyped]
        kind = types.common_type(typed if TEXT in typed else typed + inferred)
        return kind if not pa.types.is_null(kind) else TEXT if category else pa.float64()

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

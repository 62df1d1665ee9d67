"""Apply what the spec declares about a column: its null spellings, its decimal mark and its type."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists, Numbers
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, is_list, standard
from eventbatch.read.names import folded
from eventbatch.read.number_text import with_mark
from eventbatch.read.options import FileOptions


@dataclass(frozen=True)
class Declared:
    type: pa.DataType | None
    nulls: tuple[str, ...]
    decimal_mark: str | None

    @classmethod
    def of(cls, name: str, options: FileOptions) -> Self:
        """The spec may spell a column's name in another way under `types` than where it uses it."""
        kinds = {folded(own): kind for own, kind in options.types.items()}
        kind, nulls = options.types.get(name) or kinds.get(folded(name)), options.null_spellings
        if isinstance(nulls, dict):
            nulls = nulls.get(name) or {folded(own): values for own, values in nulls.items()}.get(folded(name), ())
        return cls(kind and types.DECLARABLE[kind], nulls, None if kind == "text" else options.decimal_mark)

    def _null_numbers(self, kind: pa.DataType) -> pa.Array:
        numbers = [pa.nulls(0, kind)]
        for spelling in self.nulls if pa.types.is_integer(kind) or pa.types.is_floating(kind) else ():
            with suppress(EventbatchError):
                numbers.append(types.convert_values(pa.array([spelling], TEXT), kind, parse=True))
        return pa.concat_arrays(numbers).drop_null()

    def _respelled(self, values: pa.Array, untyped: bool) -> pa.Array:
        if self.nulls:
            nulls = pa.array(self.nulls, TEXT) if values.type == TEXT else self._null_numbers(values.type)
            values = pc.if_else(pc.is_in(values, nulls), None, values) if len(nulls) else values
        if self.decimal_mark and values.type == TEXT and (untyped or self.type):
            values = with_mark(values, self.decimal_mark)
        return values

    def on_device(self, column: Column | Lists, backend: Backend, *, is_written: bool) -> Column | Lists:
        """`is_written` marks untyped text that a file spelled. A decimal's digits are untyped too, but are ours."""
        if isinstance(column, Lists):
            return replace(column, items=self._on_values(column.items, backend, is_written))
        return self._on_values(column, backend, is_written)

    def _on_values(self, column: Column, backend: Backend, is_written: bool) -> Column:
        if isinstance(column, Codes):
            own = replace(self, decimal_mark=None) if column.untyped and not is_written else self
            column = replace(column, dictionary=own._respelled(column.dictionary, column.untyped))
        else:
            for null in np.asarray(self._null_numbers(column.type)) if self.nulls else ():
                present = column.present & (column.values != null)
                column = Numbers(backend.xp.where(present, column.values, null.dtype.type(0)), present, column.type)
        return column if self.type is None else types.convert(column, self.type, backend, parse=column.type == TEXT)

    def on_host(self, values: pa.ChunkedArray, *, untyped: bool) -> pa.ChunkedArray:
        """Untyped text is typed as a category is."""
        is_text = values.type in (pa.string(), TEXT)
        is_nullable = self.nulls and (is_text or pa.types.is_integer(values.type) or pa.types.is_floating(values.type))
        if is_list(values.type) or not (self.type or untyped or is_nullable):
            return values
        own = self if is_text else replace(self, decimal_mark=None)
        flat = own._respelled(standard(values).combine_chunks(), untyped)
        kind = self.type or (types.infer(flat, category=True) if untyped else flat.type)
        return pa.chunked_array([types.convert_values(flat, kind, parse=True)])

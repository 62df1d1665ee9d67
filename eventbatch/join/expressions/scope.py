"""Where a part of an expression is computed: on which backend, and for which rows its errors count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array, ArrayModule
from eventbatch.backend.protocol import Backend
from eventbatch.join.expressions.values import Type, Value, both, dtype_of, flagged
from eventbatch.read.arrow import TEXT


@dataclass(frozen=True)
class Fault:
    """Rows that have no result, as after an overflow. They are an error unless a filter drops them."""

    flags: Array
    """[rows], or [1] if all rows are at fault."""
    describe: Callable[[int], str]
    """Words the error for one of those rows."""


@dataclass(frozen=True)
class Scope:
    backend: Backend
    faults: list[Fault] = field(default_factory=list)
    active: Array | None = None
    """The rows that take this branch of the expression. All rows are computed, but only these can be at fault."""
    place: str = ""

    @property
    def xp(self) -> ArrayModule:
        return self.backend.xp

    def only(self, flags: Array | None) -> "Scope":
        return replace(self, active=both(self.active, flags))

    def constant(self, kind: Type, number: bool | int | float) -> Value:
        return Value(kind, self.xp.full(1, number, dtype_of(kind)), literal=number)

    def missing(self, kind: Type = Type.NULL) -> Value:
        words = pa.nulls(1, TEXT) if kind is Type.TEXT else None
        return Value(kind, self.xp.zeros(1, dtype_of(kind)), self.xp.zeros(1, np.bool_), words=words)

    def is_present(self, value: Value) -> Array:
        return self.xp.full(1, True, np.bool_) if value.present is None else value.present

    def refuse(self, flags: Array, complaint: str, *operands: Value) -> Array | None:
        """Record the flagged rows as faults, where the `operands` are present. Return which rows have a result.

        `complaint` has a `{}` for the value of each operand.
        """
        present = both(*(operand.present for operand in operands))
        is_wrong = flagged(flags, present)
        if not self.backend.count_true(is_wrong):
            return present

        def describe(row: int) -> str:
            return f"{self.place}: {complaint.format(*(self._show(operand, row) for operand in operands))}"

        self.faults.append(Fault(flagged(is_wrong, self.active), describe))
        return flagged(~flags, present)

    def _show(self, value: Value, row: int) -> str:
        row = min(row, len(value.data) - 1)
        cell = self.backend.download(value.data[row : row + 1]).item()
        return f"{value.words[cell].as_py()!r:.60}" if value.type is Type.TEXT else str(cell)

    def distinct(self, values: Sequence[Value]) -> tuple[Array, list[pa.Array]]:
        """Number the distinct combinations of some values, so that the host can work on each once.

        Return each row's number, and for each value an array with what it is in each combination.
        """
        coded = [self._coded(value) for value in values]
        varying = [index for index, (_, dictionary) in enumerate(coded) if len(dictionary) != 1] or [0]
        codes, first_dictionary = coded[varying[0]]
        columns = {varying[0]: first_dictionary}
        for index in varying[1:]:
            own_codes, dictionary = coded[index]
            size = max(len(dictionary), 1)
            codes, pairs = self.backend.factorize(codes.astype(np.int64) * size + own_codes.astype(np.int64))
            columns = {earlier: column.take(pairs // size) for earlier, column in columns.items()}
            columns[index] = dictionary.take(pairs % size)

        count = len(columns[varying[0]])
        for index, (_, dictionary) in enumerate(coded):
            if index not in columns:
                columns[index] = pa.repeat(dictionary[0], count)
        return codes, [columns[index] for index in range(len(values))]

    def _coded(self, value: Value) -> tuple[Array, pa.Array]:
        if value.type is Type.TEXT:
            return value.data, value.words
        if value.type is Type.BOOLEAN:
            return value.data.astype(np.int32), pa.array([False, True])
        codes, distinct_bits = self.backend.factorize(value.data.view(np.int64))
        return codes, pa.array(distinct_bits.view(value.data.dtype))

    def look_up(self, table: Any, codes: Array) -> Array:
        """Give each row its element of an array on the host."""
        return self.backend.upload(np.asarray(table))[codes]


Lazy: TypeAlias = Callable[[Scope], Value]
"""An argument that is not computed yet, for the functions that decide which rows need it."""

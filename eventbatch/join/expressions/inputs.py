"""Give a column its SQL type, and make a value of it.

Text has the type that all of its values spell: dates and times anywhere, and in a CSV file numbers and booleans too.
The type decides what an expression means, as `7 // 2` shows. So all partitions agree on it, it is part of the fitted
state, and later data is converted to it exactly.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column, Lists, Numbers
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.expressions import integers, spelled
from eventbatch.join.expressions.casts import cast
from eventbatch.join.expressions.coercion import in_nanoseconds
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.to_text import to_text
from eventbatch.join.expressions.values import DAY, MOMENTS, NUMBERS, SECOND, Items, Type, Value, flagged
from eventbatch.join.precision import Precisions
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.reducer import Reducer

ARROW_TYPES = {
    (Type.NULL, 0): pa.null(),
    (Type.BOOLEAN, 0): pa.bool_(),
    (Type.INTEGER, 0): pa.int64(),
    (Type.FLOAT, 0): pa.float32(),
    (Type.DOUBLE, 0): pa.float64(),
    (Type.DATE, 0): pa.date32(),
    (Type.TIMESTAMP, 0): pa.timestamp("us"),
    (Type.TIMESTAMP, 9): pa.timestamp("ns"),
    (Type.TIMESTAMPTZ, 0): pa.timestamp("us", "UTC"),
    (Type.TIMESTAMPTZ, 9): pa.timestamp("ns", "UTC"),
    (Type.TIME, 0): pa.time64("us"),
    (Type.INTERVAL, 0): pa.duration("us"),
    (Type.TEXT, 0): TEXT,
}
"""How the fitted state records a column's type and `digits`. Within a family, a later type holds the earlier ones."""

_BY_NAME = {str(arrow_type): sql_type for sql_type, arrow_type in ARROW_TYPES.items()}
_FAMILIES = (NUMBERS, (Type.DATE, Type.TIMESTAMP), (Type.TIMESTAMPTZ,))


@dataclass(frozen=True)
class Typing:
    """Settles the types of the columns that a table's expressions read."""

    backend: Backend
    place: str
    fitted: Precisions
    """The types that were fitted, by place. Those that are not there yet are added."""
    reducer: Reducer

    def value_of(self, name: str, column: Column | Lists) -> Value:
        if isinstance(column, Lists):
            items = Items(column.offsets, self.value_of(name, column.items))
            return Value(Type.LIST, self.backend.xp.arange(len(column)), column.present, items=items)

        scope = Scope(self.backend)
        place = f"{self.place}.{name}"
        own = _as_stored(scope, name, column)
        is_fitted = place in self.fitted
        if is_fitted:
            kind, digits = _BY_NAME[str(self.fitted[place])]
        else:
            own = spelled.typed(scope, name, own) if own.type is Type.TEXT else own
            kind, digits = _widest(self.reducer.union(f"type of {place}", [str(ARROW_TYPES[own.type, own.digits])]))
            if kind is not Type.NULL:
                self.fitted[place] = ARROW_TYPES[kind, digits]
            if kind is not Type.NULL and self.reducer.largest(f"{place} is text", _is_untyped(own)):
                self.fitted[f"{place}.untyped"] = TEXT
        value = _converted(scope, name, own, kind, digits)

        # What was a CSV file's text in training still serves as text when a request brings numbers.
        if f"{place}.untyped" in self.fitted and own.type is not Type.NULL and not _is_untyped(own):
            written = replace(to_text(scope, own), is_untyped=True)
            value = written if kind is Type.TEXT else replace(value, written=written)
        return value


def _is_untyped(value: Value) -> bool:
    return (value.written or value).is_untyped


def _widest(names: Iterable[str]) -> tuple[Type, int]:
    """Return the type that holds the values of all partitions."""
    found = {_BY_NAME[name] for name in names} - {(Type.NULL, 0)} or {(Type.NULL, 0)}
    if len(found) > 1 and not any(all(kind in family for kind, _ in found) for family in _FAMILIES):
        return Type.TEXT, 0
    return max(found, key=list(ARROW_TYPES).index)


def _as_stored(scope: Scope, name: str, column: Column) -> Value:
    """Make a value with the type that the column itself has."""
    backend = scope.backend
    if pa.types.is_null(column.type):
        return scope.missing()
    if column.type == BYTES:
        raise EventbatchError(f"{name!r} holds bytes, which an expression cannot read. Declare it under `types`.")
    if isinstance(column, Codes) and column.type == TEXT:
        present = _unless_all(column.is_present(backend), backend)
        return Value(Type.TEXT, column.codes, present, words=column.dictionary, is_untyped=column.untyped)

    numbers = column.as_numbers(backend)
    present = _unless_all(numbers.present, backend)
    if pa.types.is_boolean(numbers.type):
        return Value(Type.BOOLEAN, numbers.values, present)
    if pa.types.is_floating(numbers.type):
        return Value(
            Type.DOUBLE if numbers.type == pa.float64() else Type.FLOAT, backend.widen(numbers.values), present
        )
    if pa.types.is_timestamp(numbers.type):
        return _timestamps(scope, name, numbers, present)
    integer = Value(Type.INTEGER, numbers.values.astype(np.int64, copy=False), present)
    if numbers.type == pa.uint64() and backend.count_true(integer.data < 0):
        raise EventbatchError(f"{name!r} holds integers from 2^63 on. Declare it as text or float under `types`.")
    return integer


def _unless_all(present: Array, backend: Backend) -> Array | None:
    return None if backend.count_true(present) == len(present) else present


def _timestamps(scope: Scope, name: str, numbers: Numbers, present: Array | None) -> Value:
    kind = Type.TIMESTAMP if numbers.type.tz is None else Type.TIMESTAMPTZ
    counts = Value(kind, numbers.values, present)
    if numbers.type.unit == "ns":
        micros = counts.data // 1000
        needs_nanoseconds = scope.backend.count_true(micros * 1000 != counts.data)
        return replace(counts, digits=9) if needs_nanoseconds else replace(counts, data=micros)
    if numbers.type.unit == "us":
        return counts

    factor = SECOND if numbers.type.unit == "s" else 1000
    if integers.magnitude(counts) * factor > integers.GREATEST:
        raise EventbatchError(f"{name!r} holds times too far from today for an expression. Correct them.")
    micros = counts.data * factor
    # Reading turns dates into seconds.
    is_date = numbers.type == pa.timestamp("s") and not scope.backend.count_true(micros % DAY != 0)
    return Value(Type.DATE if is_date else kind, micros, present)


def _converted(scope: Scope, name: str, own: Value, kind: Type, digits: int) -> Value:
    """Convert a column exactly. If that fails, it is an error only where an expression needs the type."""
    if (own.type, own.digits) == (kind, digits):
        return own
    text = own if own.type is Type.TEXT else own.written
    if text is not None:
        value = spelled.read_as(scope, text, kind, digits)
    elif own.type is Type.NULL:
        value = scope.missing(kind)
        return replace(value, digits=digits, written=None if kind is Type.TEXT else scope.missing(Type.TEXT))
    elif kind is Type.TEXT and own.type is Type.INTEGER:
        value = to_text(scope, own)
    else:
        value = _exactly(scope, own, kind, digits)
    if value is not None:
        return value
    remark = (
        f"{name!r} was fitted as {kind.value}, and these values do not convert to that exactly. "
        "Correct them, or declare the column under `types` and fit again."
    )
    return Value(Type.UNREADABLE, own.data, own.present, written=text, remark=remark)


def _exactly(scope: Scope, own: Value, kind: Type, digits: int) -> Value | None:
    families = ((Type.BOOLEAN, *NUMBERS), MOMENTS)
    is_related = any(own.type in family and kind in family for family in families)
    if not is_related or own.digits > digits or (own.type is Type.TIMESTAMPTZ) != (kind is Type.TIMESTAMPTZ):
        return None
    with np.errstate(all="ignore"):
        value = cast(scope, own, kind)
        changes = flagged(cast(scope, value, own.type).data != own.data, own.present)
    value = in_nanoseconds(scope, value) if digits else value
    return None if scope.faults or scope.backend.count_true(changes) else value

"""Bring values that meet, in a comparison or as the branches of a `CASE`, to one type."""

from collections.abc import Sequence
from dataclasses import replace

from eventbatch.errors import EventbatchError
from eventbatch.join.expressions import from_text, integers
from eventbatch.join.expressions.casts import cast
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.to_text import to_text
from eventbatch.join.expressions.values import DAY, MOMENTS, NUMBERS, TEMPORAL, Type, Value, wrong_types

_CANNOT_MIX = "cannot mix {}. CAST one of them."


def unified(scope: Scope, values: Sequence[Value], *, to_order: bool = False) -> list[Value]:
    """Cast the values to their common type. `to_order` says that they are to be ordered, and not only told apart."""
    kind = _common_type(values, to_order)
    converted = [cast(scope, value, kind) for value in values]
    digits = max(value.digits for value in converted)
    if kind is Type.DECIMAL:
        return [replace(value, digits=digits) for value in converted]
    if kind in MOMENTS and digits:
        return [in_nanoseconds(scope, value) for value in converted]
    return converted


def comparable(scope: Scope, values: Sequence[Value], *, to_order: bool = False) -> list[Value]:
    """As `unified`, but a month may meet shorter intervals, and then counts as 30 days."""
    if any(value.type is Type.INTERVAL for value in values):
        values = [_in_days(scope, value) for value in values]
    return unified(scope, values, to_order=to_order)


def _in_days(scope: Scope, value: Value) -> Value:
    return integers.scaled(scope, value, 30 * DAY, Type.INTERVAL) if value.type is Type.MONTHS else value


def in_nanoseconds(scope: Scope, value: Value) -> Value:
    return value if value.digits else replace(integers.scaled(scope, value, 1000, value.type), digits=9)


def _common_type(values: Sequence[Value], to_order: bool) -> Type:
    typed = [value for value in values if value.type is not Type.NULL and not value.is_quoted]
    quoted = [value for value in values if value.is_quoted]
    kinds = {value.type for value in typed}
    for value in typed:
        if to_order and value.has_unread_dates:
            raise wrong_types("the order of this {} is not that of time.", value)
    if kinds <= {Type.TEXT}:
        return Type.TEXT if kinds or quoted else Type.NULL
    if _meet_as_text(typed, quoted, to_order):
        return Type.TEXT
    if kinds <= {Type.BOOLEAN, *NUMBERS}:
        return max(kinds, key=(Type.BOOLEAN, *NUMBERS).index)
    if kinds <= set(MOMENTS):
        check_zones(typed)
        return max(kinds, key=MOMENTS.index)
    if len(kinds) == 1 and kinds <= set(TEMPORAL):
        return typed[0].type
    one_of_each = {value.type: value for value in typed}.values()
    raise wrong_types(_CANNOT_MIX if len(kinds) > 1 else "cannot compare or choose among values of {}.", *one_of_each)


def _meet_as_text(typed: Sequence[Value], quoted: Sequence[Value], to_order: bool) -> bool:
    """Say whether columns that were read from text are to be taken as they were written, as codes such as `007` are."""
    read = [value for value in typed if value.type is not Type.TEXT]
    if not all(value.written for value in read):
        return False
    if len(read) < len(typed):
        return not to_order or all(value.type in TEMPORAL and _is_from_typed_text(value) for value in read)
    if not quoted:
        return False
    if read[0].type in TEMPORAL:
        are_times = all(from_text.parse(value.words, read[0].type).is_valid.all() for value in quoted)
        return not are_times and (not to_order or all(map(_is_from_typed_text, read)))
    return not to_order


def _is_from_typed_text(value: Value) -> bool:
    return value.written is not None and not value.written.is_untyped


def check_zones(moments: Sequence[Value]) -> None:
    """Raise an error if times with a zone meet a column of times with none, which could be in any zone."""
    kinds = {value.type for value in moments if value.type is Type.TIMESTAMPTZ or value.literal is None}
    if kinds >= {Type.TIMESTAMP, Type.TIMESTAMPTZ}:
        raise EventbatchError(
            "mixes times with and without a zone. If those without are UTC, CAST them to TIMESTAMPTZ."
        )


def as_condition(scope: Scope, value: Value) -> Value:
    """A number is true unless it is 0."""
    if value.type not in (Type.NULL, Type.BOOLEAN, *NUMBERS) and not value.is_quoted:
        raise wrong_types("needs true or false, and got {}.", value)
    return cast(scope, value, Type.BOOLEAN)


def as_text(scope: Scope, value: Value) -> Value:
    if value.type not in (Type.NULL, Type.TEXT) and value.written is None:
        raise wrong_types("needs text, and got {}. CAST it to VARCHAR.", value)
    return to_text(scope, value)


def as_integer(scope: Scope, value: Value) -> Value:
    if value.type not in (Type.NULL, Type.INTEGER):
        raise wrong_types("needs a whole number, and got {}. CAST it to BIGINT.", value)
    return cast(scope, value, Type.INTEGER)


def check_numbers(*values: Value) -> None:
    if any(value.type not in NUMBERS for value in values):
        raise wrong_types("needs numbers, and got {}.", *values)

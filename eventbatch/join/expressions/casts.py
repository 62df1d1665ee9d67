"""Convert a value to another type."""

from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.errors import EventbatchError, choices
from eventbatch.join.expressions import from_text, integers
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.to_text import to_text
from eventbatch.join.expressions.values import (
    DAY,
    FRACTIONS,
    MOMENTS,
    NUMBERS,
    Type,
    Value,
    flagged,
    spare_array,
    wrong_types,
)

_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32}
_NAMED = (Type.BOOLEAN, Type.INTEGER, Type.FLOAT, Type.DOUBLE, Type.TEXT, *MOMENTS, Type.TIME, Type.INTERVAL)
_TYPES = {kind.value: kind for kind in _NAMED} | dict.fromkeys(_INTEGER_BITS, Type.INTEGER)

_JUST_UNDER_HALF = 0.49999999999999994
"""Adding a half itself would round this very number up to 1."""


def type_named(name: str) -> Type:
    if name not in _TYPES:
        raise EventbatchError(f"cannot cast to {name} {choices(name, _TYPES)}")
    return _TYPES[name]


def cast_as_named(scope: Scope, value: Value, type_name: Value) -> Value:
    """`CAST`. An integer type that is narrower than 64 bits only checks the range."""
    name = str(type_name.literal)
    kind = type_named(name)
    if kind is Type.INTERVAL and value.is_quoted and from_text.parse(value.words, Type.MONTHS).is_valid.all():
        kind = Type.MONTHS
    converted = cast(scope, value, kind)
    result = Value(kind, converted.data, converted.present, converted.digits, converted.words)
    if kind in MOMENTS and value.is_quoted:
        return replace(result, literal=value.literal)
    if name not in _INTEGER_BITS:
        return result
    limit = 2 ** (_INTEGER_BITS[name] - 1)
    is_outside = (result.data < -limit) | (result.data >= limit)
    return replace(result, present=scope.refuse(is_outside, f"{{}} is out of the range of {name}.", result))


def try_cast(scope: Scope, value: Value, type_name: Value) -> Value:
    """A row at fault is missing already, so it is enough to forget the faults."""
    return cast_as_named(replace(scope, faults=[]), replace(value, literal=None), type_name)


def cast(scope: Scope, value: Value, kind: Type) -> Value:
    if value.type is kind:
        return value
    if kind is Type.TEXT:
        return to_text(scope, value)
    if value.type is Type.NULL:
        return scope.missing(kind)
    if value.type is Type.TEXT:
        return _from_text(scope, value, kind)
    if value.type in (Type.BOOLEAN, *NUMBERS) and kind in (Type.BOOLEAN, *NUMBERS):
        return _between_numbers(scope, value, kind)
    if value.type in MOMENTS and kind in (*MOMENTS, Type.TIME):
        return _between_times(value, kind)
    if value.written is not None:
        return _from_text(scope, value.written, kind)
    raise wrong_types(f"cannot cast {{}} to {kind.value}.", value)


def _from_text(scope: Scope, text: Value, kind: Type) -> Value:
    if kind in (Type.FLOAT, Type.DECIMAL):
        return cast(scope, _from_text(scope, text, Type.DOUBLE), kind)
    parsed = from_text.parse(text.words, kind)
    if text.is_quoted and not parsed.is_valid.all():
        advice = " Give months and shorter units an INTERVAL each." if kind is Type.INTERVAL else ""
        raise EventbatchError(f"{text.literal!r:.60} is no {kind.value}.{advice}")

    present = text.present
    if not (parsed.is_valid | text.words.is_null().to_numpy(zero_copy_only=False)).all():
        complaint = f"{{}} is no {kind.value}. TRY_CAST makes such values missing."
        present = scope.refuse(scope.look_up(~parsed.is_valid, text.data), complaint, text)
    value = Value(kind, scope.look_up(parsed.values, text.data), present)
    if kind in MOMENTS and text.is_quoted:
        return replace(value, literal=text.literal)
    return without_nan(scope, value) if kind is Type.DOUBLE else value


def _between_numbers(scope: Scope, value: Value, kind: Type) -> Value:
    if kind is Type.BOOLEAN:
        return Value(kind, value.data.astype(np.bool_), value.present)
    if kind is Type.INTEGER and value.type is Type.BOOLEAN:
        return Value(kind, value.data.astype(np.int64), value.present)
    if kind is Type.INTEGER:
        if value.type is Type.DECIMAL:
            whole = half_away(scope, value.data)
        else:
            whole = scope.xp.rint(value.data, out=spare_array(value))
        return integers.from_whole_floats(scope, whole, value)

    floats = value.data.astype(np.float64, copy=False)
    if kind is not Type.FLOAT:
        # A DECIMAL has no negative zero.
        floats = floats + 0.0 if value.type is Type.DECIMAL else floats
        return Value(kind, floats, value.present, is_temporary=floats is not value.data)
    narrow = as_float32(scope, floats)
    is_outside = scope.xp.isfinite(floats) & ~scope.xp.isfinite(narrow)
    return Value(kind, narrow, scope.refuse(is_outside, "{} is out of the range of FLOAT.", value))


def _between_times(value: Value, kind: Type) -> Value:
    if kind in (Type.TIMESTAMP, Type.TIMESTAMPTZ):
        return Value(kind, value.data, value.present, value.digits, literal=value.literal)
    micros = micros_of(value)
    midnights = micros // DAY * DAY
    return Value(kind, midnights if kind is Type.DATE else micros - midnights, value.present)


def micros_of(value: Value) -> Array:
    """Return the microseconds of a time, even one that counts nanoseconds."""
    return value.data // 1000 if value.digits else value.data


def without_nan(scope: Scope, value: Value) -> Value:
    """Make NaN missing, as it is everywhere in eventbatch."""
    if value.type not in FRACTIONS:
        return value
    is_number = value.data == value.data
    if scope.backend.count_true(is_number) == len(is_number):
        return value
    return replace(value, present=flagged(is_number, value.present))


def half_away(scope: Scope, floats: Array) -> Array:
    """Round to whole numbers, and a half away from zero."""
    shifted = scope.xp.copysign(_JUST_UNDER_HALF, floats) + floats
    return scope.xp.trunc(shifted, out=shifted)


def as_float32(scope: Scope, floats: Array) -> Array:
    """Round float64 to the nearest float32, and keep it as float64. A GPU's own conversion loses subnormal numbers."""
    xp = scope.xp
    subnormal = xp.rint(floats * 2.0**149) * 2.0**-149
    return xp.where(xp.absolute(floats) < 2.0**-126, subnormal, floats.astype(np.float32).astype(np.float64))


def as_decimal(scope: Scope, floats: Array, digits: int, present: Array | None) -> Value:
    """Round away the error of float arithmetic, so that `0.1 + 0.2` is `0.3`. That works for about 15 digits."""
    scale = 10.0 ** min(digits, 22)
    units = floats * scale
    exact = scope.xp.where(scope.xp.absolute(units) < 2.0**51, scope.xp.rint(units) / scale, floats)
    return Value(Type.DECIMAL, (exact if digits <= 22 else floats) + 0.0, present, digits)

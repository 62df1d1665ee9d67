"""`round`, `floor` and `ceil`."""

from eventbatch.errors import EventbatchError
from eventbatch.join.expressions import integers
from eventbatch.join.expressions.casts import as_decimal, as_float32, cast, half_away
from eventbatch.join.expressions.coercion import check_numbers
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import Type, Value, spare_array

_MOST_DIGITS = 18


def floor(scope: Scope, value: Value) -> Value:
    value = _as_fraction(scope, value)
    return Value(value.type, scope.xp.floor(value.data, out=spare_array(value)), value.present)


def ceil(scope: Scope, value: Value) -> Value:
    value = _as_fraction(scope, value)
    return Value(value.type, scope.xp.ceil(value.data, out=spare_array(value)), value.present)


def _as_fraction(scope: Scope, value: Value) -> Value:
    check_numbers(value)
    return cast(scope, value, Type.DOUBLE) if value.type is Type.INTEGER else value


def rounded(scope: Scope, value: Value, to_digits: Value | None = None) -> Value:
    """Round to some digits after the point, or if they are negative before it. A half goes away from zero."""
    check_numbers(value)
    digits = 0 if to_digits is None else to_digits.literal
    if type(digits) is not int or abs(digits) > _MOST_DIGITS:
        raise EventbatchError(f"the digits to round to must be a whole number from -{_MOST_DIGITS} to {_MOST_DIGITS}.")
    if value.type is Type.INTEGER:
        return _round_integers(scope, value, digits)
    if value.type is Type.DECIMAL:
        return _round_decimals(scope, value, digits)

    scale = 10.0 ** abs(digits)
    if digits > 0:
        floats = half_away(scope, value.data * scale) / scale
        is_finite = scope.xp.isfinite(floats)
        if scope.backend.count_true(is_finite) < len(floats):
            floats = scope.xp.where(is_finite, floats, value.data)
    elif digits < 0:
        floats = half_away(scope, value.data / scale) * scale
    else:
        floats = half_away(scope, value.data)
    return Value(value.type, as_float32(scope, floats) if value.type is Type.FLOAT else floats, value.present)


def _round_integers(scope: Scope, value: Value, digits: int) -> Value:
    if digits >= 0:
        return Value(Type.INTEGER, value.data, value.present)
    step = 10**-digits
    halves = integers.towards_zero(value.data, step // 2)
    steps = halves - integers.towards_zero(halves, 2)
    return integers.scaled(scope, Value(Type.INTEGER, steps, value.present), step)


def _round_decimals(scope: Scope, value: Value, digits: int) -> Value:
    """Go by way of whole units of the last digit, in which a half is exact."""
    if digits >= value.digits:
        return Value(Type.DECIMAL, value.data, value.present, value.digits)
    units = scope.xp.rint(value.data * 10.0**value.digits)
    steps = half_away(scope, units / 10.0 ** (value.digits - digits))
    return as_decimal(scope, steps * 10.0**-digits, max(digits, 0), value.present)

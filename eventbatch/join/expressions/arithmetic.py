"""The operators `+`, `-`, `*`, `/`, `//` and `%`. Where an operand is a time or an interval, `times.py` takes over."""

from collections.abc import Callable
from dataclasses import replace

from eventbatch.backend.array_types import Array
from eventbatch.join.expressions import integers, times
from eventbatch.join.expressions.casts import as_decimal, as_float32, cast
from eventbatch.join.expressions.coercion import check_numbers, unified
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import TEMPORAL, Type, Value, both, flagged, spare_array


def add(scope: Scope, left: Value, right: Value) -> Value:
    if _has_times(left, right):
        return times.add(scope, left, right)
    left, right = _operands(scope, left, right)
    if left.type is Type.INTEGER:
        return integers.add(scope, left, right)
    return _on_floats(scope, scope.xp.add, left, right, left.digits)


def subtract(scope: Scope, left: Value, right: Value) -> Value:
    if _has_times(left, right):
        return times.subtract(scope, left, right)
    left, right = _operands(scope, left, right)
    if left.type is Type.INTEGER:
        return integers.subtract(scope, left, right)
    return _on_floats(scope, scope.xp.subtract, left, right, left.digits)


def multiply(scope: Scope, left: Value, right: Value) -> Value:
    if _has_times(left, right):
        return times.multiply(scope, left, right)
    digits = left.digits + right.digits
    left, right = _operands(scope, left, right)
    if left.type is Type.INTEGER:
        return integers.multiply(scope, left, right)
    return _on_floats(scope, scope.xp.multiply, left, right, digits)


def divide(scope: Scope, left: Value, right: Value) -> Value:
    """The result is a float, even for integers. Division by zero is missing."""
    if _has_times(left, right):
        return times.divide(scope, left, right)
    divisor = right.literal
    left, right = _operands(scope, left, right)
    if left.type is not Type.FLOAT:
        left, right = cast(scope, left, Type.DOUBLE), cast(scope, right, Type.DOUBLE)
    if not divisor:
        right = replace(right, present=flagged(right.data != 0, right.present))
    return _on_floats(scope, scope.xp.true_divide, left, right)


def divide_integers(scope: Scope, left: Value, right: Value) -> Value:
    """`//` drops the fraction only if both operands are integers."""
    check_numbers(left, right)
    if left.type is Type.INTEGER and right.type is Type.INTEGER:
        return integers.quotient(scope, left, right)
    return divide(scope, left, right)


def remainder(scope: Scope, left: Value, right: Value) -> Value:
    left, right = _operands(scope, left, right)
    if left.type is Type.INTEGER:
        return integers.remainder(scope, left, right)
    # A remainder by zero is NaN, and so missing.
    xp = scope.xp
    if left.type is not Type.DECIMAL:
        return Value(left.type, xp.fmod(left.data, right.data), both(left.present, right.present))
    scale = 10.0**left.digits
    units = xp.fmod(xp.rint(left.data * scale), xp.rint(right.data * scale))
    return Value(Type.DECIMAL, units / scale, both(left.present, right.present), left.digits)


def negate(scope: Scope, value: Value) -> Value:
    if value.type in (Type.INTEGER, Type.INTERVAL, Type.MONTHS):
        return integers.subtract(scope, scope.constant(Type.INTEGER, 0), value, value.type)
    check_numbers(value)
    return Value(value.type, -value.data, value.present, value.digits)


def absolute(scope: Scope, value: Value) -> Value:
    check_numbers(value)
    present = value.present
    if value.type is Type.INTEGER and integers.magnitude(value) > integers.GREATEST:
        present = scope.refuse(value.data == integers.LEAST, "abs({}) overflows a 64-bit integer.", value)
    return Value(value.type, scope.xp.absolute(value.data, out=spare_array(value)), present, value.digits)


def square_root(scope: Scope, value: Value) -> Value:
    check_numbers(value)
    value = cast(scope, value, Type.DOUBLE)
    present = scope.refuse(value.data < 0, "{} has no square root.", value)
    return Value(Type.DOUBLE, scope.xp.sqrt(value.data), present)


def _has_times(left: Value, right: Value) -> bool:
    return left.type in TEMPORAL or right.type in TEMPORAL


def _operands(scope: Scope, left: Value, right: Value) -> list[Value]:
    check_numbers(left, right)
    return unified(scope, [left, right])


def _on_floats(scope: Scope, compute: Callable[..., Array], left: Value, right: Value, digits: int = 0) -> Value:
    """Compute in float64, and round to the operands' type. `digits` are those of the result, if it is a DECIMAL."""
    floats = compute(left.data, right.data, out=spare_array(left, right))
    present = both(left.present, right.present)
    if left.type is Type.DECIMAL:
        return as_decimal(scope, floats, digits, present)
    return Value(left.type, as_float32(scope, floats) if left.type is Type.FLOAT else floats, present)

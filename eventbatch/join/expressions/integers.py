"""Arithmetic on int64 that never wraps around. Times and intervals use it too."""

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import Type, Value, both, flagged

LEAST = -(2**63)
GREATEST = 2**63 - 1

_OVERFLOWS = "overflows a 64-bit integer. If these are numbers, cast one to DOUBLE first."


def magnitude(value: Value) -> int:
    """Return the largest absolute value. It mostly shows that no row can overflow, and is quicker than a check."""
    if type(value.literal) is int and value.type is Type.INTEGER:
        return abs(value.literal)
    if not len(value.data):
        return 0
    return max(-int(value.data.min()), int(value.data.max()))


def add(scope: Scope, left: Value, right: Value, kind: Type = Type.INTEGER) -> Value:
    total = left.data + right.data
    if magnitude(left) + magnitude(right) <= GREATEST:
        return Value(kind, total, both(left.present, right.present))
    # A sum has wrapped around if its sign differs from those of both operands.
    has_wrapped = ((left.data ^ total) & (right.data ^ total)) < 0
    return Value(kind, total, scope.refuse(has_wrapped, f"{{}} + {{}} {_OVERFLOWS}", left, right))


def subtract(scope: Scope, left: Value, right: Value, kind: Type = Type.INTEGER) -> Value:
    difference = left.data - right.data
    if magnitude(left) + magnitude(right) <= GREATEST:
        return Value(kind, difference, both(left.present, right.present))
    has_wrapped = ((left.data ^ right.data) & (left.data ^ difference)) < 0
    return Value(kind, difference, scope.refuse(has_wrapped, f"{{}} - {{}} {_OVERFLOWS}", left, right))


def multiply(scope: Scope, left: Value, right: Value, kind: Type = Type.INTEGER) -> Value:
    product = left.data * right.data
    if magnitude(left) * magnitude(right) <= GREATEST:
        return Value(kind, product, both(left.present, right.present))
    # Wrapping moves a product by a multiple of 2^64. A float product that could fit is off by a few thousand at most.
    estimate = left.data.astype(np.float64) * right.data.astype(np.float64)
    has_wrapped = scope.xp.absolute(estimate - product.astype(np.float64)) > 2.0**62
    return Value(kind, product, scope.refuse(has_wrapped, f"{{}} * {{}} {_OVERFLOWS}", left, right))


def scaled(scope: Scope, value: Value, factor: int, kind: Type = Type.INTEGER) -> Value:
    return multiply(scope, value, scope.constant(Type.INTEGER, factor), kind)


def quotient(scope: Scope, left: Value, right: Value) -> Value:
    """Divide, and round towards zero as SQL does. Division by zero is missing."""
    if type(right.literal) is int and right.literal > 0:
        return Value(Type.INTEGER, towards_zero(left.data, right.literal), left.present)
    is_zero = right.data == 0
    overflows = (left.data == LEAST) & (right.data == -1)
    present = scope.refuse(overflows, f"{{}} divided by {{}} {_OVERFLOWS}", left, right)
    divisors = scope.xp.where(is_zero | overflows, 1, right.data)
    floors = left.data // divisors
    was_rounded_down = (floors < 0) & (floors * divisors != left.data)
    return Value(Type.INTEGER, floors + was_rounded_down, flagged(~is_zero, present))


def remainder(scope: Scope, left: Value, right: Value) -> Value:
    """The remainder has the sign of the dividend."""
    if type(right.literal) is int and right.literal > 0:
        return Value(Type.INTEGER, towards_zero(left.data, right.literal) * -right.literal + left.data, left.present)
    whole = quotient(scope, left, right)
    return Value(Type.INTEGER, left.data - whole.data * right.data, whole.present)


def modulo(numbers: Array, divisor: int) -> Array:
    """Compute `numbers % divisor`, several times as fast as NumPy does. In this order, all steps share one array.

    >>> modulo(np.array([-1, 8]), 7).tolist()
    [6, 1]
    """
    remainders: Array = numbers // divisor * -divisor + numbers
    return remainders


def towards_zero(numbers: Array, divisor: int) -> Array:
    """Divide by a positive number. `//` rounds down, so a negative dividend is first raised by all but one divisor.

    >>> towards_zero(np.array([-7, -6, 7]), 2).tolist()
    [-3, -3, 3]
    """
    if len(numbers) and int(numbers.min()) < 0:
        numbers = numbers + ((numbers >> 63) & (divisor - 1))
    return numbers // divisor


def from_whole_floats(scope: Scope, floats: Array, source: Value, kind: Type = Type.INTEGER) -> Value:
    """Convert floats that have no fraction. An error shows the value of `source`."""
    present = source.present
    fits = (floats >= -(2.0**63)) & (floats < 2.0**63)
    if scope.backend.count_true(fits) < len(fits):
        present = scope.refuse(~fits, f"{{}} is out of the range of {kind.value}.", source)
        floats = scope.xp.where(fits, floats, 0.0)
    return Value(kind, floats.astype(np.int64), present)

"""Comparisons, SQL's logic of true, false and missing, and the functions that choose among values."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import split_nulls
from eventbatch.join.expressions.coercion import as_condition, comparable, unified
from eventbatch.join.expressions.scope import Lazy, Scope
from eventbatch.join.expressions.values import Type, Value, both, flagged

COMPARISONS: dict[str, tuple[Callable[[Any, Any], Array], str]] = {
    "=": (operator.eq, "equal"),
    "<>": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}
"""For each sign, the operator of arrays and the name of Arrow's function."""

_FEW_OPTIONS = 8


def compare(sign: str, scope: Scope, left: Value, right: Value) -> Value:
    return _compared(sign, scope, *comparable(scope, [left, right], to_order=sign not in ("=", "<>")))


def _compared(sign: str, scope: Scope, left: Value, right: Value) -> Value:
    """Compare values of one type."""
    on_arrays, on_text = COMPARISONS[sign]
    if left.type is Type.TEXT:
        codes, words = scope.distinct([left, right])
        flags = scope.look_up(split_nulls(pc.call_function(on_text, words))[0], codes)
    else:
        flags = on_arrays(left.data, right.data)
    return Value(Type.BOOLEAN, flags, both(left.present, right.present))


def between(scope: Scope, value: Value, low: Value, high: Value) -> Value:
    value, low, high = comparable(scope, [value, low, high], to_order=True)
    return _either(scope, _compared(">=", scope, value, low), _compared("<=", scope, value, high), decides=False)


def is_in(scope: Scope, value: Value, *options: Value) -> Value:
    """It is missing, and not false, if no option is equal and one is missing."""
    are_constants = all(option.literal is not None for option in options)
    value, *listed = comparable(scope, [value, *options])
    if are_constants and value.type is Type.TEXT:
        matches = pc.is_in(value.words, pa.concat_arrays([option.words for option in listed]))
        return Value(Type.BOOLEAN, scope.look_up(split_nulls(matches)[0], value.data), value.present)
    if are_constants and len(listed) > _FEW_OPTIONS and value.type is not Type.BOOLEAN:
        wanted = scope.xp.sort(scope.xp.concatenate([option.data for option in listed]))
        # Leaving the last option out of the search keeps every position within `wanted`.
        nearest = wanted[scope.xp.searchsorted(wanted[:-1], value.data)]
        return Value(Type.BOOLEAN, nearest == value.data, value.present)
    return reduce(partial(_either, scope, decides=True), (_compared("=", scope, value, option) for option in listed))


def is_null(scope: Scope, value: Value) -> Value:
    return Value(Type.BOOLEAN, ~scope.is_present(value))


def is_same(scope: Scope, left: Value, right: Value) -> Value:
    """`IS NOT DISTINCT FROM`, for which two missing values are equal."""
    both_missing = ~(scope.is_present(left) | scope.is_present(right))
    return Value(Type.BOOLEAN, _holds(compare("=", scope, left, right)) | both_missing)


def is_distinct(scope: Scope, left: Value, right: Value) -> Value:
    return negated(scope, is_same(scope, left, right))


def negated(scope: Scope, value: Value) -> Value:
    condition = as_condition(scope, value)
    return Value(Type.BOOLEAN, ~condition.data, condition.present)


def connect(scope: Scope, first: Lazy, second: Lazy, *, decides: bool) -> Value:
    """`OR`, where true `decides`, or `AND`, where false does. The second operand cannot fail in a decided row."""
    left = as_condition(scope, first(scope))
    undecided = scope.only(~_holds(left, decides))
    return _either(scope, left, as_condition(undecided, second(undecided)), decides=decides)


def _either(scope: Scope, left: Value, right: Value, *, decides: bool) -> Value:
    is_decided = _holds(left, decides) | _holds(right, decides)
    are_present = both(left.present, right.present)
    present = None if are_present is None else is_decided | are_present
    return Value(Type.BOOLEAN, is_decided if decides else ~is_decided, present)


def _holds(condition: Value, truth: bool = True) -> Array:
    """Flag the rows in which a condition is present and has this truth."""
    return flagged(condition.data if truth else ~condition.data, condition.present)


def case(scope: Scope, *parts: Lazy) -> Value:
    """`parts` are each condition and its result, and then the default."""
    conditions, results = [], []
    remaining = scope
    for condition, result in zip(parts[:-1:2], parts[1::2], strict=True):
        holds = _holds(as_condition(remaining, condition(remaining)))
        conditions.append(holds)
        results.append(result(remaining.only(holds)))
        remaining = remaining.only(~holds)
    return _chosen(scope, conditions, [*results, parts[-1](remaining)])


def case_of(scope: Scope, subject: Lazy, *parts: Lazy) -> Value:
    """`CASE subject WHEN option THEN result`."""
    value = subject(scope)

    def equals(option: Lazy, within: Scope) -> Value:
        return compare("=", within, value, option(within))

    branches = list(parts)
    branches[:-1:2] = [partial(equals, option) for option in parts[:-1:2]]
    return case(scope, *branches)


def coalesce(scope: Scope, *options: Lazy) -> Value:
    values = []
    remaining = scope
    for option in options:
        values.append(option(remaining))
        remaining = remaining.only(~scope.is_present(values[-1]))
    chosen = _chosen(scope, [scope.is_present(value) for value in values[:-1]], values)
    return replace(chosen, present=None) if any(value.present is None for value in values) else chosen


def null_if(scope: Scope, value: Value, other: Value) -> Value:
    differs = ~_holds(compare("=", scope, value, other))
    written = value.written and replace(value.written, present=flagged(differs, value.written.present))
    return replace(value, present=flagged(differs, value.present), written=written, literal=None)


def extreme(sign: str, scope: Scope, *values: Value) -> Value:
    """`least`, with the sign `<`, or `greatest`. They skip missing values."""
    best, *others = unified(scope, values, to_order=True)
    for other in others:
        is_better = flagged(_compared(sign, scope, other, best).data, other.present)
        if best.present is not None:
            is_better = is_better | ~best.present
        present = None if best.present is None or other.present is None else best.present | other.present
        best = replace(_where(scope, is_better, _everywhere(other), _everywhere(best)), present=present)
    return replace(best, literal=None, written=None)


def _everywhere(value: Value) -> Value:
    return replace(value, present=None)


def _chosen(scope: Scope, conditions: Sequence[Array], results: Sequence[Value]) -> Value:
    """Give each row the result of the first condition that holds, or else the last result."""
    *earlier, chosen = unified(scope, results)
    for holds, result in zip(reversed(conditions), reversed(earlier), strict=True):
        chosen = _where(scope, holds, result, chosen)

    # Columns that were read from text and only chosen among keep their spelling.
    sources = [result for result in results if result.type is not Type.NULL or result.written]
    if chosen.type is Type.TEXT or not sources or not all(source.written for source in sources):
        return replace(chosen, literal=None, written=None)
    written = _chosen(scope, conditions, [result.written or result for result in results])
    return replace(chosen, literal=None, written=written)


def _where(scope: Scope, flags: Array, if_true: Value, if_false: Value) -> Value:
    """Choose between two values of one type."""
    xp = scope.xp
    present = None
    if if_true.present is not None or if_false.present is not None:
        present = flagged(flags, if_true.present) | flagged(~flags, if_false.present)
    if if_true.type is not Type.TEXT:
        return Value(if_true.type, xp.where(flags, if_true.data, if_false.data), present, if_true.digits)

    later_codes = if_false.data.astype(np.int32, copy=False) + len(if_true.words)
    codes = xp.where(flags, if_true.data.astype(np.int32, copy=False), later_codes)
    words = pa.concat_arrays([if_true.words, if_false.words])
    is_untyped = all(side.is_untyped or side.words.null_count == len(side.words) for side in (if_true, if_false))
    return Value(Type.TEXT, codes, present, words=words, is_untyped=is_untyped)

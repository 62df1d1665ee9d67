"""Parse a `where`, which has the form of pyarrow's and pandas's `filters`. `conditions.py` evaluates it.

It may be an expression too. That stands for one condition: that a derived column, which is named after it, is true.
"""

import sys
from collections.abc import Set
from datetime import date
from typing import Annotated, Any, NamedTuple, TypeGuard

import numpy as np
import pydantic

from eventbatch.errors import choices
from eventbatch.join.expressions.written import checked_expression

Value = bool | int | float | str | None

_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=", "in", "not in")

FILTER = "WHERE "
"""With an expression after it, this names the derived column that holds the expression's value."""


def is_filter(column: str) -> bool:
    return column.startswith(FILTER)


class Condition(NamedTuple):
    """One `[column, operator, value]`. The value is a tuple for `in` and `not in`, and for no other operator."""

    column: str
    operator: str
    value: Value | tuple[Value, ...]

    @property
    def values(self) -> list[bool | int | float | str]:
        """The values that it compares with, other than null. They are all text, all numbers or all booleans."""
        listed = self.value if isinstance(self.value, tuple) else (self.value,)
        return [value for value in listed if value is not None]

    @property
    def has_text(self) -> bool:
        return any(isinstance(value, str) for value in self.values)

    @property
    def has_numbers(self) -> bool:
        return any(type(value) in (int, float) for value in self.values)


def _parse_value(value: object) -> Value:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None:
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float):
        # This is false for NaN, for the infinities, and for an integer that is too large for a float.
        if abs(value) <= sys.float_info.max:
            return value
        raise ValueError(f"cannot compare with {value!s:.60}. Use a finite number, or `not in` with [null].")
    if isinstance(value, str) and _is_valid_unicode(value):
        return value
    raise ValueError(f"expected a number, text, a date, true or false, got {value!r:.60}.")


def _is_valid_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _parse_condition(written: object) -> Condition:
    if not isinstance(written, list | tuple) or len(written) != 3 or not isinstance(written[0], str):
        raise ValueError(f'expected a condition such as [amount, ">", 0], got {written!r:.60}.')
    column, operator, value = written
    if is_filter(column):
        raise ValueError(
            f"a column's name cannot start with {FILTER!r}. Give an expression in place of the whole list."
        )
    if not isinstance(operator, str) or operator not in _OPERATORS:
        raise ValueError(f"unknown operator {operator!r:.60} {choices(operator, _OPERATORS)} In YAML, quote it.")
    if operator in ("in", "not in"):
        return _parse_membership(column, operator, value)

    parsed = _parse_value(value)
    if parsed is None:
        raise ValueError(f"nothing is {operator} null. Use `in` or `not in` with [null].")
    return Condition(column, "==" if operator == "=" else operator, parsed)


def _parse_membership(column: str, operator: str, listed: object) -> Condition:
    if not isinstance(listed, list | tuple | Set | np.ndarray | range):
        raise ValueError(f"`{operator}` takes a list of values, got {listed!r:.60}.")
    values = [_parse_value(value) for value in listed]
    if isinstance(listed, Set):
        # A set's order differs between processes, and the spec's fingerprint must not.
        values.sort(key=repr)
    condition = Condition(column, operator, tuple(values))
    value_kinds = {(isinstance(value, str), isinstance(value, bool)) for value in condition.values}
    if len(value_kinds) > 1:
        raise ValueError(f"the values for {column!r} are of several types. Write all as numbers, or all in quotes.")
    return condition


def _is_list_of_lists(node: object) -> TypeGuard[list[object] | tuple[object, ...]]:
    """Look at the first element only. That tells a list of conditions from a condition, which starts with a name."""
    return isinstance(node, list | tuple) and len(node) > 0 and isinstance(node[0], list | tuple)


def _parse_alternatives(written: object) -> tuple[tuple[Condition, ...], ...]:
    """Accept an expression, a condition, a list of conditions, or a list of such lists. Return the last form."""
    if isinstance(written, str):
        return ((Condition(FILTER + checked_expression(written), "==", True),),)
    if not _is_list_of_lists(written):
        return ((_parse_condition(written),),)
    listed = written if _is_list_of_lists(written[0]) else [written]
    alternatives = [conditions for conditions in listed if _is_list_of_lists(conditions)]
    if len(alternatives) < len(listed):
        raise ValueError("give a list of conditions, or a list of such lists, and leave none empty.")
    return tuple(tuple(map(_parse_condition, conditions)) for conditions in alternatives)


def _as_written(alternatives: tuple[tuple[Condition, ...], ...]) -> list[Any] | str:
    first = alternatives[0][0]
    if is_filter(first.column):
        return first.column.removeprefix(FILTER)
    return [list(map(list, conditions)) for conditions in alternatives]


_Alternatives = Annotated[
    tuple[tuple[Condition, ...], ...],
    pydantic.PlainValidator(_parse_alternatives, json_schema_input_type=list[Any] | str),
    pydantic.PlainSerializer(_as_written, return_type=list[Any] | str),
]


class Where(pydantic.RootModel[_Alternatives], frozen=True):
    """Conditions `[column, operator, value]` that must all hold, lists of them of which one must, or an expression."""

    @property
    def columns(self) -> list[str]:
        """The columns that it tests, each once."""
        return list(dict.fromkeys(condition.column for conditions in self.root for condition in conditions))

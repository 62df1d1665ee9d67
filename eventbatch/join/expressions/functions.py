"""The list of all operators and functions. A name in lower case is one that an expression can call."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial

from eventbatch.errors import EventbatchError, counted
from eventbatch.join.expressions import arithmetic, casts, logic, rounding, text, time_parts, times
from eventbatch.join.expressions.syntax import Call, Literal
from eventbatch.join.expressions.values import Value

_ANY_NUMBER = range(1, 2**31)


@dataclass(frozen=True)
class Function:
    compute: Callable[..., Value]
    """Takes a `Scope`, and then the arguments."""
    argument_counts: Container[int] = _ANY_NUMBER
    takes_null: bool = False
    """Whether it is called with an argument of the type NULL. If not, the result is NULL."""
    is_lazy: bool = False
    """Whether it computes its arguments itself."""


_TIME_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "isodow", "epoch")

FUNCTIONS = {
    "+": Function(arithmetic.add),
    "-": Function(arithmetic.subtract),
    "*": Function(arithmetic.multiply),
    "/": Function(arithmetic.divide),
    "//": Function(arithmetic.divide_integers),
    "%": Function(arithmetic.remainder),
    "NEGATE": Function(arithmetic.negate),
    "abs": Function(arithmetic.absolute, [1]),
    "sqrt": Function(arithmetic.square_root, [1]),
    "round": Function(rounding.rounded, [1, 2]),
    "floor": Function(rounding.floor, [1]),
    "ceil": Function(rounding.ceil, [1]),
    **{sign: Function(partial(logic.compare, sign), takes_null=True) for sign in logic.COMPARISONS},
    "BETWEEN": Function(logic.between, takes_null=True),
    "IN": Function(logic.is_in, range(2, 2**31), takes_null=True),
    "IS NULL": Function(logic.is_null, takes_null=True),
    "IS DISTINCT FROM": Function(logic.is_distinct, takes_null=True),
    "IS NOT DISTINCT FROM": Function(logic.is_same, takes_null=True),
    "NOT": Function(logic.negated, takes_null=True),
    "AND": Function(partial(logic.connect, decides=False), is_lazy=True),
    "OR": Function(partial(logic.connect, decides=True), is_lazy=True),
    "CASE": Function(logic.case, is_lazy=True),
    "CASE OF": Function(logic.case_of, is_lazy=True),
    "coalesce": Function(logic.coalesce, is_lazy=True),
    "nullif": Function(logic.null_if, [2], takes_null=True),
    "least": Function(partial(logic.extreme, "<"), takes_null=True),
    "greatest": Function(partial(logic.extreme, ">"), takes_null=True),
    "CAST": Function(casts.cast_as_named, takes_null=True),
    "TRY_CAST": Function(casts.try_cast, takes_null=True),
    "||": Function(text.concatenate, takes_null=True),
    "LIKE": Function(text.like, takes_null=True),
    "ILIKE": Function(partial(text.like, ignores_case=True), takes_null=True),
    "lower": Function(text.lower, [1], takes_null=True),
    "upper": Function(text.upper, [1], takes_null=True),
    "length": Function(text.length, [1], takes_null=True),
    "trim": Function(text.trim, [1, 2], takes_null=True),
    "substr": Function(text.substring, [2, 3], takes_null=True),
    "replace": Function(text.replaced, [3], takes_null=True),
    "split_part": Function(text.split_part, [3], takes_null=True),
    "string_split": Function(text.string_split, [2], takes_null=True),
    "regexp_extract": Function(text.regexp_extract, [2, 3], takes_null=True),
    "[]": Function(text.item),
    "INTERVAL": Function(times.interval),
    "strptime": Function(times.strptime, [2], takes_null=True),
    "make_date": Function(times.make_date, [3]),
    "make_timestamp": Function(times.make_timestamp, [1, 6]),
    "date_trunc": Function(time_parts.date_trunc, [2]),
    "date_diff": Function(time_parts.date_diff, [3]),
    "date_part": Function(time_parts.date_part, [2]),
    **{part: Function(partial(time_parts.extract, part), [1]) for part in _TIME_PARTS},
}
NAMED = sorted(name for name in FUNCTIONS if name.islower())


def check_call(call: Call) -> None:
    """Raise an error for what is wrong with a call whatever the columns hold."""
    counts = FUNCTIONS[call.function].argument_counts
    if len(call.arguments) not in counts:
        allowed = " or ".join(map(str, counts)) if isinstance(counts, list) else "more"
        raise EventbatchError(f"{call.function} got {counted(len(call.arguments), 'argument')}, and takes {allowed}.")
    if call.function in ("CAST", "TRY_CAST") and isinstance(call.arguments[1], Literal):
        casts.type_named(str(call.arguments[1].value))

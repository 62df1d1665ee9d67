"""Compute an expression, a whole column at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.join.expressions.casts import without_nan
from eventbatch.join.expressions.functions import FUNCTIONS
from eventbatch.join.expressions.integers import GREATEST, LEAST
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.syntax import Call, Constant, Expression, Literal, Name, Node, place_in
from eventbatch.join.expressions.values import FRACTIONS, Type, Value
from eventbatch.read.arrow import TEXT

_ARITHMETIC = ("+", "-", "*", "/", "//", "%")
"""These can give NaN, as for infinity less itself. They also pass it on, so one look after the last is enough."""


_OVERWRITING = (*_ARITHMETIC, "abs", "floor", "ceil", "CAST")
"""These read each argument once, and return a value of their own."""


def evaluate(expression: Expression, columns: Mapping[str, Value], scope: Scope) -> Value:
    """Return the expression's value, and add to `scope.faults` the rows that have none.

    >>> from eventbatch.devices import open_backend
    >>> from eventbatch.join.expressions.parsing import parse
    >>> counts = Value(Type.INTEGER, np.array([4, 0]))
    >>> shares = evaluate(parse("1 / count"), {"count": counts}, Scope(open_backend("cpu")))
    >>> shares.data[0].item(), shares.present.tolist()
    (0.25, [True, False])
    """
    # Missing rows are computed too, from whatever they hold.
    with np.errstate(all="ignore"):
        return _Evaluation(expression.text, columns, scope.place).value(expression.root, scope)


class _PlacedError(EventbatchError):
    """An error that says its place in the text already."""


@dataclass(frozen=True)
class _Evaluation:
    text: str
    columns: Mapping[str, Value]
    place: str

    def value(self, node: Node, scope: Scope, *, may_be_nan: bool = False) -> Value:
        if isinstance(node, Name):
            return self.columns[node.name]
        place = f"{self.place}: {place_in(self.text, node.position)}"
        try:
            if isinstance(node, Literal):
                return _constant(node.value, scope)
            value = self._call(node, replace(scope, place=place))
        except EventbatchError as error:
            raise (error if isinstance(error, _PlacedError) else _PlacedError(f"{place}: {error}")) from None
        return without_nan(scope, value) if node.function in _ARITHMETIC and not may_be_nan else value

    def _call(self, call: Call, scope: Scope) -> Value:
        function = FUNCTIONS[call.function]
        if function.is_lazy:
            return function.compute(scope, *(partial(self.value, node) for node in call.arguments))
        arguments = [self.value(node, scope, may_be_nan=call.function in _ARITHMETIC) for node in call.arguments]
        if not function.takes_null and any(argument.type is Type.NULL for argument in arguments):
            return scope.missing()
        if call.function in _OVERWRITING:
            arguments = [replace(argument, is_temporary=self._is_temporary(argument)) for argument in arguments]
        return function.compute(scope, *arguments)

    def _is_temporary(self, value: Value) -> bool:
        return value.type in FRACTIONS and all(value.data is not column.data for column in self.columns.values())


def _constant(constant: Constant, scope: Scope) -> Value:
    if constant is None:
        return scope.missing()
    if isinstance(constant, str):
        return Value(Type.TEXT, scope.xp.zeros(1, np.int32), words=pa.array([constant], TEXT), literal=constant)
    if isinstance(constant, Decimal):
        return replace(scope.constant(Type.DECIMAL, float(constant)), digits=-int(constant.as_tuple().exponent))
    if isinstance(constant, int) and not LEAST <= constant <= GREATEST:
        raise EventbatchError("overflows a 64-bit integer. Write it with an exponent, as in 1e20.")
    return scope.constant({bool: Type.BOOLEAN, int: Type.INTEGER, float: Type.DOUBLE}[type(constant)], constant)

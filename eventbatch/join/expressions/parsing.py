"""Parse an expression with sqlglot, and turn its tree into ours. Whatever is not in the language is refused here."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType

from eventbatch.errors import EventbatchError, choices
from eventbatch.join.expressions.functions import NAMED, check_call
from eventbatch.join.expressions.syntax import Call, Constant, Expression, Literal, Name, Node, place_in

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100
"""Of operators and functions within each other. `a + b + c` has the depth 2."""
MAX_NESTING = 20
"""Of brackets and `CASE`s. sqlglot takes some thirty frames of Python's stack for each."""

_OPERATORS = {
    exp.Add: ("+",),
    exp.Sub: ("-",),
    exp.Mul: ("*",),
    exp.Div: ("/",),
    exp.IntDiv: ("//",),
    exp.Mod: ("%",),
    exp.EQ: ("=", "=="),
    exp.NEQ: ("<>", "!="),
    exp.LT: ("<",),
    exp.LTE: ("<=",),
    exp.GT: (">",),
    exp.GTE: (">=",),
    exp.And: ("AND",),
    exp.Or: ("OR",),
    exp.DPipe: ("||",),
    exp.Like: ("LIKE",),
    exp.ILike: ("ILIKE",),
    exp.NullSafeEQ: ("IS NOT DISTINCT FROM", "IS"),
    exp.NullSafeNEQ: ("IS DISTINCT FROM", "IS"),
    exp.Is: ("IS NOT DISTINCT FROM", "IS"),
}
"""For each of sqlglot's classes, our name of the operator, and the other tokens that may stand at its place."""

_TYPE_NAMES = {"INT": "INTEGER", "TEXT": "VARCHAR", "TIMESTAMPNTZ": "TIMESTAMP", "DATETIME": "TIMESTAMP"}
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)
_ROW_WISE = "An expression reads one row. For other rows, use a link or an `aggregate`."


class _Parser(DuckDBParser):
    """Leaves a call as it is written. sqlglot would rename functions, and reorder their arguments."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: DuckDBParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING")
    }


def parse(text: str) -> Expression:
    """Return the tree of an expression, in which every function is known and has as many arguments as it takes.

    >>> parse("-price").root
    Call(position=0, function='NEGATE', arguments=(Name(position=1, name='price'),))
    """
    if len(text) > MAX_CHARACTERS:
        raise EventbatchError(f"has {len(text):,} characters, and may have {MAX_CHARACTERS:,}. Derive it in steps.")
    try:
        tokens = DuckDB().tokenize(text)
    except TokenError:
        opening = re.match(r"""(?:[^'"]|'[^']*'|"[^"]*")*""", text)
        position = opening.end() if opening else 0
        raise EventbatchError(f"{place_in(text, position)}: a quote or a comment is never closed.") from None
    converter = _Converter(text, tokens)
    converter.check_tokens()
    try:
        (tree,) = _Parser(dialect=DuckDB(), error_level=ErrorLevel.IMMEDIATE).parse(tokens, text)
    except Exception as error:
        # On text that is no SQL, sqlglot raises more than its own errors.
        raise converter.syntax_error(error) from None
    if tree is None:
        raise converter.syntax_error(ValueError())
    return Expression(text, converter.convert(tree, depth=0))


class _Converter:
    """Goes through sqlglot's tree in the order of the text. That tree has no positions of operators and keywords, so
    a cursor follows along in the tokens."""

    def __init__(self, text: str, tokens: list[Token]) -> None:
        self._text = text
        self._tokens = tokens
        self._cursor = 0

    def _error(self, position: int, message: str) -> EventbatchError:
        return EventbatchError(f"{place_in(self._text, position)}: {message}")

    def check_tokens(self) -> None:
        if not self._tokens:
            raise EventbatchError("is empty. Write an expression, such as `price * quantity`.")
        nesting = 0
        for token in self._tokens:
            nesting += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
            if nesting > MAX_NESTING:
                raise self._error(token.start, f"is nested more than {MAX_NESTING} deep. Derive it in steps.")
            if token.token_type is TokenType.SELECT:
                raise self._error(token.start, f"a subquery is not allowed. {_ROW_WISE}")
            if token.token_type is TokenType.SEMICOLON:
                raise self._error(token.start, "there can be only one expression. Remove the semicolon.")

    def syntax_error(self, error: Exception) -> EventbatchError:
        if isinstance(error, RecursionError) or "recursion" in str(error).lower() or "nested" in str(error):
            return EventbatchError("is nested too deeply. Derive it in steps.")
        fault = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        ends_at = fault.get("line"), fault.get("col")
        token = next((token for token in self._tokens if (token.line, token.col) == ends_at), self._tokens[0])
        return self._error(token.start, "is not valid SQL here. If it is a column's name, put it in double quotes.")

    def _next(self, *spellings: str) -> int:
        """Move past the next token that is one of `spellings`, or past any if none is given. Return its position."""
        for index in range(self._cursor, len(self._tokens)):
            token = self._tokens[index]
            if not spellings or token.text.upper() in map(str.upper, spellings):
                self._cursor = index + 1
                return token.start
        return self._tokens[min(self._cursor, len(self._tokens) - 1)].start

    def convert(self, node: Any, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._error(
                self._next(), f"has more than {MAX_DEPTH} operations within each other. Derive it in steps."
            )
        node = node.unnest() if isinstance(node, exp.Paren) else node
        name = _name_of(node)
        if name is not None:
            return Name(self._next(node.find(exp.Column).parts[0].name), name)
        if isinstance(node, exp.Literal | exp.Null | exp.Boolean):
            return self._literal(node)
        if isinstance(node, exp.Neg):
            return self._negated(node, depth + 1)
        if type(node) in _OPERATORS:
            return self._operator(node, depth + 1)
        if isinstance(node, exp.Anonymous):
            return self._function(node, depth + 1)
        return self._keyword(node, depth + 1)

    def _all(self, nodes: Iterable[Any], depth: int) -> list[Node]:
        return [self.convert(node, depth) for node in nodes if node is not None]

    def _call(self, position: int, function: str, arguments: Iterable[Node]) -> Call:
        call = Call(position, function, tuple(arguments))
        try:
            check_call(call)
        except EventbatchError as error:
            raise self._error(position, str(error)) from None
        return call

    def _literal(self, node: Any) -> Literal:
        if isinstance(node, exp.Null):
            return Literal(self._next("NULL"), None)
        if isinstance(node, exp.Boolean):
            return Literal(self._next("TRUE", "FALSE"), bool(node.this))
        position = self._next(node.this)
        try:
            return Literal(position, node.this if node.is_string else _number(node.this))
        except (ValueError, ArithmeticError):
            raise self._error(position, "is no number.") from None

    def _negated(self, node: exp.Neg, depth: int) -> Node:
        position = self._next("-")
        operand = self.convert(node.this, depth)
        if isinstance(operand, Literal) and type(operand.value) in (int, Decimal, float):
            number: Any = operand.value
            return Literal(position, -number)
        return self._call(position, "NEGATE", [operand])

    def _operator(self, node: Any, depth: int) -> Node:
        spellings = _OPERATORS[type(node)]
        left = self.convert(node.this, depth)
        position = self._next(*spellings)
        right = self.convert(node.expression, depth)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            call = self._call(position, "IS NULL", [left])
        elif isinstance(node, exp.Is):
            call = self._call(position, spellings[0], [Call(position, "CAST", (left, Literal(0, "BOOLEAN"))), right])
        else:
            call = self._call(position, spellings[0], [left, right])
        return Call(position, "NOT", (call,)) if node.args.get("negate") else call

    def _function(self, node: exp.Anonymous, depth: int) -> Node:
        name = node.name.lower()
        position = self._next(name)
        if name in NAMED:
            return self._call(position, name, self._all(node.expressions, depth))
        known_as = getattr(DuckDBParser.FUNCTIONS.get(name.upper()), "__self__", object)
        if name == "count" or (isinstance(known_as, type) and issubclass(known_as, exp.AggFunc)):
            raise self._error(position, f"the aggregate {name!r} is not allowed. {_ROW_WISE}")
        raise self._error(position, f"unknown function {name!r} {choices(name, NAMED)}")

    def _keyword(self, node: Any, depth: int) -> Node:
        """Convert the forms that have keywords of their own."""
        options = node.args
        if isinstance(node, exp.Not):
            # In `a NOT IN (b)` the keyword follows its operand, so the cursor stays.
            operand = self.convert(node.this, depth)
            return self._call(operand.position, "NOT", [operand])
        if isinstance(node, exp.In | exp.Between) and not any(map(options.get, ("field", "unnest", "symmetric"))):
            function = node.key.upper()
            tested = self.convert(node.this, depth)
            position = self._next(function)
            others = node.expressions if function == "IN" else [options["low"], options["high"]]
            return self._call(position, function, [tested, *self._all(others, depth)])
        if isinstance(node, exp.Case | exp.If):
            return self._case(node, depth)
        if isinstance(node, exp.Cast) and not options.get("format"):
            operand = self.convert(node.this, depth)
            type_name = "DECIMAL" if node.to.expressions else node.to.this.name
            function = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST"
            return self._call(operand.position, function, [operand, Literal(0, _TYPE_NAMES.get(type_name, type_name))])
        if isinstance(node, exp.Interval):
            return self._interval(node, depth)
        if isinstance(node, exp.Extract):
            position = self._next("EXTRACT")
            part = Literal(self._next(node.this.name), node.this.name)
            return self._call(position, "date_part", [part, self.convert(node.expression, depth)])
        if isinstance(node, exp.DayOfWeek):
            position = self._next("EXTRACT")
            return self._call(position, "date_part", [Literal(position, "dow"), self.convert(node.this, depth)])
        if isinstance(node, exp.Substring):
            position = self._next("SUBSTRING")
            return self._call(position, "substr", self._all(map(options.get, ("this", "start", "length")), depth))
        if isinstance(node, exp.Bracket) and len(node.expressions) == 1:
            items = self.convert(node.this, depth)
            return self._call(self._next("["), "[]", [items, self.convert(node.expressions[0], depth)])
        raise self._unknown(node, depth)

    def _case(self, node: exp.Case | exp.If, depth: int) -> Node:
        """The arguments are each condition and its result, and then the default. `CASE x WHEN` has `x` before them."""
        position = self._next("CASE", "IF")
        is_case = isinstance(node, exp.Case)
        subject = self._all([node.this], depth) if is_case else []
        branches = node.args["ifs"] if is_case else [node]
        parts = self._all([part for branch in branches for part in (branch.this, branch.args["true"])], depth)
        default = self._all([node.args.get("default" if is_case else "false")], depth) or [Literal(position, None)]
        return self._call(position, "CASE OF" if subject else "CASE", [*subject, *parts, *default])

    def _interval(self, node: exp.Interval, depth: int) -> Node:
        position = self._next("INTERVAL")
        unit = node.unit.name if node.unit else ""
        count = self.convert(node.this, depth)
        if unit and not node.args.get("fraction_in_string"):
            return self._call(position, "INTERVAL", [count, Literal(position, unit)])
        written = Literal(position, f"{node.name} {unit}") if unit else count
        return self._call(position, "CAST", [written, Literal(position, "INTERVAL")])

    def _unknown(self, node: Any, depth: int) -> EventbatchError:
        # The fault lies after the node's first operand, if that comes first in the text.
        follows_operand = isinstance(node, exp.Binary | exp.Alias | exp.Window | exp.Filter | exp.In)
        if follows_operand and not isinstance(node.this, exp.Identifier):
            self.convert(node.this, depth)
        if isinstance(node, exp.Window):
            return self._error(self._next("OVER"), f"a window function is not allowed. {_ROW_WISE}")
        advice = " Put a name that has spaces in double quotes." if isinstance(node, exp.Alias) else ""
        return self._error(self._next(), f"this is not among the SQL that an expression may use.{advice}")


def _name_of(node: Any) -> str | None:
    """Write a column, a field of a struct or a value of a map as a spec does. Return None for any other node."""
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        return ".".join(part.name for part in node.parts)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        step = f".{node.expression.name}"
    elif isinstance(node, exp.Bracket) and len(node.expressions) == 1 and node.expressions[0].is_string:
        key = node.expressions[0].name.replace("'", "''")
        step = f"['{key}']"
    else:
        return None
    parent = _name_of(node.this)
    return None if parent is None else parent + step


def _number(text: str) -> Constant:
    """As in DuckDB, a number with an exponent is a float, and one with only a point is an exact decimal."""
    if text.isdigit():
        return int(text)
    return float(text) if "e" in text.lower() else Decimal(text)

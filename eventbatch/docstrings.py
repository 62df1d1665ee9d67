"""Reads the docstrings that stand below attributes, which Python does not keep.

pydantic can read them too, but would parse the source of every class in every import. Here a class is parsed only when
someone asks for its descriptions.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest


def own_docstring(thing: object) -> str:
    """Return the docstring that was written for a class, function or module: none that is inherited or made up."""
    if not inspect.isclass(thing):
        return inspect.cleandoc(thing.__doc__ or "")
    text = vars(thing).get("__doc__") or ""
    # A dataclass or a named tuple with no docstring is given its signature as one.
    return "" if text.startswith(f"{thing.__name__}(") else inspect.cleandoc(text)


def attribute_docstrings(cls: type) -> dict[str, str]:
    """Return the docstring of each attribute that a class declares or its `__init__` sets, or "" where it has none.

    An attribute that a subclass declares again with no docstring keeps that of its base.
    """
    docstrings: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if base is cls or base.__module__.partition(".")[0] in ("eventbatch", cls.__module__.partition(".")[0]):
            for name, text in _declared_in(base):
                docstrings[name] = text or docstrings.get(name, "")
    return docstrings


@cache
def _declared_in(cls: type) -> list[tuple[str, str]]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError, SyntaxError):
        # A class that was typed at a prompt has no source.
        return []
    assert isinstance(definition, ast.ClassDef)

    declared = []
    for statement, docstring in _with_docstrings(definition.body):
        if isinstance(statement, ast.AnnAssign):
            declared.append((ast.unparse(statement.target), docstring))
        elif isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            for step, step_docstring in _with_docstrings(statement.body):
                declared += [(name, step_docstring) for name in _attributes_set_by(step)]
    return declared


def _with_docstrings(statements: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str]]:
    """Yield each statement with the string that follows it, or with ""."""
    for statement, following in zip_longest(statements, statements[1:]):
        match following:
            case ast.Expr(ast.Constant(str(text))):
                yield statement, inspect.cleandoc(text)
            case _:
                yield statement, ""


def _attributes_set_by(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name

"""Expressions as a spec holds them: as text, which is parsed when the spec is checked."""

from functools import lru_cache
from typing import Annotated

import pydantic

from eventbatch.errors import EventbatchError
from eventbatch.join.expressions.syntax import Expression


@lru_cache(1024)
def parsed(text: str) -> Expression:
    # sqlglot takes a while to import, and most specs have no expression.
    from eventbatch.join.expressions.parsing import parse

    return parse(text)


def checked_expression(text: object) -> str:
    """Validate an expression for pydantic, which adds its place in the spec to any error."""
    if isinstance(text, bool | int | float):
        text = str(text)
    if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
        raise ValueError(f'expected an expression as text, such as "price * quantity", got {text!r:.60}.')
    try:
        parsed(text)
    except EventbatchError as error:
        raise ValueError(str(error)) from None
    return text


Written = Annotated[str, pydantic.PlainValidator(checked_expression, json_schema_input_type=str | float | bool)]

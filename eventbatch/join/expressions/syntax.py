"""An expression as a tree. Every node has its `position` in the text, counted from 0, for errors to point at."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias

Constant: TypeAlias = bool | int | Decimal | float | str | None


@dataclass(frozen=True)
class Name:
    """A column, written as a spec writes one: `amount`, `shop.city`, `payload.user.id` or `tags['size']`."""

    position: int
    name: str


@dataclass(frozen=True)
class Literal:
    position: int
    value: Constant


@dataclass(frozen=True)
class Call:
    """A function or an operator, by its name in `functions.py`."""

    position: int
    function: str
    arguments: tuple["Node", ...]


Node: TypeAlias = Name | Literal | Call

_SHOWN_CHARACTERS = 24


def place_in(text: str, position: int) -> str:
    """Describe a position for an error.

    >>> place_in("a + foo(b)", 4)
    'at character 5 (foo(b))'
    """
    rest = " ".join(text[position:].split())
    if len(rest) > _SHOWN_CHARACTERS:
        rest = f"{rest[:_SHOWN_CHARACTERS]}..."
    return f"at character {position + 1} ({rest})" if rest else "at its end"


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @cached_property
    def names(self) -> dict[str, str]:
        """The columns that it reads, each with words for the first place that names it."""
        places: dict[str, str] = {}
        pending = [self.root]
        while pending:
            node = pending.pop()
            if isinstance(node, Name):
                places.setdefault(node.name, place_in(self.text, node.position))
            elif isinstance(node, Call):
                pending.extend(reversed(node.arguments))
        return places

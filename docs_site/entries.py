"""What a page of the reference holds, and how that is written as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """A key, an argument, an attribute or a flag."""

    name: str
    description: str
    value: str = ""
    """What it takes, and its default."""


@dataclass(frozen=True)
class Entry:
    """A class, a function or a command."""

    name: str
    description: str
    signature: str = ""
    """How it is called, as a block of code."""
    row_kind: str = ""
    """The heading of its table's first column, such as `Key`."""
    rows: Sequence[Row] = ()
    note: str = ""
    members: Sequence["Entry"] = ()


@dataclass(frozen=True)
class Page:
    file: str
    title: str
    introduction: str
    entries: Sequence[Entry]


def anchor(heading: str) -> str:
    """Return the name by which a link reaches a heading, on GitHub and in the site."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def markdown(page: Page) -> str:
    blocks = [f"# {page.title}", page.introduction]
    for entry in page.entries:
        blocks += _blocks(entry, level=2)
    return "\n\n".join(block for block in blocks if block) + "\n"


def _blocks(entry: Entry, *, level: int) -> list[str]:
    # Markdown would read the underscores of `__len__` as emphasis.
    heading = entry.name.replace("__", r"\_\_")
    blocks = [f"{'#' * level} {heading}", entry.signature, entry.description, _table(entry), entry.note]
    for member in entry.members:
        blocks += _blocks(member, level=level + 1)
    return blocks


def _table(entry: Entry) -> str:
    if not entry.rows:
        return ""
    lines = [(entry.row_kind, "Value", "Description"), ("---", "---", "---")]
    lines += [(f"`{row.name}`", row.value, " ".join(row.description.split())) for row in entry.rows]
    if not any(row.value for row in entry.rows):
        lines = [(name, description) for name, _, description in lines]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)

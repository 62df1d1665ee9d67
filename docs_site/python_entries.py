"""The entries of functions and classes, from their signatures and docstrings."""

import inspect
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from docs_site.entries import Entry, Row
from docs_site.keys import Links, key_rows
from eventbatch.docstrings import attribute_docstrings, own_docstring
from eventbatch.options import Options

_SPECIAL_METHODS = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__")
_ARGUMENT = re.compile(r"^ {4}\*{0,2}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_LINE_WIDTH = 80


def entry_of(name: str, thing: Any, links: Links) -> Entry:
    if not inspect.isclass(thing):
        return function_entry(name, thing)
    if issubclass(thing, Options):
        return Entry(name, own_docstring(thing), row_kind="Key", rows=key_rows(thing, links))
    return class_entry(name, thing, links)


def function_entry(name: str, function: Callable[..., Any], *, skip: int = 0) -> Entry:
    """Describe a function, without its first `skip` parameters."""
    description, _, section = own_docstring(function).partition("\nArgs:\n")
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"][skip:]
    # A docstring that lists any argument must list them all, so the others get a row with no description.
    described = dict(_ARGUMENT.findall(section))
    rows = [Row(each.name, described.get(each.name, "")) for each in parameters if section]
    return Entry(name, description.strip(), _signature(name, parameters), "Argument", rows)


def class_entry(name: str, cls: type, links: Links, *, is_made_by_users: bool = True) -> Entry:
    """Describe a class, with its attributes and properties in a table and an entry for each method."""
    description = own_docstring(cls)
    rows = [Row(key, text) for key, text in attribute_docstrings(cls).items() if not key.startswith("_")]
    members = []
    for key, member in _public_members(cls).items():
        if isinstance(member, property | cached_property):
            rows.append(Row(key, own_docstring(member)))
        elif inspect.isroutine(member) or inspect.isclass(member):
            members.append(entry_of(f"{cls.__name__}.{key}", getattr(cls, key), links))

    signature = ""
    if is_made_by_users and inspect.isfunction(cls.__init__) and not description.startswith("Made by"):
        signature = function_entry(name, cls.__init__).signature
    return Entry(name, description, signature, "Attribute", rows, members=members)


def _public_members(cls: type) -> dict[str, object]:
    """Return what a class defines, and then what it inherits from other classes of this package."""
    members: dict[str, object] = {}
    for base in cls.__mro__:
        if base.__module__.startswith("eventbatch"):
            members |= {key: member for key, member in vars(base).items() if key not in members}
    public = [key for key in members if not key.startswith("_")]
    return {key: members[key] for key in (*public, *_SPECIAL_METHODS) if key in members}


def _signature(name: str, parameters: list[inspect.Parameter]) -> str:
    """Write a call with each parameter's default. The types are left to editors, where they take no room."""
    plain = [each.replace(annotation=each.empty) for each in parameters]
    call = f"{name}{inspect.Signature(plain)}"
    if len(call) > _LINE_WIDTH:
        parts = [str(each) for each in plain]
        kinds = [each.kind for each in plain]
        if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
            parts.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
        call = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + ")"
    # The manual's tests run each block that is marked `python`, and a signature is no program.
    return f"```py\n{call}\n```"

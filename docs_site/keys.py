"""The keys of a class of options: what each takes, its default and its description."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from docs_site.entries import Row
from eventbatch.encode.encodings import AnyEncoding
from eventbatch.features.inputs import AnyInput
from eventbatch.features.layouts import AnyLayout
from eventbatch.features.targets import AnyTarget
from eventbatch.join.expressions.written import Written
from eventbatch.join.where import Where
from eventbatch.options import Options, key_descriptions
from eventbatch.read.durations import Duration, Offset
from eventbatch.read.options import Location
from eventbatch.read.time_literals import Moment

Links = Mapping[type, str]
"""For each class that has an entry, the link to it."""

_PLAIN_TYPES = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    dict: "mapping",
    list: "list",
    Where: "[conditions](index.md#values)",
}
_NAMED_TYPES = [
    (AnyEncoding, "[encoding](spec-encodings.md)"),
    (AnyInput, "[input](spec-inputs.md)"),
    (AnyLayout, "[layout](spec-layouts.md)"),
    (AnyTarget, "[target](spec-targets.md)"),
    (Duration, "[duration](index.md#values)"),
    (Offset, "[duration](index.md#values)"),
    (Moment, "[time](index.md#values)"),
    (Location, "path"),
    (Written, "[expression](../expressions.md)"),
]


def key_rows(cls: type[Options], links: Links) -> list[Row]:
    """List a class's keys: its `kind`, the required ones, and then the others."""
    fields = cls.model_fields
    descriptions = key_descriptions(cls)
    keys = sorted(fields, key=lambda key: (key != "kind", not fields[key].is_required()))
    return [Row(key, descriptions.get(key, ""), _value(fields[key], links)) for key in keys]


def _value(field: FieldInfo, links: Links) -> str:
    takes = _either(_alternatives(field.rebuild_annotation(), links))
    if field.is_required():
        return f"{takes}; required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Options):
        default = getattr(default, "kind", None)
    if default in (None, "", (), {}) or takes == _as_in_a_spec(default):
        return takes
    return f"{takes}; by default {_as_in_a_spec(default)}"


def _as_in_a_spec(value: object) -> str:
    return f"`{value}`" if isinstance(value, str) else f"`{json.dumps(value)}`"


def _either(alternatives: list[str]) -> str:
    *others, last = dict.fromkeys(alternatives)
    return f"{', '.join(others)} or {last}" if others else last


def _alternatives(hint: Any, links: Links) -> list[str]:
    """Say in words what a type allows. None is left out, since it stands for a key that is not given."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is NoneType:
        return []
    if origin is Annotated:
        # Each named type is known by its validator.
        names = [name for named, name in _NAMED_TYPES if named.__metadata__[0] in hint.__metadata__]
        return names or _alternatives(_written_type(hint), links)
    if origin in (Union, UnionType):
        return [words for argument in arguments for words in _alternatives(argument, links)]
    if origin is Literal:
        return [_as_in_a_spec(value) for value in arguments]
    if origin in (tuple, list):
        return [f"list of {_inner(arguments[0], links)}"]
    if origin is dict:
        # Only fields are two mappings deep.
        return [f"{_inner(arguments[1], links)} by name".replace("by name by name", "by table and field")]
    if hint in links:
        return [links[hint]]
    if getattr(origin or hint, "__name__", "") == "Callable":
        return ["function"]
    return [_PLAIN_TYPES.get(hint, "any value")]


def _written_type(annotated: Any) -> Any:
    """Return the type that a spec writes, which a validator may make wider than the type that is kept."""
    kept = get_args(annotated)[0]
    for validator in annotated.__metadata__:
        if isinstance(validator, pydantic.PlainValidator):
            return validator.json_schema_input_type
        is_before_a_list = isinstance(validator, pydantic.BeforeValidator) and get_origin(kept) is tuple
        if is_before_a_list and isinstance(validator.func("one value"), list | tuple):
            return get_args(kept)[0] | kept
    return kept


def _inner(hint: Any, links: Links) -> str:
    alternatives = _alternatives(hint, links)
    return alternatives[0] if len(set(alternatives)) == 1 else f"({_either(alternatives)})"

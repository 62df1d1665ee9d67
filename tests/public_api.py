"""List all that programs may rely on: names, signatures, spec keys and command-line flags.

    python -m tests.public_api > tests/public_api.txt

A line may be added. One that a release had must stay, unless its replacement takes all that it took.
"""

import dataclasses
import dis
import inspect
import typing
from functools import cached_property
from types import ModuleType

import pydantic
import typer

import eventbatch as eb
from eventbatch.encode.encodings.id_space import Token
from eventbatch.load.loader import BatchProfile
from eventbatch.pipeline.serving.deployment import Difference
from eventbatch.pipeline.serving.encoder_info import EncoderView
from eventbatch.pipeline.serving.requirements import Fetch, Requirements, TableRequirements
from eventbatch.preview.display import Preview
from eventbatch.storage import FilterRecord
from eventbatch.tools import cli
from eventbatch.tools.audit.leaks import Audit

_SPECIAL = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__")
RETURNED = (Audit, BatchProfile, EncoderView, FilterRecord, Preview, Token)
RETURNED += (Difference, Fetch, Requirements, TableRequirements)
"""Programs get these and read them, but never import or make them."""


def _shown(value):
    if isinstance(value, pydantic.BaseModel):
        return f"{type(value).__name__}()"
    return value.__name__ if callable(value) and hasattr(value, "__name__") else repr(value)


def _signature(function):
    """Annotations are left out: they are no promise, and print differently in each version of Python."""
    parts, is_keyword_only = [], False
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not is_keyword_only:
            parts.append("*")
        is_keyword_only = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={_shown(parameter.default)}"
        parts += [] if parameter.name == "self" else [f"{stars}{parameter.name}{default}"]
    return f"({', '.join(parts)})"


def _literals(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [value for inner in typing.get_args(hint) for value in _literals(inner)]


def _keys(name, options):
    """A spec's classes promise their keys. Their methods are how eventbatch does its work."""
    for key, field in options.model_fields.items():
        default = "" if field.is_required() else f" = {_shown(field.get_default(call_default_factory=True))}"
        values = _literals(field.annotation) if key != "kind" else []
        yield f"{name}.{key}{default}" + (f", one of {values}" if values else "")


def _attributes(cls):
    """List the fields that a class declares, or else what its `__init__` sets."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, tuple):
        return cls._fields
    inits = [vars(base).get("__init__") for base in cls.__mro__ if base.__module__.startswith("eventbatch")]
    return [step.argval for init in inits if init for step in dis.get_instructions(init) if step.opname == "STORE_ATTR"]


def _members(name, cls):
    own = [base for base in reversed(cls.__mro__) if base.__module__.startswith("eventbatch")]
    members = {key: member for base in own for key, member in vars(base).items()}
    yield from (f"{name}.{key}" for key in _attributes(cls) if not key.startswith("_"))
    for key, member in sorted(members.items()):
        if (key.startswith("_") and key not in _SPECIAL) or key.startswith("model_"):
            continue
        if isinstance(member, property | cached_property):
            yield f"{name}.{key}"
        elif inspect.isroutine(member):
            yield f"{name}.{key}{_signature(getattr(cls, key))}"


def _methods_to_define(name, cls):
    yield f"{name}.reads_text = {cls.reads_text}"
    yield from (f"{name}.{key}{_signature(getattr(cls, key))}" for key in ("fit", "encode", "id_values"))


def _describe(name, thing):
    if isinstance(thing, ModuleType):
        for key in sorted(thing.__all__):
            yield from _describe(f"{name}.{key}", getattr(thing, key))
    elif inspect.isclass(thing):
        is_options = issubclass(thing, pydantic.BaseModel)
        is_made_for_users = is_options or issubclass(thing, Exception) or (thing.__doc__ or "").startswith("Made by")
        yield name if is_made_for_users else f"{name}{_signature(thing)}"
        yield from _keys(name, thing) if is_options else ()
        yield from _methods_to_define(name, thing) if thing is eb.encodings.CustomEncoding else ()
        yield from _members(name, thing) if not is_options or name == "eventbatch.Spec" else ()
    else:
        yield f"{name}{_signature(thing)}" if callable(thing) else name


def _commands(name, command):
    flags = [" | ".join(each.opts + each.secondary_opts) for each in command.params]
    yield f"$ {name}" + "".join(f" [{flag}]" for flag in flags)
    for key, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(f"{name} {key}", inner)


def _returned():
    for cls in RETURNED:
        yield from (_keys if issubclass(cls, pydantic.BaseModel) else _members)(cls.__name__, cls)


def listing():
    lines = [*_describe("eventbatch", eb), *_returned(), *_commands("eventbatch", typer.main.get_command(cli.app))]
    return list(dict.fromkeys(lines))


if __name__ == "__main__":
    print("\n".join(listing()))

"""`Options`, the base of every class in a spec, and helpers for trees of options.

pydantic does the validation. `plain_errors` turns its report into an `EventbatchError`.
"""

import hashlib
import json
import numbers
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import pydantic
from pydantic_core import PydanticCustomError

from eventbatch.docstrings import attribute_docstrings, own_docstring
from eventbatch.errors import EventbatchError, choices
from eventbatch.option_messages import OPTION_ERROR, describe

_Options = TypeVar("_Options", bound="Options")


def _whole_number(value: object) -> int:
    """Accept an integer, also in quotes. Unlike pydantic, accept no boolean and no float."""
    # Templates and environment variables put numbers in quotes.
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,19})", value):
        return int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"expected a whole number, got {value!r}.")
    return int(value)


Integer = Annotated[int, pydantic.BeforeValidator(_whole_number)]
Natural = Annotated[Integer, pydantic.Field(ge=0, lt=2**63)]
"""A whole number from 0 that fits in an int64, such as a seed."""
Count = Annotated[Integer, pydantic.Field(ge=1, lt=2**31)]
"""A whole number from 1 that fits in an int32, such as a size."""


def option_error(key: str, message: str) -> PydanticCustomError:
    """Make the error that a validator raises about `key`, a dotted path below the validator's own class."""
    context = {"key": _escape_surrogates(key), "message": _escape_surrogates(message)}
    return PydanticCustomError(OPTION_ERROR, "{message}", context)


def _escape_surrogates(text: str) -> str:
    """Make text valid UTF-8, which pydantic requires. A name from a user's file may not be."""
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn pydantic's report into an `EventbatchError` with one line for each problem."""
    try:
        yield
    except pydantic.ValidationError as error:
        raise EventbatchError("\n".join(describe(error.errors()))) from None


class _UnnamedOptionError(EventbatchError, TypeError):
    """Also a `TypeError`, as Python raises for arguments that do not fit."""


class _FrozenOptionError(EventbatchError, ValueError):
    """Also a `ValueError`, as pydantic raises for a change to a frozen model."""


def key_descriptions(cls: type[pydantic.BaseModel]) -> dict[str, str]:
    """Return what each key means, from its field's `description` or the docstring below it. Some may have neither."""
    docstrings = attribute_docstrings(cls)
    descriptions = {key: field.description or docstrings.get(key, "") for key, field in cls.model_fields.items()}
    return {key: " ".join(text.split()) for key, text in descriptions.items() if text}


def _docstring_with_keys(cls: type[pydantic.BaseModel]) -> str:
    lines = [
        textwrap.fill(f"{key}: {text}", width=100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for key, text in key_descriptions(cls).items()
    ]
    if not lines:
        return own_docstring(cls)
    return "\n".join([own_docstring(cls), "", "Keys:", *lines]).lstrip()


# mypy only checks the arguments of a model's constructor if the model has pydantic's own metaclass.
if TYPE_CHECKING:
    _ModelWithPlainErrors = pydantic.BaseModel
else:

    class _PlainErrorsMeta(type(pydantic.BaseModel)):
        def __call__(cls, /, *unnamed: object, **options: Any) -> Any:
            """Wrap a direct call such as `Buckets(bins=0)` in `plain_errors`.

            Overriding `__init__` would not do. pydantic would call it for nested options too, and their errors would
            lose their place in the spec.
            """
            if unnamed:
                keys = ", ".join(cls.model_fields)
                raise _UnnamedOptionError(f"{cls.__name__} takes its options by name, as key=value. They are: {keys}.")
            with plain_errors():
                return super().__call__(**options)

        # `help()` reads this. It is a property so that no source is parsed until then.
        __doc__ = property(_docstring_with_keys, vars(type)["__doc__"].__set__)

    class _ModelWithPlainErrors(pydantic.BaseModel, metaclass=_PlainErrorsMeta):
        def __setattr__(self, name: str, value: object) -> None:
            try:
                super().__setattr__(name, value)
            except pydantic.ValidationError:
                kind = type(self).__name__
                raise _FrozenOptionError(f"{name}: a {kind} is frozen. Make a new one with this value.") from None


class Options(_ModelWithPlainErrors):
    """Typed, frozen options. An unknown key is an error that suggests the nearest known one."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys_are_known(cls, data: object) -> object:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise option_error(str(key), f"unknown key {choices(key, cls.model_fields)}")
        return data

    @pydantic.model_serializer(mode="wrap")
    def _keep_kind(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        """Always write `kind`. It has its default value, and so would be lost whenever defaults are left out."""
        kind = getattr(self, "kind", None)
        if not kind:
            return dump(self)
        return {"kind": kind, **dump(self)}


def kind_of(cls: type[Options]) -> str:
    """Return the name by which a spec asks for a class: the default of its key `kind`."""
    kind: str = cls.model_fields["kind"].default
    return kind


def by_kind(*classes: type[Options]) -> pydantic.BeforeValidator:
    """Return a validator that picks one of `classes` by the key `kind`."""
    classes_by_kind = {kind_of(cls): cls for cls in classes}

    def validate(value: object) -> object:
        if isinstance(value, classes):
            return value
        return parse_by_kind(value, classes_by_kind)

    return pydantic.BeforeValidator(validate)


def parse_by_kind(value: object, classes_by_kind: Mapping[str, type[Options]], *, if_unknown: str = "") -> Options:
    """Validate a mapping as the class that its key `kind` names. A bare name stands for `{kind: name}`.

    `if_unknown` is advice to add to the error for a kind that is not among the classes.
    """
    options = {"kind": value} if isinstance(value, str) else value
    if not isinstance(options, Mapping) or "kind" not in options:
        raise ValueError(f"needs a `kind`: one of {', '.join(classes_by_kind)}.")
    kind = options["kind"]
    if not isinstance(kind, str) or kind not in classes_by_kind:
        raise ValueError(f"unknown kind {kind!r} {choices(kind, classes_by_kind)} {if_unknown}".rstrip())
    return classes_by_kind[kind].model_validate(options)


def walk(node: object, place: str = "") -> Iterator[tuple[str, object]]:
    """Yield `node` and everything below it in options and dicts, each after its dotted place.

    >>> list(walk({"layout": {"width": 8}}))
    [('', {'layout': {'width': 8}}), ('layout', {'width': 8}), ('layout.width', 8)]
    """
    yield place, node
    if isinstance(node, Options | dict):
        # A pydantic model yields its keys and values when it is iterated over.
        for key, child in dict(node).items():
            child_place = f"{place}.{key}".lstrip(".")
            yield from walk(child, child_place)


def rewritten(options: _Options, change: Callable[[Options], Options]) -> _Options:
    """Return a copy in which `change` has been applied to all options, the innermost first. Nothing is validated."""

    def rewrite(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: rewrite(child) for key, child in node.items()}
        if not isinstance(node, Options):
            return node
        children = {key: rewrite(child) for key, child in node if isinstance(child, Options | dict)}
        return change(node.model_copy(update=children))

    copy: _Options = rewrite(options)
    return copy


def fingerprint(content: object) -> str:
    """Hash JSON-like content. The order of keys counts, as it does in a spec."""
    text = json.dumps(content, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()

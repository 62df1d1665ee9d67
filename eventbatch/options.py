"""`Options`, the base of every class in a spec, and helpers for trees of options.

pydantic does the validation. `plain_errors` turns its report into an `EventbatchError`.
"""

import hashlib
import json
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import pydantic
from pydantic_core import ErrorDetails, PydanticCustomError

from eventbatch.errors import EventbatchError, choices, counted, suggestion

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


# mypy only checks the arguments of a model's constructor if the model has pydantic's own metaclass.
if TYPE_CHECKING:
    _ModelWithPlainErrors = pydantic.BaseModel
else:

    class _PlainErrorsMeta(type(pydantic.BaseModel)):
        """Wraps a direct call such as `Buckets(bins=0)` in `plain_errors`.

        Overriding `__init__` would not do. pydantic would call it for nested options too, and their errors would lose
        their place in the spec.
        """

        def __call__(cls, /, *unnamed: object, **options: Any) -> Any:
            if unnamed:
                keys = ", ".join(cls.model_fields)
                raise _UnnamedOptionError(f"{cls.__name__} takes its options by name, as key=value. They are: {keys}.")
            with plain_errors():
                return super().__call__(**options)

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


# pydantic's errors, worded for users

OPTION_ERROR = "option_error"
"""The type by which pydantic's report marks an error that `option_error` made."""

_Place = tuple[int | str, ...]

_MEMBER = re.compile(
    r"constrained-(int|float|str|bytes)"
    r"|(function-\w+|literal|tuple|list|set|frozenset|dict|union|nullable|is-instance|lax-or-strict|\w+-enum)\[.*\]"
)
_PLAIN_MEMBERS = ("bool", "int", "float", "str")
_OF_THE_KEY = "[key]"
"""Ends the place of an error that is about a mapping's key, and not about its value."""
_NOT_JSON = "invalid-json-value"

_TYPES_BY_EXPECTATION = {
    "true or false": ("bool_type", "bool_parsing"),
    "a whole number": ("int_type", "int_parsing", "int_parsing_size", "int_from_float"),
    "a number": ("float_type", "float_parsing"),
    "a finite number": ("finite_number",),
    "text": ("string_type",),
    "text in valid Unicode": ("string_unicode",),
    "a path": ("path_type",),
    "a function": ("callable_type",),
    "a list": ("list_type", "tuple_type", "set_type", "frozen_set_type"),
    "a mapping, as in {name: value}": ("dict_type", "mapping_type", "model_type", "dataclass_type"),
    "text, a number, true, false or null, or a list or a mapping of those": (_NOT_JSON,),
}
_EXPECTED = {kind: words for words, kinds in _TYPES_BY_EXPECTATION.items() for kind in kinds}


def describe(errors: Sequence[ErrorDetails]) -> list[str]:
    """Return a line `dotted.place: what is wrong` for each value that has a problem."""
    errors_by_place: dict[_Place, list[ErrorDetails]] = defaultdict(list)
    for error, place in zip(errors, _places(errors), strict=True):
        errors_by_place[place].append(error)

    # pydantic leaves a faulty item out of its list, and then finds the list too short, or not of a union's other type.
    parents = {place[:length] for place in errors_by_place for length in range(len(place))}
    lines = []
    for place, own_errors in errors_by_place.items():
        if place in parents and all(_is_about_shape(error) for error in own_errors):
            continue
        keys = [*place, own_errors[0].get("ctx", {}).get("key", "")]
        dotted = ".".join(str(key) for key in keys if key not in ("", _OF_THE_KEY))
        message = _message(own_errors)
        if _OF_THE_KEY in place:
            message = f"as a name, {message}"
        lines.append(f"{dotted}: {message}" if dotted else message)
    return lines


def _is_about_shape(error: ErrorDetails) -> bool:
    return error["type"] == "too_short" or error["type"] in _EXPECTED


def _places(errors: Sequence[ErrorDetails]) -> list[_Place]:
    """Return each error's place, without the names of union members."""
    # A user's own key may look like a member's name. But a union's members all fail together, so none stands alone.
    members_by_place: dict[_Place, set[object]] = defaultdict(set)
    for error in errors:
        location = error["loc"]
        for depth, key in enumerate(location):
            if _MEMBER.fullmatch(str(key)) or _may_be_plain_member(error, depth):
                members_by_place[location[:depth]].add(key)

    places = []
    for error in errors:
        location = error["loc"]
        keys = []
        for depth, key in enumerate(location):
            members = members_by_place.get(location[:depth], set())
            is_member = key in members and len(members) > 1
            is_json_level = error["type"] == _NOT_JSON and key in ("list", "dict") and depth < len(location) - 1
            if not (is_member or is_json_level):
                keys.append(key)
        places.append(tuple(keys))
    return places


def _may_be_plain_member(error: ErrorDetails, depth: int) -> bool:
    """Say whether the place ends here in a type's name, and the error is one that this type gives."""
    key = error["loc"][depth]
    if key not in _PLAIN_MEMBERS or depth < len(error["loc"]) - 1:
        return False
    return error["type"].startswith((str(key), "finite_number", "string_unicode"))


def _message(errors: list[ErrorDetails]) -> str:
    """Word the errors of one value. There are several if the value fits no member of a union."""
    # A member that has more to say than "not of my type" is the one that the user meant.
    for error in errors:
        if error["type"] not in _EXPECTED and error["type"] != "literal_error":
            return _specific_message(error)

    value = errors[0]["input"]
    expected = list(dict.fromkeys(_EXPECTED.get(error["type"]) or error["ctx"]["expected"] for error in errors))
    if "a whole number" in expected and ("a number" in expected or "a finite number" in expected):
        expected.remove("a whole number")
    words = re.findall(r"'([^']*)'", " ".join(expected))
    if words:
        return f"should be {', or '.join(expected)}, got {value!r:.80}.{suggestion(value, words)}"
    return f"expected {', or '.join(expected)}, got {value!r:.80}."


def _specific_message(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == OPTION_ERROR:
        return str(context["message"])
    if kind in ("value_error", "assertion_error"):
        return str(context["error"])
    if kind == "sequence_str" or (kind == "is_instance_of" and context["class"] == "Sequence"):
        return f"expected a list, got {error['input']!r:.80}."
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "too_short":
        return f"needs at least {counted(context['min_length'], 'item')}, got {error['input']!r:.80}."
    if kind == "too_long":
        return f"may have at most {counted(context['max_length'], 'item')}, got {error['input']!r:.80}."
    # What is left is plain already, as in "Input should be greater than 0". But an input is something else here.
    return f"{error['msg'].removeprefix('Input ')}, got {error['input']!r:.80}."

"""Word pydantic's errors for users, each after the dotted place of its key.

pydantic speaks of inputs, tuples and instances. For a union it reports one error for each member, at a place that ends
in a name of its own for that member, such as `equals.constrained-int`. Here those become one line about `equals`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from pydantic_core import ErrorDetails

from eventbatch.errors import counted, suggestion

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

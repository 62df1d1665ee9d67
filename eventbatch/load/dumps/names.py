"""A dump's file name holds all that it is found by: `key=value` pairs, joined by three underscores."""

import numbers
import re
from collections.abc import Mapping
from typing import TypeAlias
from urllib.parse import unquote

from eventbatch.errors import EventbatchError

Tag: TypeAlias = bool | int | float | str

OURS, SGLANG = ".safetensors", ".pt"
COUNTERS = ("step", "rank", "dump_index")
OLDER_NAMES_OF_STEP = ("forward_pass_id", "curr_step")
"""What earlier versions of SGLang call the step."""
ADDED_COLUMNS = ("duplicate_index", "filename")

_LONGEST_NAME = 255
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_FLOAT = re.compile(r"-?(\d+\.\d+(e[-+]\d+)?|\de[-+]\d+|inf)", re.ASCII)
_WORDS = {"True": True, "False": False, "None": None}
# One underscore between two other characters cannot be taken for a part of the separator.
_UNSAFE = re.compile(r"[^A-Za-z0-9._+-]|^_|_\Z|_(?=_)")


def typed(text: str) -> Tag | None:
    """Read a value that Python wrote with `str`.

    >>> [typed(text) for text in ("7", "007", "1e-05", "True", "None")]
    [7, '007', 1e-05, True, None]
    """
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and str(float(text)) == text:
        return float(text)
    return _WORDS.get(text, text)


def as_tag(key: str, value: object) -> Tag | None:
    """Take a plain value, or a NumPy or torch scalar."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()  # type: ignore[attr-defined]
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    raise EventbatchError(f"the tag {key!r} is a {type(value).__name__}. Use text, a number, a boolean or None.")


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="backslashreplace"))


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: _percent(match[0]), text)


def _spell(value: Tag) -> str:
    text = _escape(str(value))
    # An escaped first letter keeps the text "7" from being read as a number.
    return _percent(text[0]) + text[1:] if isinstance(value, str) and typed(text) != text else text


def file_name(tags: Mapping[str, Tag]) -> str:
    """Write a name that holds no separator of paths or of pairs, whatever the tags hold.

    >>> file_name({"name": "../a___b", "layer": "7", "head": 7})
    'name=..%2Fa%5F%5F_b___layer=%37___head=7.safetensors'
    """
    name = "___".join(f"{_escape(key)}={_spell(value)}" for key, value in tags.items()) + OURS
    if len(name) > _LONGEST_NAME:
        raise EventbatchError(f"the name and tags make a file name of over {_LONGEST_NAME} letters. Shorten them.")
    return name


def parse(name: str) -> dict[str, Tag]:
    """Read a file name of ours or of SGLang's, which escapes nothing. Raise `ValueError` if it is malformed."""
    name.encode()  # A name that is not UTF-8 raises a kind of ValueError.
    is_ours = name.endswith(OURS)
    pairs = [pair.partition("=") for pair in re.split("___(?!_)", name.removesuffix(OURS if is_ours else SGLANG))]
    if not all(key and equals for key, equals, _ in pairs):
        raise ValueError("it is not made of key=value pairs")
    values = {key: text if key == "name" else typed(text) for key, _, text in pairs}
    if is_ours and "%" in name:
        values = {unquote(key): unquote(v) if isinstance(v, str) else v for key, v in values.items()}
    if len(values) < len(pairs) or any(key in values for key in ADDED_COLUMNS):
        raise ValueError("a key is repeated or reserved")
    for older_name in OLDER_NAMES_OF_STEP:
        if "step" not in values and older_name in values:
            values["step"] = values.pop(older_name)
    if "name" not in values or any(type(values.get(key)) is not int for key in COUNTERS):
        raise ValueError(f"it lacks a name, or a whole number for one of {', '.join(COUNTERS)}")
    return {key: value for key, value in values.items() if value is not None}


def describe(tags: Mapping[str, object]) -> str:
    rest = ", ".join(f"{key}={value!r}" for key, value in tags.items() if key != "name")
    return f"{tags['name']!r} ({rest})" if rest else repr(tags["name"])

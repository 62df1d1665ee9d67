"""Functions of text, and of the lists that splitting it gives.

They run on the host, once for each distinct value or combination of values. The rows then look their results up.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import split_nulls
from eventbatch.backend.device_ragged import appended
from eventbatch.errors import EventbatchError
from eventbatch.join.expressions.coercion import as_integer, as_text
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.to_text import to_text
from eventbatch.join.expressions.values import Items, Type, Value, both, flagged, wrong_types
from eventbatch.read.arrow import TEXT


def _by_arrow(scope: Scope, kind: Type, compute: Callable[..., pa.Array], *values: Value) -> Value:
    """Apply a function of Arrow arrays to the distinct combinations of `values`."""
    codes, columns = scope.distinct(values)
    results = compute(*columns)
    present = both(*(value.present for value in values))
    if kind is Type.TEXT:
        return Value(kind, codes, present, words=results)
    if kind is not Type.LIST:
        return Value(kind, scope.look_up(split_nulls(results)[0], codes), present)
    items = results.values.dictionary_encode()
    words = Value(Type.TEXT, scope.backend.upload(items.indices.to_numpy()), words=items.dictionary)
    return Value(kind, codes, present, items=Items(scope.backend.upload(results.offsets.to_numpy()), words))


def _by_python(scope: Scope, kind: Type, compute: Callable[..., object], *values: Value) -> Value:
    """Apply a function of single values, for what Arrow lacks or means otherwise."""

    def on_arrays(*columns: pa.Array) -> pa.Array:
        combinations = zip(*(column.to_pylist() for column in columns), strict=True)
        results = [None if None in arguments else compute(*arguments) for arguments in combinations]
        return pa.array(results, TEXT if kind is Type.TEXT else pa.large_list(TEXT))

    return _by_arrow(scope, kind, on_arrays, *values)


def lower(scope: Scope, text: Value) -> Value:
    return _by_arrow(scope, Type.TEXT, pc.utf8_lower, as_text(scope, text))


def upper(scope: Scope, text: Value) -> Value:
    return _by_arrow(scope, Type.TEXT, pc.utf8_upper, as_text(scope, text))


def length(scope: Scope, value: Value) -> Value:
    """Count the characters of a text, or the items of a list."""
    if value.items is not None:
        offsets = value.items.offsets
        return Value(Type.INTEGER, offsets[value.data + 1] - offsets[value.data], value.present)
    return _by_arrow(scope, Type.INTEGER, pc.utf8_length, as_text(scope, value))


@cache
def _spaces() -> str:
    """The characters that `trim` removes by default. Tabs and line breaks are not among them."""
    return "".join(letter for letter in map(chr, range(0x3001)) if unicodedata.category(letter) == "Zs")


def trim(scope: Scope, text: Value, characters: Value | None = None) -> Value:
    if characters is None:
        return _by_arrow(scope, Type.TEXT, lambda words: pc.utf8_trim(words, _spaces()), as_text(scope, text))
    return _by_python(scope, Type.TEXT, str.strip, as_text(scope, text), as_text(scope, characters))


def concatenate(scope: Scope, left: Value, right: Value) -> Value:
    """`||` takes any values that can be written as text."""

    def join(first: pa.Array, second: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(first, second, pa.scalar("", TEXT))

    return _by_arrow(scope, Type.TEXT, join, to_text(scope, left), to_text(scope, right))


def substring(scope: Scope, text: Value, *bounds: Value) -> Value:
    return _by_python(scope, Type.TEXT, _substring, as_text(scope, text), *(as_integer(scope, each) for each in bounds))


def _substring(text: str, start: int, count: int = 2**32) -> str:
    """Count from 1, or if `start` is negative from the end. A negative `count` takes the characters before `start`.

    >>> _substring("hello", 2, 3), _substring("hello", -2), _substring("hello", 3, -2)
    ('ell', 'lo', 'he')
    """
    first = len(text) + start if start < 0 else start - 1
    low, high = sorted((first, first + count))
    return text[max(low, 0) : max(high, 0)]


def replaced(scope: Scope, *texts: Value) -> Value:
    def compute(text: str, old: str, new: str) -> str:
        return text.replace(old, new) if old else text

    return _by_python(scope, Type.TEXT, compute, *(as_text(scope, text) for text in texts))


def _split(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text)


def string_split(scope: Scope, text: Value, separator: Value) -> Value:
    return _by_python(scope, Type.LIST, _split, as_text(scope, text), as_text(scope, separator))


def split_part(scope: Scope, text: Value, separator: Value, position: Value) -> Value:
    """Count from 1, or from -1 at the end. A part that is not there is empty."""

    def compute(whole: str, between: str, number: int) -> str:
        parts = _split(whole, between)
        return parts[number - (number > 0)] if 0 < abs(number) <= len(parts) else ""

    arguments = as_text(scope, text), as_text(scope, separator), as_integer(scope, position)
    return _by_python(scope, Type.TEXT, compute, *arguments)


def item(scope: Scope, lists: Value, position: Value) -> Value:
    """`list[position]`. Count from 1, or from -1 at the end. An item that is not there is missing."""
    if lists.items is None:
        raise wrong_types("`[...]` with a number needs a list, and got {}.", lists)
    numbers = as_integer(scope, position).data
    offsets = lists.items.offsets
    starts, stops = offsets[lists.data], offsets[lists.data + 1]
    rows = scope.xp.where(numbers < 0, stops + numbers, starts + numbers - 1)
    is_there = flagged((rows >= starts) & (rows < stops), lists.present, position.present)
    rows = scope.xp.where(is_there, rows, 0)

    def taken(items: Value) -> Value:
        # The list may have no items at all, so there is one more to point at.
        data = appended(items.data, 0, scope.backend)[rows]
        present = None if items.present is None else appended(items.present, False, scope.backend)[rows]
        words = None if items.words is None else pa.concat_arrays([items.words, pa.nulls(1, TEXT)])
        written = items.written and taken(items.written)
        present = flagged(is_there, present)
        return Value(items.type, data, present, items.digits, words, written=written, is_untyped=items.is_untyped)

    return taken(lists.items.values)


def like(scope: Scope, text: Value, pattern: Value, *, ignores_case: bool = False) -> Value:
    """`%` stands for any characters and `_` for one. No character escapes them."""
    written = _constant(pattern, "the pattern")
    if ignores_case:
        text = lower(scope, text)
        written = pc.utf8_lower(written).as_py()
    regex = "".join({"%": ".*", "_": "."}.get(letter, f"\\x{{{ord(letter):x}}}") for letter in written)
    return _by_arrow(
        scope, Type.BOOLEAN, lambda words: pc.match_substring_regex(words, rf"(?s)\A{regex}\z"), as_text(scope, text)
    )


def regexp_extract(scope: Scope, text: Value, pattern: Value, group: Value | None = None) -> Value:
    """Return a group of the first match, or the empty text. The syntax is RE2's, which needs only linear time."""
    regex = _constant(pattern, "the pattern")
    number = 0 if group is None else group.literal
    if type(number) is not int or not 0 <= number <= 9:
        raise EventbatchError("the group must be a number from 0 to 9.")

    def extract(words: pa.Array) -> pa.Array:
        # Arrow extracts only groups that have names. So this replaces the whole text by the group.
        whole = rf"\A(?s:.*?)({'?:' if number else ''}{regex})(?s:.*)"
        matches = pc.match_substring_regex(words, regex)
        return pc.if_else(matches, pc.replace_substring_regex(words, whole, f"\\{number or 1}"), "")

    try:
        extract(pa.array([""], TEXT))
    except pa.ArrowInvalid as error:
        reason = re.sub("Invalid replacement string.*", f"it has no group {number}", str(error))
        raise EventbatchError(f"the pattern {regex!r:.60} cannot be used ({reason}).") from None
    return _by_arrow(scope, Type.TEXT, extract, as_text(scope, text))


def _constant(value: Value, noun: str) -> str:
    if not value.is_quoted:
        raise EventbatchError(f"{noun} must be text in single quotes.")
    return str(value.literal)

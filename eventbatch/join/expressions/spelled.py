"""Find the type that a column of text spells, and read it as that."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import split_nulls, valid_flags
from eventbatch.errors import EventbatchError
from eventbatch.join.expressions import from_text
from eventbatch.join.expressions.from_text import Parsed
from eventbatch.join.expressions.integers import GREATEST
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import DAY, Type, Value, flagged
from eventbatch.read import types

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_TIME_SHAPES = {
    Type.DATE: f"^{_DATE}$",
    Type.TIMESTAMP: f"^{_DATE}([ T]{_TIME})?$",
    Type.TIMESTAMPTZ: rf"^{_DATE}[ T]{_TIME}(Z| ?UTC|[-+]\d\d(:?\d\d)?)$",
    Type.TIME: f"^{_TIME}Z?$",
    Type.INTERVAL: r"^-?\d+ microseconds$",
}
"""The last is how a source gives an expression its column of durations."""
_OTHER_DATE = r"^\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}\b|^\d\d?/\d\d?/\d\d\b"

_PLAIN_TYPES = {Type.BOOLEAN: pa.bool_(), Type.INTEGER: pa.int64(), Type.DOUBLE: pa.float64()}
_TRIED_FIRST = 16


def _cleaned(text: Value, words: pa.Array) -> pa.Array:
    return types.without_null_spellings(words) if text.is_untyped else words


def typed(scope: Scope, name: str, text: Value) -> Value:
    """Return the text as the type that all of its dictionary spells, or else as it is."""
    # The first few values rule most types out.
    words = text.words.drop_null()
    first = _cleaned(text, words[:_TRIED_FIRST]).drop_null()
    if not len(first):
        first = _cleaned(text, words).drop_null()[:_TRIED_FIRST]
    if not len(first):
        return replace(scope.missing(), written=text)

    candidates = [kind for kind, shape in _TIME_SHAPES.items() if types.all_match(first, shape)]
    if text.is_untyped and not candidates:
        inferred = types.infer(first, category=False)
        if _parse_plain(first, inferred) is not None:
            inferred = types.infer(words, category=False)
            candidates = [kind for kind, arrow_type in _PLAIN_TYPES.items() if arrow_type == inferred]
        # Floats would merge ids that are too long for an integer.
        if candidates == [Type.DOUBLE] and types.all_match(_cleaned(text, words), r"^[-+]?\d+$"):
            candidates = []
    if Type.DATE in candidates and not types.all_match(_cleaned(text, words), _TIME_SHAPES[Type.DATE]):
        candidates.remove(Type.DATE)
    for kind in candidates:
        value = read_as(scope, text, kind, None)
        if value is not None:
            return value
    remark = f"{name!r} holds text such as {_example(text, candidates or [Type.DOUBLE])!r:.60}."
    if types.all_match(first, _OTHER_DATE):
        return replace(text, remark=f"{remark} `strptime` reads such dates.", has_unread_dates=True)
    return replace(text, remark=remark)


def _example(text: Value, candidates: list[Type]) -> object:
    """Find a value that keeps the column from having a type."""
    words = _cleaned(text, text.words[:100_000]).drop_null()
    is_valid = from_text.parse(words, candidates[-1]).is_valid
    return words[int(is_valid.argmin())].as_py() if len(words) else None


def _parse_plain(words: pa.Array, arrow_type: pa.DataType) -> Parsed | None:
    """Read numbers as everywhere else in a CSV file."""
    with suppress(EventbatchError):
        return Parsed(*split_nulls(types.convert_values(words, arrow_type, parse=True)))
    return None


def read_as(scope: Scope, text: Value, kind: Type, digits: int | None) -> Value | None:
    """Return None unless every value converts exactly. With no `digits`, a timestamp gets those that it needs."""
    if kind is Type.TEXT:
        return text
    words = _cleaned(text, text.words)
    if kind in _TIME_SHAPES:
        parsed = _parse_times(words, kind)
    else:
        parsed = _parse_plain(words, _PLAIN_TYPES.get(kind, pa.float32()))
    if parsed is None:
        return None

    values = parsed.values
    has_nanos = kind is not Type.TIME and parsed.nanos is not None and bool(parsed.nanos[parsed.is_valid].any())
    if digits is None:
        digits = 9 if has_nanos else 0
    if digits and np.abs(values[parsed.is_valid]).max(initial=0) < GREATEST // 1000:
        values = values * 1000 + (0 if parsed.nanos is None else parsed.nanos)
    elif digits or has_nanos:
        return None

    # `NA` among numbers is missing, for text functions too.
    if (parsed.is_valid != valid_flags(text.words)).any():
        present = flagged(scope.look_up(parsed.is_valid, text.data), text.present)
        text = replace(text, present=present, words=pc.if_else(parsed.is_valid, text.words, None))
    data = scope.look_up(values.astype(np.float64) if kind is Type.FLOAT else values, text.data)
    return Value(kind, data, text.present, digits, written=text)


def _parse_times(words: pa.Array, kind: Type) -> Parsed | None:
    """A time at midnight will do as a date."""
    read = Type.TIMESTAMP if kind is Type.DATE else kind
    if not types.all_match(words, _TIME_SHAPES[read]):
        return None
    parsed = from_text.parse(words, read)
    if (parsed.is_valid != valid_flags(words)).any():
        return None
    if kind is Type.DATE and (parsed.values[parsed.is_valid] % DAY).any():
        return None
    return parsed

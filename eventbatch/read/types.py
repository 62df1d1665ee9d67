"""Column types: infer them for CSV text, and convert between them exactly or not at all."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists, Numbers, is_plain
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import whole_numbers
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.errors import BadValueError
from eventbatch.read.number_text import plain_numbers, with_decimal_points

DECLARABLE = {"text": TEXT, "integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}

ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)

_NULL_SPELLINGS = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"], TEXT)
_TRUE_SPELLINGS = r"(?i)^(t|y|yes|on)$"
_FALSE_SPELLINGS = r"(?i)^(f|n|no|off)$"
_TRIED_FIRST = 16
_INTEGER = r"^[-+]?\d+$"
_CLEAR_FLOAT = r"^-?\d+\.(\d\d?|\d{4,})$"
"""A number whose point cannot be a mark between thousands."""
_PLAIN_INTEGER = r"^(0|-?[1-9]\d*)$"
PLAIN_FLOAT = r"^-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?(e[-+]?\d+)?$"
"""A float as programs write one. `250.10` and `038.9` are codes."""


def type_name(kind: pa.DataType) -> str:
    return {TEXT: "text", BYTES: "bytes"}.get(kind, str(kind))


def without_null_spellings(text: pa.Array) -> pa.Array:
    """Trim text that stands for numbers or times, and make `NA`, `NULL` and the like null."""
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), _NULL_SPELLINGS), None, trimmed)


def all_match(text: pa.Array, pattern: str) -> bool:
    # The first few values usually show that the answer is no.
    parts = [text[:_TRIED_FIRST], text] if len(text) > 100 * _TRIED_FIRST else [text]
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def attempt(convert: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array | None:
    """Return `convert(values)`, or None if Arrow cannot convert them."""
    try:
        # Arrow words a message for every value that it rejects, so a hopeless column is best found by its start.
        if len(values) > 100 * _TRIED_FIRST:
            convert(values[:_TRIED_FIRST])
        return convert(values)
    except ARROW_ERRORS:
        return None


def first_failing(convert: Callable[[pa.Array], pa.Array], values: pa.Array) -> object:
    """Bisect for a value on which `convert` fails, since Arrow does not say which it was."""
    values = values.drop_null()
    while len(values) > 1:
        half = len(values) // 2
        values = values[:half] if attempt(convert, values[:half]) is None else values[half:]
    try:
        return values[0].as_py()
    except (ValueError, OverflowError):
        return str(values.cast(TEXT)[0])


def _exactly(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind) != pa.types.is_timestamp(values.type):
        raise pa.ArrowInvalid("a time is not a number")
    # Arrow refuses integers beyond a float's unbroken range, even those that it holds exactly.
    converted = values.cast(kind, safe=not pa.types.is_floating(kind))
    if pc.any(pc.not_equal(converted.cast(values.type), values)).as_py():
        raise pa.ArrowInvalid("the conversion loses something")
    return converted


def _parse(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Read numbers from text, where `007`, `+7` and `7.0` are all seven."""
    if pa.types.is_integer(kind):
        direct = attempt(lambda text: text.cast(kind), text) if all_match(text, _INTEGER) else None
        if direct is not None:
            return direct
        text = pc.replace_substring_regex(whole_numbers.as_digits(text), r"^\+?(-?\d+)(\.0*)?$", r"\1")
        if not all_match(text, _INTEGER):
            raise pa.ArrowInvalid("not whole numbers")
    if pa.types.is_boolean(kind):
        text = pc.replace_substring_regex(text, _TRUE_SPELLINGS, "true")
        text = pc.replace_substring_regex(text, _FALSE_SPELLINGS, "false")
    numbers = text.cast(kind)
    if pa.types.is_floating(kind) and not all_match(text.filter(pc.is_inf(numbers.cast(pa.float64()))), "(?i)inf"):
        raise pa.ArrowInvalid("too large")
    return numbers


def _time_type(text: pa.Array) -> pa.DataType | None:
    """Give ISO 8601 text the type that it would have in a Parquet file. A date counts seconds."""
    if not all_match(text[:1], r"^\d{4}-\d\d-\d\d"):
        return None
    kinds = [pa.timestamp("s")] if all_match(text, "^.{10}$") else []
    kinds += [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    return next((kind for kind in kinds if attempt(partial(_parse, kind=kind), text) is not None), pa.timestamp("us"))


def infer(text: pa.Array, *, category: bool) -> pa.DataType:
    """Find the type of CSV text. A category stays text if reading it as numbers would change or merge any values."""
    if not category and _starts_with_a_float(text):
        return pa.float64()
    values = without_null_spellings(text).drop_null()
    if not len(values):
        return TEXT if category and text.null_count < len(text) else pa.null()
    # Postgres and R write `t` and `f`. In a category those may be any letters, such as `f` for female.
    if all_match(values, "(?i)^(true|false)$" if category else "(?i)^(true|false|t|f)$"):
        return pa.bool_()
    time_type = None if category else _time_type(values)
    if time_type:
        return time_type
    # An ambiguous number raises its error later, where the column is converted and its name is known.
    with suppress(BadValueError):
        values = with_decimal_points(values) if category else plain_numbers(values)
    if all_match(values, _PLAIN_INTEGER if category else _INTEGER):
        for kind in (pa.int64(), pa.uint64()):
            if attempt(partial(_parse, kind=kind), values) is not None:
                return kind
    elif category and _are_floats(values):
        return pa.float64()
    return TEXT if category else pa.float64()


def _starts_with_a_float(text: pa.Array) -> bool:
    """One such value settles the type of a column of numbers, so the others need not be looked at."""
    first = text[:_TRIED_FIRST].drop_null()[:1]
    return len(first) == 1 and all_match(first, _CLEAR_FLOAT)


def _are_floats(categories: pa.Array) -> bool:
    """Say whether categories can be read as floats, with only the spellings of one whole number merged.

    Among whole numbers, `7` and `7.0` come from two writers. Beside `7.1` they may be two codes, and so stay text.
    """
    digits = whole_numbers.as_digits(categories)
    if all_match(digits, _PLAIN_INTEGER):
        categories = digits
    elif not all_match(categories, PLAIN_FLOAT):
        return False
    distinct = categories.unique()
    return len(distinct.cast(pa.float64()).unique()) == len(distinct)


def plain_spellings(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Respell categories that stand for values of `kind`. The category `7.0` is 7, but `007` is not."""
    text = without_null_spellings(text)
    if pa.types.is_boolean(kind):
        text = pc.replace_substring_regex(pc.ascii_lower(text), "^t$", "true")
        return pc.replace_substring_regex(text, "^f$", "false")
    text = whole_numbers.as_digits(text)
    if pa.types.is_integer(kind):
        return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    return with_decimal_points(text)


def _clean_floats(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Read text that holds finite numbers and nothing else, as most does, in one pass. Return None for any other."""
    floats = attempt(lambda text: text.cast(kind), text) if kind == pa.float64() else None
    if floats is None or not pc.all(pc.is_finite(floats)).as_py():
        return None
    return floats


def convert_values(values: pa.Array, kind: pa.DataType, *, parse: bool) -> pa.Array:
    """Convert every value exactly, or raise an error. With `parse`, text may spell a number in any usual way."""
    parse = parse and values.type == TEXT and kind not in (TEXT, BYTES)
    if parse:
        floats = _clean_floats(values, kind)
        if floats is not None:
            return floats
        values = without_null_spellings(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)

    def cast(values: pa.Array) -> pa.Array:
        return _parse(values, kind) if parse else _exactly(values, kind)

    converted = attempt(cast, values)
    if converted is None and parse:
        values = plain_numbers(values)
        converted = attempt(cast, values)
    if converted is None:
        value = first_failing(cast, values)
        remedy = " If it means missing, list it under `null_spellings`." if parse else ""
        raise BadValueError(f"the value {value!r:.60} does not convert exactly to {type_name(kind)}.{remedy}", value)
    return converted


def convert(column: Column, kind: pa.DataType, backend: Backend, *, parse: bool = False) -> Column:
    """Convert a column as `convert_values` does."""
    if column.type == kind:
        return replace(column, untyped=False) if isinstance(column, Codes) and column.untyped else column
    coded = column.as_codes(backend).pruned(backend)
    values = coded.dictionary
    if coded.untyped and not parse and is_plain(kind):
        values, parse = plain_spellings(values, kind), not pa.types.is_integer(kind)
    return Codes(coded.codes, convert_values(values, kind, parse=parse))


def as_text(column: Column, backend: Backend) -> Codes:
    """Convert a column to codes into text, with only the values that its rows use."""
    return convert(column, TEXT, backend).as_codes(backend).pruned(backend)


def is_untyped(column: Column | Lists) -> bool:
    return isinstance(column, Codes) and column.untyped


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """Return the type that can hold all of `kinds`."""
    distinct = [kind for kind in dict.fromkeys(kinds) if not pa.types.is_null(kind)] or [pa.null()]
    if len(distinct) == 1:
        return distinct[0]
    if all(pa.types.is_integer(kind) or kind in (TEXT, BYTES) for kind in distinct):
        if BYTES in distinct:
            return BYTES
        return TEXT if TEXT in distinct else pa.int64()
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in distinct):
        return pa.float64()
    if all(pa.types.is_timestamp(kind) for kind in distinct) and len({kind.tz is None for kind in distinct}) == 1:
        return min(distinct, key=lambda kind: ["ns", "us", "ms", "s"].index(kind.unit))
    raise EventbatchError(f"mixes {' and '.join(map(type_name, distinct))}. Declare one type under `types`.")


def concatenate(columns: Sequence[Column], backend: Backend) -> Column:
    """Put columns of one type end to end."""
    xp = backend.xp
    if len(columns) == 1:
        return columns[0]
    if all(isinstance(column, Codes) for column in columns):
        coded = [column.as_codes(backend) for column in columns]
        firsts = np.cumsum([0, *(len(column.dictionary) for column in coded)]).tolist()
        codes = xp.concatenate([c.codes.astype(np.int32) + first for c, first in zip(coded, firsts, strict=False)])
        return Codes(codes, pa.concat_arrays([c.dictionary for c in coded]), all(c.untyped for c in coded))
    numbers = [column.as_numbers(backend) for column in columns]
    values, present = xp.concatenate([n.values for n in numbers]), xp.concatenate([n.present for n in numbers])
    return Numbers(values, present, columns[0].type)


def concatenate_lists(
    columns: Sequence[Lists], backend: Backend, join: Callable[[Sequence[Column], Backend], Column] = concatenate
) -> Lists:
    """Put list columns end to end, and their items by `join`. A fixed size stays if all that have lists share it."""
    xp = backend.xp
    if len(columns) == 1:
        return columns[0]
    firsts = np.cumsum([0, *(len(column.items) for column in columns)]).tolist()
    offsets = xp.concatenate(
        [columns[0].offsets[:1], *(c.offsets[1:] + n for c, n in zip(columns, firsts, strict=False))]
    )
    sizes = {column.size for column in columns if column.size is not None or column.has_values(backend)}
    present, items = xp.concatenate([c.present for c in columns]), join([c.items for c in columns], backend)
    return Lists(offsets, present, items, sizes.pop() if len(sizes) == 1 else None)

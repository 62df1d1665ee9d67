"""Read later data as the data of training was read.

How a cell is read can depend on its file's format, and on the rest of its column. An empty CSV cell is missing, `NA` is
missing among integers and a word among words, and `13/04/2024` settles what `03/04/2024` means. A request has another
format and only a few rows, so fitting records those answers.
"""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists, is_plain
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.combining import combine
from eventbatch.read.date_text import to_iso
from eventbatch.read.number_text import with_mark

_DAY_FIRST = r"^\s*(1[3-9]|[23]\d)[-/. ]+\d\d?[-/., ]+\d{4}"
_MONTH_FIRST = r"^\s*\d\d?[-/. ]+(1[3-9]|[23]\d)[-/., ]+\d{4}"
_EXAMPLE_DATES = {_DAY_FIRST: "31/01/2000", _MONTH_FIRST: "01/31/2000"}
_UUID = r"(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_UUID_BYTES = 16
_EITHER_FIRST = r"^\s*\d\d?[-/. ]+\d\d?[-/., ]+\d{4}"


@dataclass(frozen=True)
class ReadAs:
    """How one column was read. It holds none of the column's values."""

    type: pa.DataType
    """That of the values, or of a list's items."""
    untyped: bool = False
    is_list: bool | None = None
    """None if that is not known."""
    is_key: bool = False
    empty_text: Literal["missing", "value", "unseen"] = "missing"
    """What `""` was. In typed text that never held it, it is `unseen`: only a list of dicts takes it for missing."""
    has_outer_spaces: bool = False
    """Whether a cell kept spaces around it. The reader of CSV files keeps only those inside quotes."""
    is_uuid: bool = False
    """Whether it held UUIDs as their 16 bytes."""
    example: str | None = None
    """A made-up cell. Beside it, a few untyped cells are given the type that the whole column was."""
    example_date: str | None = None
    """The same for the order of the day and the month."""

    @property
    def takes_text_as_it_is(self) -> bool:
        """Whether `as_trained` leaves typed text alone."""
        return self.type == TEXT and not self.untyped and self.empty_text != "missing" and not self.example_date


def how_read(column: Column | Lists, *, is_declared: bool) -> ReadAs:
    """Describe a column of training. `is_declared` says that the spec gave it its type."""
    values = column.items if isinstance(column, Lists) else column
    read_as = ReadAs(values.type, types.is_untyped(values), isinstance(column, Lists))
    if isinstance(values, Codes) and values.type == BYTES:
        lengths = pc.binary_length(values.dictionary).drop_null().unique()
        return replace(read_as, is_uuid=lengths.to_pylist() == [_UUID_BYTES])
    if not (isinstance(values, Codes) and values.type == TEXT):
        return read_as
    if pc.min(pc.binary_length(values.dictionary)).as_py() == 0:
        return replace(read_as, empty_text="value")
    if not (values.untyped or is_declared):
        return replace(read_as, empty_text="unseen")
    return replace(read_as, has_outer_spaces=_has_outer_spaces(values.dictionary))


def _has_outer_spaces(text: pa.Array) -> bool:
    return bool(pc.any(pc.or_(pc.starts_with(text, " "), pc.ends_with(text, " "))).as_py())


def example_cell(text: pa.Array) -> str | None:
    """Make up a cell from which the same type is inferred as from this untyped text.

    >>> [example_cell(pa.array(cells, TEXT)) for cells in (["7", "NA"], ["7.0"], ["2.5"], ["007"], ["2024-01-31"])]
    ['0', '0.0', '0.5', '00', None]
    """
    kind = types.infer(text, category=True)
    if pa.types.is_boolean(kind):
        return "true"
    if pa.types.is_integer(kind):
        return "0"
    if pa.types.is_floating(kind):
        return "0.0" if types.all_match(types.without_null_spellings(text), r"^-?\d+(\.0*)?$") else "0.5"
    # As a category, `00` is text. As a number it is whole, and so leaves a column of numbers as it is.
    number_kind = types.infer(text, category=False)
    return "00" if pa.types.is_integer(number_kind) or pa.types.is_floating(number_kind) else None


def example_date(text: pa.Array) -> str | None:
    """Make up a date that has its day where these times do, unless they start with the year."""
    if types.all_match(text[:100], r"^\s*\d{4}"):
        return None
    for pattern, date in _EXAMPLE_DATES.items():
        if pc.any(pc.match_substring_regex(text, pattern)).as_py():
            return date
    return None


def as_trained(column: Column | Lists, trained: ReadAs, decimal_mark: str | None, backend: Backend) -> Column | Lists:
    """Give a column the type that it had in training, as far as it converts exactly.

    What does not convert stays as it is. The stage that uses it then takes it for unknown, or raises an error.
    """
    if isinstance(column, Lists):
        return replace(column, items=_values_as_trained(column.items, trained, decimal_mark, backend))
    return _values_as_trained(column, trained, decimal_mark, backend)


def combine_as_trained(parts: Sequence[Column | Lists], trained: ReadAs | None, backend: Backend) -> Column | Lists:
    """Make one column of parts that `as_trained` gave. If some are still text, the others become text too."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Codes.missing(0, pa.null(), backend)
    if trained is not None and any(map(types.is_untyped, parts)):
        parts = [_spelled(part, backend) for part in parts]
    return combine(parts, backend)


def _spelled(column: Column | Lists, backend: Backend) -> Column | Lists:
    if isinstance(column, Lists) or not is_plain(column.type):
        return column
    return replace(types.as_text(column, backend), untyped=True)


def _values_as_trained(column: Column, trained: ReadAs, decimal_mark: str | None, backend: Backend) -> Column:
    if isinstance(column, Codes) and column.type == TEXT:
        column = _text_as_trained(column, trained, decimal_mark)
        if trained.is_uuid and types.all_match(column.dictionary, _UUID):
            spellings = column.dictionary.to_pylist()
            return Codes(column.codes, pa.array([text and uuid.UUID(text).bytes for text in spellings], BYTES))
    # A key is compared exactly whatever its type. A timestamp has its own unit and zone.
    if column.type == trained.type or trained.is_key or pa.types.is_timestamp(column.type):
        return column
    if is_plain(trained.type):
        with suppress(EventbatchError):
            return types.convert(column, trained.type, backend)
    return column


def _text_as_trained(column: Codes, trained: ReadAs, decimal_mark: str | None) -> Codes:
    text = column.dictionary
    is_untyped = trained.untyped or trained.type not in (TEXT, BYTES)
    if trained.empty_text == "missing":
        if not (trained.has_outer_spaces or column.untyped or trained.type == BYTES):
            text = pc.ascii_trim(text, " ")
        if pc.min(pc.binary_length(text)).as_py() == 0:
            text = pc.if_else(pc.equal(text, ""), None, text)
    if decimal_mark and is_untyped and not column.untyped:
        text = with_mark(text, decimal_mark)
    if trained.example_date and pc.any(pc.match_substring_regex(text, _EITHER_FIRST)).as_py():
        text = to_iso(_with_cell(pc.utf8_trim_whitespace(text), trained.example_date))
    if trained.example and is_untyped:
        text = _with_cell(text, trained.example)
    if text is column.dictionary and is_untyped == column.untyped:
        return column
    return Codes(column.codes, text, is_untyped)


def _with_cell(dictionary: pa.Array, cell: str) -> pa.Array:
    """Add a value that no row has. Types are inferred from the whole dictionary."""
    return pa.concat_arrays([dictionary, pa.array([cell], TEXT)])

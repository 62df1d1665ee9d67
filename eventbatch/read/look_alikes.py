"""Text is compared exactly, so values that only look the same are worth a warning."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.read import whole_numbers
from eventbatch.read.arrow import TEXT, may_contain

_SPACE_OR_ACCENT = r"[\x{a0}\x{300}-\x{36f}\x{3099}\x{309a}]"
_MOST_COMPARED = 10_000
_ASCII = 128
_DATABASE_NULLS = ("\\N", "NULL")


def respelled_names(column: Column | Lists) -> tuple[str, str] | None:
    """Find two values, such as `train` and `Train.`, that can hardly be meant as the names of two things."""
    if not (isinstance(column, Codes) and column.type == TEXT):
        return None
    first: dict[str, str] = {}
    for value in column.dictionary.drop_null()[:_MOST_COMPARED].to_pylist():
        plain = re.sub(r"^\s+|[\s.\0]+$", "", unicodedata.normalize("NFKC", value)).casefold()
        if first.setdefault(plain, value) != value:
            return first[plain], value
    return None


def look_alikes(column: Column | Lists) -> tuple[str, str] | None:
    """Find two values that differ only in how an accent or a space is encoded."""
    if not (isinstance(column, Codes) and column.type == TEXT):
        return None
    text = column.dictionary
    letters = text.buffers()[2]
    if not letters or np.frombuffer(letters, np.uint8).max() < _ASCII:
        return None
    unusual = text.filter(pc.invert(pc.string_is_ascii(text)))
    unusual = unusual.filter(pc.match_substring_regex(unusual, _SPACE_OR_ACCENT))[:_MOST_COMPARED]
    usual = {unicodedata.normalize("NFC", value).replace("\xa0", " "): value for value in unusual.to_pylist()}
    others = pa.array([value for value in usual if value != usual[value]], TEXT)
    found = text.filter(pc.is_in(text, others)) if len(others) else others
    return (found[0].as_py(), usual[found[0].as_py()]) if len(found) else None


def database_null(text: pa.Array) -> str | None:
    """Find a value that a database's export has in place of a null."""
    for spelling in _DATABASE_NULLS:
        if may_contain(text, spelling.encode()) and pc.index(text, spelling).as_py() >= 0:
            return spelling
    return None


def respelled_number(text: pa.Array) -> tuple[str, str] | None:
    """Find one whole number in two spellings.

    >>> respelled_number(pa.array(["7", "tea", "7.0"], TEXT))
    ('7', '7.0')
    """
    digits = whole_numbers.as_digits(text)
    is_respelled = pc.not_equal(digits, text)
    if not is_respelled.true_count:
        return None
    first = pc.index(pc.and_(is_respelled, pc.is_in(digits, text)), True).as_py()
    return None if first < 0 else (digits[first].as_py(), text[first].as_py())


def loosely_spelled(keys: pa.Array) -> pa.Array:
    """Drop from text keys what exports tend to change: outer spaces and quotes, case, marks, and a number's zeros.

    >>> loosely_spelled(pa.array([" Ann", "007", "7.0", "{A1-B2}"], TEXT)).to_pylist()
    ['ann', '7', '7', 'a1b2']
    """
    keys = whole_numbers.as_digits(pc.utf8_trim(keys, " \t\xa0\"'{}"))
    for thousands_mark in (",", "\xa0"):
        if may_contain(keys, thousands_mark.encode()):
            keys = pc.replace_substring(keys, thousands_mark, "")
    if may_contain(keys, b"-"):
        # A hyphen at the start is a minus sign.
        keys = pc.if_else(pc.starts_with(keys, "-"), keys, pc.replace_substring(keys, "-", ""))
    return pc.utf8_lower(pc.ascii_ltrim(keys, "0"))

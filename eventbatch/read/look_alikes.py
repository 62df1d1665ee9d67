"""Text is compared exactly, so values that only look the same are worth a warning."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.read.arrow import TEXT

_SPACE_OR_ACCENT = r"[\x{a0}\x{300}-\x{36f}\x{3099}\x{309a}]"
_MOST_COMPARED = 10_000
_ASCII = 128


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

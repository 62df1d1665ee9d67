"""Entity keys: compare them exactly across tables, and hash them by value."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.backend.randomness import mix64
from eventbatch.errors import EventbatchError
from eventbatch.read import types, whole_numbers
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.errors import BadValueError
from eventbatch.read.key_prefixes import without_requests

_INT64 = pa.int64()
_HASHED_AT_ONCE = 2**18
"""In bytes of keys. Hashing takes some 40 bytes for each."""
_DATABASE_NULL = "\\N"
"""What Postgres, MySQL and Hive write for a null. Unlike `NA`, it is never the name of anything."""


def read_keys(column: Column | Lists, backend: Backend) -> Codes:
    """Return a key column as codes into integers, text or bytes."""
    if isinstance(column, Lists):
        raise EventbatchError("a key must be an integer or text, not a list. Give each key a row.")
    keys = column.as_codes(backend)
    values, kind = keys.dictionary, keys.type
    if kind == _INT64:
        return keys
    if keys.untyped:
        values = _from_text(values)
    elif pa.types.is_floating(kind):
        values = _whole_floats(values)
    elif pa.types.is_integer(kind) or pa.types.is_null(kind):
        whole = types.attempt(lambda values: values.cast(pa.int64()), values)
        values = values.cast(TEXT) if whole is None else whole
    elif kind not in (TEXT, BYTES):
        raise EventbatchError(f"a key must be an integer or text, not {kind}. Convert the column.")
    return Codes(keys.codes, values)


def _from_text(text: pa.Array) -> pa.Array:
    """Read untyped keys as integers if all of them spell one. Otherwise they stay text, and `007` is not 7."""
    integers = _plain_integers(text)
    if integers is not None:
        return integers

    rounded = whole_numbers.first_rounded(text)
    if rounded is not None:
        raise BadValueError(
            f"the key {rounded!r} is a rounded number, whose last digits are lost. Export the ids again as text. "
            "If this is how the key is spelled, declare the column `text` under `types`.",
            rounded,
        )

    text = pc.if_else(pc.equal(text, _DATABASE_NULL), None, text)
    if not are_whole_numbers(text):
        return text
    digits = whole_numbers.as_digits(text)
    integers = _plain_integers(digits)
    return digits if integers is None else integers


def are_whole_numbers(text: pa.Array) -> bool:
    """Say whether untyped keys spell whole numbers, apart from words such as `NA`.

    R writes that word for a null, but another table may have it as a real key. So it is kept, and makes the keys text.
    """
    numbers = text.filter(types.without_null_spellings(text).is_valid())
    return _plain_integers(whole_numbers.as_digits(numbers)) is not None


def _plain_integers(text: pa.Array) -> pa.Array | None:
    """Return integers, if they would be written as this very text."""
    integers = types.attempt(lambda text: text.cast(pa.int64()), text)
    if integers is None or not integers.cast(TEXT).equals(text):
        return None
    return integers


def _whole_floats(values: pa.Array) -> pa.Array:
    """Accept floats only where they cannot have been rounded. pandas makes them of integers with nulls."""
    floats = values.to_numpy(zero_copy_only=False)
    missing = np.isnan(floats)
    exact = missing | ((np.floor(floats) == floats) & (np.abs(floats) < 2.0 ** (np.finfo(floats.dtype).nmant + 1)))
    if not exact.all():
        raise EventbatchError(f"the float {floats[~exact][0]} is no exact key. Keep keys as integers or text.")
    return pa.array(np.where(missing, 0, floats).astype(np.int64), mask=missing)


def as_kind(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert keys to another type of key. An integer becomes its digits."""
    if values.type == kind:
        return values
    spelled = values if values.type == BYTES else values.cast(TEXT)
    return spelled.cast(kind)


def sorted_distinct(keys: Sequence[pa.Array]) -> pa.Array:
    """Return the keys of all the arrays once each, with no null.

    >>> sorted_distinct([pa.array([7, None, -3]), pa.array([7])]).to_pylist()
    [-3, 7]
    """
    if len(keys) == 1 and len(keys[0]) == 1 and not keys[0].null_count:
        return keys[0]
    kind = types.common_type([values.type for values in keys])
    every = pa.concat_arrays([as_kind(values.drop_null(), kind) for values in keys])
    if kind != pa.int64():
        return every.unique().sort()
    # NumPy sorts integers about ten times as fast as Arrow hashes them.
    ordered = np.sort(every.to_numpy())
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return pa.array(ordered[is_first])


def positions_in(entities: pa.Array, keys: pa.Array) -> np.ndarray:
    """Find each key among `entities`, or give -1. The integer 7 matches the text `7`, and not `07`.

    >>> positions_in(pa.array([3, 7]), pa.array(["7", "07", None], TEXT)).tolist()
    [1, -1, -1]
    """
    if len(entities) == 1 and entities.type == keys.type == _INT64 and not (keys.null_count or entities.null_count):
        # Most requests are for one entity.
        is_match: np.ndarray = keys.to_numpy() == entities.to_numpy()
        return is_match.astype(np.int32) - 1
    kind = types.common_type([entities.type, keys.type])
    positions: np.ndarray = pc.index_in(as_kind(keys, kind), as_kind(entities, kind)).fill_null(-1).to_numpy()
    return positions


def spell_keys(keys: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the keys' spellings, and all of their bytes end to end.

    >>> [part.tolist() for part in spell_keys(pa.array([7, 10]))]
    [[0, 1, 3], [55, 49, 48]]
    """
    spelled = as_kind(without_requests(keys), BYTES)
    _, offset_buffer, data = spelled.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(spelled) + 1, 8 * spelled.offset)
    letters = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0], letters


def hash_keys(keys: pa.Array) -> np.ndarray:
    """Hash each key's spelling to 64 bits, so that 7 and `7` agree. Each byte is mixed with its position."""
    hashes = np.empty(len(keys), np.uint64)
    count = max(_HASHED_AT_ONCE * len(keys) // max(keys.nbytes, 1), 1)
    for first in range(0, len(keys), count):
        offsets, letters = spell_keys(keys.slice(first, count))
        positions = np.arange(len(letters)) - offsets[:-1].repeat(np.diff(offsets))
        sums = np.zeros(len(letters) + 1, np.uint64)
        np.cumsum(mix64((positions << 8 | letters).view(np.uint64)), out=sums[1:])
        hashes[first : first + count] = mix64(np.diff(sums[offsets]))
    return hashes

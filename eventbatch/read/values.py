"""Compare and hash values so that the type that a file gave them does not matter."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Backend
from eventbatch.read import whole_numbers
from eventbatch.read.arrow import TEXT
from eventbatch.read.keys import hash_keys

_SPELLED_AT_ONCE = 2**15


def wide(values: Array, backend: Backend) -> Array:
    """Widen to 64 bits. Integers stay integers, so that those above 2^53 compare exactly."""
    if values.dtype.kind == "f":
        return backend.widen(values)
    return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)


def comparable(values: pa.Array) -> pa.Array:
    """Make NaN null, and -0.0 the same value as 0.0."""
    if not pa.types.is_floating(values.type):
        return values
    floats = pc.add(values.cast(pa.float64()), 0.0)
    return pc.if_else(pc.is_nan(floats), None, floats)


def _spellings(dictionary: pa.Array, *, untyped: bool) -> pa.Array:
    """Spell values so that the type that a file gave them does not matter: 7, 7.0 and the CSV cell `7.0` agree."""
    values = comparable(dictionary)
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64())
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        # The float32 nearest to 0.1 is spelled 0.1 only at its own precision.
        fractions = values.cast(pa.float32()) if dictionary.type == pa.float32() else values
        return pc.coalesce(pc.if_else(is_whole, values, None).cast(pa.int64()).cast(TEXT), fractions.cast(TEXT))
    if untyped:
        values = whole_numbers.as_digits(values)
        values = pc.replace_substring_regex(values, r"^(0|-?[1-9]\d*)\.0$|^-(0)(?:\.0)?$", r"\1\2")
        values = pc.if_else(pc.match_substring_regex(values, "(?i)^(true|false)$"), pc.ascii_lower(values), values)
        return pc.if_else(pc.match_substring_regex(values, "^(nan|NaN)$"), None, values)
    return values


def hash_dictionary(column: Codes) -> tuple[np.ndarray, np.ndarray]:
    """Hash each value of the dictionary to 64 bits, and flag those that are present. The others hash to 0."""
    count = len(column.dictionary)
    hashes, present = np.empty(count, np.uint64), np.empty(count, np.bool_)
    # Spelling makes several copies, each far larger than a number.
    for first in range(0, count, _SPELLED_AT_ONCE):
        part = slice(first, first + _SPELLED_AT_ONCE)
        spellings = _spellings(column.dictionary[part], untyped=column.untyped)
        present[part] = spellings.is_valid().to_numpy(zero_copy_only=False)
        hashes[part] = hash_keys(spellings)
    return np.where(present, hashes, np.uint64(0)), present

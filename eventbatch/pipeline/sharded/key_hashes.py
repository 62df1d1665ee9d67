"""The hash that puts an entity in a partition.

Keys that any reader takes as equal, such as `7` and `"007"`, must have the same hash. Other keys may have it too.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Column, Lists, Numbers
from eventbatch.backend.randomness import mix64
from eventbatch.devices import open_backend
from eventbatch.read import whole_numbers
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.keys import hash_keys

HASHES = 2**62

_DIGITS = 18
_NUMBER = r"^\s*[-+]?\d*?(\d{1,18})(?:\.0*)?\s*$"


def _of_numbers(values: np.ndarray) -> np.ndarray:
    """Go by the last digits alone, which every spelling of a number has."""
    with np.errstate(invalid="ignore"):
        whole = values if values.dtype == np.uint64 else np.abs(values.astype(np.int64)).view(np.uint64)
    hashes: np.ndarray = mix64(whole % np.uint64(10**_DIGITS))
    return hashes


def _of_text(values: pa.Array) -> np.ndarray:
    if values.type == TEXT:
        values = whole_numbers.as_digits(values)
    values = values.cast(BYTES)
    is_number = pc.match_substring_regex(values, _NUMBER).fill_null(False).to_numpy(zero_copy_only=False)
    hashes = np.empty(len(values), np.uint64)
    digits = pc.replace_substring_regex(values.filter(is_number), _NUMBER, r"\1")
    hashes[is_number] = _of_numbers(digits.cast(TEXT).cast(pa.int64()).to_numpy())
    hashes[~is_number] = hash_keys(values.filter(~is_number))
    return hashes


def partition_hashes(keys: Column | Lists) -> np.ndarray:
    """Return an int64 below `HASHES` for each row of a column on the host. Rows with no key are spread evenly.

    >>> from eventbatch.backend.columns import Codes
    >>> spelled = partition_hashes(Codes(np.arange(3), pa.array(["7", "7.0", "007"], TEXT)))
    >>> set(spelled) == set(partition_hashes(Codes(np.arange(1), pa.array([7]))))
    True
    """
    host = open_backend("cpu")
    if isinstance(keys, Lists) or pa.types.is_null(keys.type):
        hashes, present = np.zeros(len(keys), np.uint64), np.zeros(len(keys), np.bool_)
    elif isinstance(keys, Numbers) or keys.type not in (TEXT, BYTES):
        numbers = keys.as_numbers(host)
        hashes, present = _of_numbers(numbers.values), numbers.present
    else:
        hashes, present = keys.look_up(_of_text(keys.dictionary), host), keys.is_present(host)
    keyless = np.flatnonzero(~present)
    hashes[keyless] = mix64(mix64(keyless.view(np.uint64)))
    return (hashes >> np.uint64(2)).view(np.int64)

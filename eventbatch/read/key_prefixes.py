"""Keys that start with the number of their request. `join/request_keys.py` says what they are for.

They have an Arrow type that no column has. Matching them with keys that lack the prefix is therefore an error, and
never a silent miss.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.read.arrow import BYTES

_OF_A_REQUEST = pa.binary()
_PREFIX = np.dtype(">u4")
"""Big-endian, so that keys sort by request."""
_PREFIX_TYPE = pa.binary(_PREFIX.itemsize)


def have_requests(keys: pa.Array) -> bool:
    return bool(keys.type == _OF_A_REQUEST)


def with_prefixes(spellings: pa.Array, requests: np.ndarray) -> pa.Array:
    """Put each request's number before its key, which is spelled as bytes. A null stays null."""
    prefixes = pa.Array.from_buffers(_PREFIX_TYPE, len(requests), [None, pa.py_buffer(requests.astype(_PREFIX))])
    return pc.binary_join_element_wise(prefixes.cast(_OF_A_REQUEST), spellings.cast(_OF_A_REQUEST), b"")


def without_requests(keys: pa.Array) -> pa.Array:
    """Return the keys' own spellings, which hash as the keys do. Keys with no prefix are returned as they are."""
    if not have_requests(keys):
        return keys
    return pc.binary_replace_slice(keys, 0, _PREFIX.itemsize, b"").cast(BYTES)


def requests_of(keys: pa.Array) -> np.ndarray:
    """Return the number of each key's request. No key may be null."""
    prefixes = pc.binary_slice(keys, 0, _PREFIX.itemsize).cast(_PREFIX_TYPE)
    return np.frombuffer(prefixes.buffers()[1] or b"", _PREFIX, len(keys)).astype(np.int64)

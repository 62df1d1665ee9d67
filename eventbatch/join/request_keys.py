"""Keep apart the keys of requests that are encoded together.

Two requests may both bring rows of the user 7, or of the shop 3. So each key is given its request's number as a prefix,
and all matching then works as ever. A key's hash leaves the prefix out, so draws and shuffles do not change.
"""

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Backend
from eventbatch.join.database import Database
from eventbatch.read.arrow import BYTES
from eventbatch.read.key_prefixes import have_requests, requests_of, with_prefixes
from eventbatch.read.keys import as_kind


def with_requests(keys: Codes, requests: np.ndarray | None, backend: Backend) -> Codes:
    """Give each row's key the number of its request. With no `requests`, return the keys as they are.

    >>> from eventbatch.devices import open_backend
    >>> keys = with_requests(Codes(np.array([0, 0]), pa.array([7])), np.array([0, 1]), open_backend("cpu"))
    >>> keys.codes.tolist(), requests_of(keys.dictionary).tolist()
    ([0, 1], [0, 1])
    """
    if requests is None:
        return keys
    return _prefixed(keys, backend.upload(requests), backend)


def to_find_among(table_keys: pa.Array, keys: Codes, samples: Array, database: Database) -> Codes:
    """Give the keys that these `samples` hold their requests, if those of the table that they name have them."""
    if not have_requests(table_keys) or have_requests(keys.dictionary):
        return keys
    entity_requests = database.backend.upload(requests_of(database.entity_keys))
    return _prefixed(keys, entity_requests[database.samples.entities[samples]], database.backend)


def _prefixed(keys: Codes, requests: Array, backend: Backend) -> Codes:
    codes, pairs = backend.factorize(requests << 32 | keys.codes.astype(np.int64))
    spellings = as_kind(keys.dictionary.take(pairs & (2**32 - 1)), BYTES)
    return Codes(codes, with_prefixes(spellings, pairs >> 32))

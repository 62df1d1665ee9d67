"""What becomes of a missing value among tokens."""

from typing import Literal

import numpy as np

from eventbatch.backend.groups import edges_of, group_sums, spread
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoded
from eventbatch.special_ids import MISSING

Policy = Literal["emit", "omit", "skip_event", "error"]


def lacking_rows(encoded: Encoded, backend: Backend) -> Array:
    """Flag the rows that have no value, or a list with a missing item."""
    if encoded.edges is None:
        return ~encoded.present
    return ~encoded.filled | (group_sums(~encoded.present, encoded.edges, backend) > 0)


def as_tokens(encoded: Encoded, policy: Policy, backend: Backend) -> tuple[Array, Array | None]:
    """Return the ids of the rows' tokens, and their edges unless each row has one."""
    edges = encoded.edges
    if policy == "omit":
        totals = edges_of(encoded.present, backend)
        return encoded.values[encoded.present], totals if edges is None else totals[edges]
    if edges is None or policy != "emit":
        return encoded.values, edges
    sizes = edges[1:] - edges[:-1]
    edges = edges_of(sizes + (~encoded.filled).astype(np.int64), backend)
    ids = backend.xp.full(int(edges[-1]), MISSING, np.int32)
    ids[spread(edges[:-1], sizes, backend)[0]] = encoded.values
    return ids, edges

"""What becomes of a missing value among tokens."""

from typing import Literal

from eventbatch.backend.groups import edges_of, group_sums
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoded, with_missing_ids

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
    return with_missing_ids(encoded, backend)

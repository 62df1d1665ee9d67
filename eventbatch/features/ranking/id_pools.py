"""Lay out the pools that the negatives of a sampled softmax are drawn from. See `backend/label_negatives.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended, offsets_of
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.label_negatives import IdPools
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.logarithm import log1p
from eventbatch.errors import EventbatchError

_RUNS_FOR_A_PLACE = 16
"""With this many runs of tickets in the guide, fewer than one draw in eight needs a search."""
_FEW_RUNS, _MOST_RUNS = 2**16, 2**22
_MOST_TICKETS = 2**31 - 1


@dataclass(frozen=True)
class Pool:
    """Ids, sorted by when they came to exist and then by id. The arrays all have the shape [ids]."""

    ids: Array
    weights: Array
    known: Array
    """NEVER for an id that always existed, and ALWAYS for one that never does."""

    @classmethod
    def of(cls, parts: Sequence["Pool"], backend: Backend) -> "Pool":
        """Join pools, or sort one that is in the order of its ids."""
        xp = backend.xp
        ids = xp.concatenate([part.ids for part in parts])
        known = xp.concatenate([part.known for part in parts])
        order = backend.argsort(known, ids)
        return cls(ids[order], xp.concatenate([part.weights for part in parts])[order], known[order])

    def count_existing(self, visible_until: Array, backend: Backend) -> Array:
        return backend.xp.searchsorted(self.known, backend.xp.minimum(visible_until, ALWAYS - 1), "right")


def pool_starts(pools: Sequence[Pool]) -> list[int]:
    """Return the first place of each pool."""
    return list(accumulate((len(pool.ids) + 1 for pool in pools[:-1]), initial=0))


def lay_out_pools(pools: Sequence[Pool], space_size: int, backend: Backend) -> IdPools:
    """Put the pools end to end. An id that is in several has the place of its first as its own."""
    xp = backend.xp
    starts = pool_starts(pools)
    ids = xp.concatenate([appended(pool.ids, 0, backend) for pool in pools])
    weights = xp.concatenate([appended(pool.weights, 0, backend) for pool in pools])
    weights = _scaled_down(weights)
    tickets = offsets_of(weights, backend)[:-1]
    # The library's own logarithm may round otherwise on another device, and stored arrays are fingerprinted.
    log_weights = log1p(xp.maximum(weights - 1, 0).astype(np.float64), backend)

    own_starts = [xp.full(len(pool.ids) + 1, start, np.int64) for pool, start in zip(pools, starts, strict=True)]
    places = xp.full(space_size, -1, np.int64)
    for pool, start in reversed(list(zip(pools, starts, strict=True))):
        places[pool.ids] = xp.arange(len(pool.ids)) + start
    return IdPools(ids, tickets, log_weights, xp.concatenate(own_starts), places, *_guide(tickets, backend))


def _scaled_down(weights: Array) -> Array:
    """Halve the weights, rounding up, until a draw of 32 bits can reach all of their tickets."""
    if len(weights) > _MOST_TICKETS:
        raise EventbatchError(f"negatives cannot be drawn from {len(weights):,} ids. Lower a `size` or a `max_size`.")
    while int(weights.sum()) > _MOST_TICKETS:
        weights = (weights + 1) >> 1
    return weights


def _guide(tickets: Array, backend: Backend) -> tuple[Array, int]:
    """Return `IdPools.guide` and its shift."""
    xp = backend.xp
    total = int(tickets[-1])
    most_runs = max(min(_RUNS_FOR_A_PLACE * len(tickets), _MOST_RUNS), len(tickets), _FEW_RUNS)
    shift = (total // most_runs).bit_length()
    first_tickets = xp.arange((total >> shift) + 2) << shift  # [runs + 1]
    first_places = xp.searchsorted(tickets, first_tickets, "right") - 1
    last_places = xp.searchsorted(tickets, first_tickets + (2**shift - 1), "right") - 1
    return xp.where(first_places == last_places, first_places, -1 - first_places).astype(np.int32), shift

"""What the batch kernels read: the stores that `prepare` fills, and where an epoch places each sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eventbatch.backend.protocol import Backend, Gather, Kept

Address: TypeAlias = tuple[str, ...]
"""Where a tensor goes in a batch, such as `("inputs", "history", "ids")`."""


@dataclass(frozen=True)
class StoredColumn:
    """One value for each sample or event. `dtype` is the output's: the stored one, or a wider integer."""

    address: Address
    data: Kept
    dtype: np.dtype


@dataclass(frozen=True)
class Masking:
    """A draw hides its token, event or field when its 32 random bits are below the threshold."""

    token_threshold: int
    event_threshold: int
    field_threshold: int


@dataclass(frozen=True)
class Objective:
    """The labels made from a token input: hidden tokens, or with no `masking` each next token."""

    address: Address
    masking: Masking | None


@dataclass(frozen=True)
class Histories:
    """Sample `i` is the `lengths[i]` stored slots from `starts[i]` on. Lengths are on the host."""

    address: Address
    starts: Kept
    lengths: np.ndarray

    def arrays(self) -> list[Kept]:
        """List everything that is kept on the device."""
        raise NotImplementedError

    def gather(self, placement: Placement, mask_key: np.uint64, backend: Backend) -> Gather:
        raise NotImplementedError


@dataclass(frozen=True)
class TokenStore(Histories):
    """A slot is a token. The last three arrays exist only where a draw needs them."""

    ids: Kept
    dtype: np.dtype
    objective: Objective | None
    sample_keys: Kept | None
    places: Kept | None
    """Each token's place in its event."""
    fields: Kept | None
    """Each token's field, numbered across tables."""

    def arrays(self) -> list[Kept]:
        arrays = (self.starts, self.ids, self.sample_keys, self.places, self.fields)
        return [array for array in arrays if array is not None]

    def gather(self, placement: Placement, mask_key: np.uint64, backend: Backend) -> Gather:
        return backend.gather_tokens(self, placement, mask_key)


@dataclass(frozen=True)
class EventStore(Histories):
    """A slot is an event."""

    columns: tuple[StoredColumn, ...]

    def arrays(self) -> list[Kept]:
        return [self.starts, *(column.data for column in self.columns)]

    def gather(self, placement: Placement, mask_key: np.uint64, backend: Backend) -> Gather:
        return backend.gather_events(self, placement)


@dataclass(frozen=True)
class Entries:
    """The samples that one rank reads in an epoch: step `s` holds `rows[edges[s]:edges[s + 1]]`."""

    rows: Kept
    edges: list[int]


@dataclass(frozen=True)
class Placement:
    """Where each entry's history goes. Every layout is a case of this.

    Lay the steps' flattened outputs end to end. Entry `e` owns the slots from `spans[e]` to `spans[e + 1]`.
    Its history, of `totals[e + 1] - totals[e]` slots, fills the start of that span, and the rest is padding.
    """

    entries: Entries
    totals: Kept
    spans: Kept
    shapes: list[tuple[int, ...]]
    pad_left: bool
    """If true, the history fills the end of its span."""
    outputs: frozenset[str]
    """Which of `valid`, `lengths`, `offsets`, `cu_seqlens`, `position_ids` and `segment_ids` to make."""

"""What a prepared dataset holds, shared by all of its loaders."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.device_tree import device_arrays
from eventbatch.backend.placement import StoredColumn
from eventbatch.backend.protocol import Backend
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.features.base import FeatureStore, Sequences
from eventbatch.join.sample_index import SampleIndex, sample_keys
from eventbatch.load.stored_bytes import stored_bytes

SAMPLE_INDEX = ("metadata", "sample_index")

_CLOSED = "this dataset is closed. Use it inside its `with` block, or prepare it again."


class Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


class Store:
    """A dataset's samples, and the arrays that its batches are gathered from.

    `made_by` holds what the dataset's fingerprints are taken of: the spec, the fitted state and any filters.
    """

    def __init__(
        self, samples: SampleIndex, backend: Backend, feature_store: FeatureStore, made_by: Mapping[str, Fingerprinted]
    ) -> None:
        self.samples = samples
        self.backend = backend
        self.made_by = made_by
        self._feature_store: FeatureStore | None = feature_store
        self.candidate_ids = {}
        """For each input of candidates, a function that turns a batch's candidates back into their raw ids."""
        for name, feature in feature_store.parts.items():
            read_ids = feature.candidate_ids
            if read_ids:
                self.candidate_ids[name] = read_ids

    def __len__(self) -> int:
        return len(self.samples if self.samples.kept is None else self.samples.kept)

    @property
    def split_sizes(self) -> dict[str, int]:
        return {name: len(self.samples.rows(name)) for name in self.samples.splits or ()}

    @property
    def members(self) -> Sequence["Store"]:
        """The stores that this one is made of: itself, or its shards."""
        return [self]

    def keeping(self, rows: Sequence[np.ndarray], filters: Fingerprinted) -> Self:
        """Return a store that shares these arrays, and has only these rows of each member as its samples."""
        kept = copy.copy(self)
        # The cached fingerprints lack the filters.
        vars(kept).pop("fingerprints", None)
        kept.samples = replace(self.samples, kept=rows[0])
        kept.made_by = {**self.made_by, "filters": filters}
        return kept

    def alone(self, row: int) -> Self:
        """Return a store that shares these arrays, and has one sample."""
        kept = copy.copy(self)
        kept.samples = replace(self.samples, splits=None, kept=np.array([row]))
        return kept

    def close(self) -> None:
        self._feature_store = None

    @property
    def feature_store(self) -> FeatureStore:
        if self._feature_store is None:
            raise EventbatchError(_CLOSED)
        return self._feature_store

    def check_open(self) -> None:
        if self._feature_store is None:
            raise EventbatchError(_CLOSED)

    @property
    def sequences(self) -> dict[str, Sequences]:
        return {name: part for name, part in self.feature_store.parts.items() if isinstance(part, Sequences)}

    @property
    def leading_input(self) -> str | None:
        """The input of events whose lengths count when the user names none. It is None if several could be meant."""
        leading = [name for name, part in self.sequences.items() if part.is_leading] or list(self.sequences)
        return leading[0] if len(leading) == 1 else None

    @property
    def sample_columns(self) -> list[StoredColumn]:
        return self.feature_store.columns

    @property
    def unknown_rates(self) -> dict[str, float]:
        """The share of each field's values that its encoder does not know."""
        counts_by_member = [member.feature_store.unknown for member in self.members]
        rates = {}
        for field in counts_by_member[0]:
            unknown, seen = map(sum, zip(*(counts[field] for counts in counts_by_member), strict=True))
            rates[field] = unknown / max(seen, 1)
        return rates

    def arrays(self) -> list[StoredArray]:
        return device_arrays(self.feature_store)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Hashes of what the dataset was made by, and of everything that batches are made from."""
        digest = hashlib.sha256(self._sample_keys().tobytes())
        for name, rows in (self.samples.splits or {}).items():
            digest.update(name.encode() + rows.tobytes())
        for content in stored_bytes(self.feature_store, self.backend):
            digest.update(content)
        return {name: maker.fingerprint for name, maker in self.made_by.items()} | {"data": digest.hexdigest()}

    def _sample_keys(self) -> np.ndarray:
        """A request that draws nothing has made no keys, so they are made here."""
        samples = self.samples
        if len(samples.keys) == len(samples):
            return samples.keys
        host = open_backend("cpu")
        return host.download(sample_keys(samples.entity_keys, samples.entities, samples.cutoffs, samples.clock, host))

    @property
    def resume_fingerprints(self) -> dict[str, str]:
        """The hashes that a loader's saved state must match."""
        return self.fingerprints

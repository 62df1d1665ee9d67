"""A store in shards, which stay mapped on the host and visit the device a few at a time."""

import copy
import hashlib
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.device_tree import device_arrays, map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.features.base import FeatureStore
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import Fingerprinted, Store


class Shard(Store):
    """One shard on the host. It has whole entities, and its samples know their numbers in the whole table."""

    def __init__(
        self, samples: SampleIndex, feature_store: FeatureStore, made_by: Mapping[str, Fingerprinted], data: str
    ) -> None:
        super().__init__(samples, open_backend("cpu"), feature_store, made_by)
        self._data = data

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: maker.fingerprint for name, maker in self.made_by.items()} | {"data": self._data}

    @property
    def batch_features(self) -> FeatureStore:
        """What its batches are gathered from. That leaves out the tables from which random cut-offs are built."""
        parts = {name: part for name, part in self.feature_store.parts.items() if name != RANDOM_CUTOFFS}
        return replace(self.feature_store, parts=parts)

    def without_arrays(self, samples: SampleIndex) -> "Shard":
        """Return a store with these fingerprints, for the metadata of other samples of the dataset."""
        return Shard(samples, FeatureStore(), self.made_by, self._data)


class Shards(Store):
    """A store that is made of shards. `data` is a hash of everything that they were made from."""

    def __init__(
        self,
        members: Sequence[tuple[SampleIndex, FeatureStore]],
        backend: Backend,
        made_by: Mapping[str, Fingerprinted],
        data: str,
    ) -> None:
        self.backend, self.made_by, self._feature_store = backend, made_by, FeatureStore()
        self._members = [Shard(samples, feature_store, made_by, data) for samples, feature_store in members]
        self._uploaded = weakref.WeakSet[Store]()

    @property
    def members(self) -> list[Shard]:
        return self._members

    def keeping(self, rows: Sequence[np.ndarray], filters: Fingerprinted) -> Self:
        kept = copy.copy(self)
        vars(kept).pop("fingerprints", None)
        members = [shard.keeping([own], filters) for shard, own in zip(self.members, rows, strict=True)]
        kept._members = members  # noqa: SLF001
        kept._uploaded = weakref.WeakSet()  # noqa: SLF001
        return kept

    def __len__(self) -> int:
        return sum(map(len, self.members))

    @property
    def split_sizes(self) -> dict[str, int]:
        each = [shard.split_sizes for shard in self.members]
        return {name: sum(sizes[name] for sizes in each) for name in each[0]}

    def close(self) -> None:
        super().close()
        for store in (*self.members, *self._uploaded):
            store.close()

    def send(self, feature_store: FeatureStore) -> FeatureStore:
        """Upload a store from the host, while other threads go on. With no room, raise `MemoryError`."""
        sent = iter(self.backend.send_aside([np.asarray(array) for array in device_arrays(feature_store)]))
        return map_device_arrays(feature_store, lambda _: next(sent))

    def close_with(self, uploaded: Store) -> None:
        """Free a loader's copy of a shard when the dataset is closed."""
        self._uploaded.add(uploaded)

    def check_open(self) -> None:
        self.members[0].check_open()

    def _raise_needs_whole_store(self) -> NoReturn:
        raise EventbatchError(
            f"this needs the whole store at once, and the dataset is in {len(self.members)} shards. "
            "Prepare it, or a part of its entities, without `memory_limit`."
        )

    @property
    def feature_store(self) -> FeatureStore:
        self._raise_needs_whole_store()

    @property
    def samples(self) -> SampleIndex:  # type: ignore[override]
        self._raise_needs_whole_store()

    def arrays(self) -> list[StoredArray]:
        return [array for shard in self.members for array in shard.arrays()]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return self.members[0].fingerprints

    @property
    def resume_fingerprints(self) -> dict[str, str]:
        return self.fingerprints | {"shards": self._membership_hash}

    @cached_property
    def _membership_hash(self) -> str:
        """A hash of which samples each shard has. That rests on estimated sizes, which an upgrade can change."""
        digest = hashlib.sha256()
        for shard in self.members:
            digest.update(len(shard.samples).to_bytes(8, "little"))
            digest.update(np.ascontiguousarray(shard.samples.keys).data)
        return digest.hexdigest()

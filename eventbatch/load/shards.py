"""A store in shards, which stay mapped on the host and visit the device a few at a time."""

import copy
import hashlib
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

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

Members = Sequence[tuple[SampleIndex, FeatureStore]]


@dataclass
class Origin:
    """The files that shards are mapped from. Another process maps them again, so pickling copies no shard."""

    open_members: Callable[[], Members]

    @cached_property
    def members(self) -> Members:
        return self.open_members()

    def __getstate__(self) -> dict[str, Any]:
        return {"open_members": self.open_members}


class Shard(Store):
    """One shard on the host. It has whole entities, and its samples know their numbers in the whole table."""

    def __init__(
        self,
        samples: SampleIndex,
        feature_store: FeatureStore,
        made_by: Mapping[str, Fingerprinted],
        data: str,
        place: tuple[Origin, int] | None = None,
    ) -> None:
        """`place` has its files, and its number among their shards."""
        super().__init__(samples, open_backend("cpu"), feature_store, made_by)
        self._data = data
        self._place = place

    def __reduce__(self) -> tuple[Callable[..., "Shard"], tuple[object, ...]]:
        if self._place is None:
            return Shard, (self.samples, self.feature_store, self.made_by, self._data)
        self.check_open()
        return _reopen, (self._place, self.samples.kept, self.made_by, self._data)

    def __copy__(self) -> "Shard":
        return Shard(self.samples, self.feature_store, self.made_by, self._data, self._place)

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


def _reopen(
    place: tuple[Origin, int], kept: np.ndarray | None, made_by: Mapping[str, Fingerprinted], data: str
) -> Shard:
    origin, number = place
    samples, feature_store = origin.members[number]
    return Shard(replace(samples, kept=kept), feature_store, made_by, data, place)


class Shards(Store):
    """A store that is made of shards. `data` is a hash of everything that they were made from."""

    def __init__(
        self,
        members: Members,
        backend: Backend,
        made_by: Mapping[str, Fingerprinted],
        data: str,
        origin: Origin | None = None,
    ) -> None:
        self.backend, self.made_by, self._feature_store = backend, made_by, FeatureStore()
        self._members = []
        for number, (samples, feature_store) in enumerate(members):
            place = None if origin is None else (origin, number)
            self._members.append(Shard(samples, feature_store, made_by, data, place))
        self._uploaded = weakref.WeakSet[Store]()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_uploaded"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _uploaded=weakref.WeakSet())

    def with_members(self, members: Members) -> "Shards":
        """Return a store of the same samples at other cut-offs. It has this one's fingerprints."""
        return Shards(members, self.backend, self.members[0].made_by, self.fingerprints["data"])

    @property
    def members(self) -> list[Shard]:
        return self._members

    def keeping(self, rows: Sequence[np.ndarray], filters: Fingerprinted) -> Self:
        kept = copy.copy(self)
        vars(kept).pop("fingerprints", None)
        members = [shard.keeping([own], filters) for shard, own in zip(self.members, rows, strict=True)]
        kept._members = members  # noqa: SLF001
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

"""The entry that lists a finished store's shards, and the store that is opened from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.encode.state import FittedState
from eventbatch.features.base import FeatureStore
from eventbatch.join.key_matches import KeyMatches
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.checkpoint import SPLIT_FURTHER
from eventbatch.load.shards import Members, Origin, Shards
from eventbatch.load.store import Fingerprinted, Store
from eventbatch.pipeline.join import LeftOut
from eventbatch.pipeline.serialize import unpack
from eventbatch.pipeline.sharded.numbering import number_by_entity, with_sample_numbers
from eventbatch.pipeline.sharded.task_store import TaskStore, entry_name
from eventbatch.pipeline.sharded.tasks import load_state
from eventbatch.read.clock import Clock
from eventbatch.storage.manifest import DamageError

Tree = dict[str, Any]


@dataclass(frozen=True)
class StoredShards:
    """A prepared store, mapped from its entries."""

    state: FittedState
    clock: Clock
    left_out: LeftOut
    key_matches: KeyMatches
    shards: list[tuple[SampleIndex, FeatureStore]]
    identity: str
    origin: Origin

    @property
    def unknown(self) -> dict[str, tuple[int, int]]:
        each = [feature_store.unknown for _, feature_store in self.shards]
        return {place: (sum(own[place][0] for own in each), sum(own[place][1] for own in each)) for place in each[0]}

    def store(self, backend: Backend, made_by: dict[str, Fingerprinted]) -> Store:
        """One shard is a dataset like any other."""
        if len(self.shards) > 1:
            return Shards(self.shards, backend, made_by, self.identity, self.origin)
        samples, feature_store = self.shards[0]
        return Store(samples, backend, map_device_arrays(feature_store, backend.send), made_by)


@dataclass(frozen=True)
class Listing:
    task_store: TaskStore
    identity: str

    @property
    def name(self) -> str:
        return entry_name("shards", self.identity)

    def find(self) -> StoredShards | None:
        index = self.task_store.find(self.name)
        if index is None:
            return None
        try:
            return self._opened(index, list(map(self.task_store.get, index["shards"])))
        except DamageError:
            # The task that makes the entry again reports the damage.
            return None

    def write(
        self, state: str, shards: dict[str, Tree], counts: Tree, table_size: int | None, at_once: int
    ) -> StoredShards:
        """List the shards that have samples, and open them.

        `state` and the keys of `shards` are names of entries. Samples that no table lists get their numbers here.
        `counts` has the dataset's `left_out` and `key_matches`, and `is_split` if the first cut had fewer partitions.
        """
        samples = {name: unpack(tree["stored"][0]) for name, tree in shards.items()}
        kept = [name for name in shards if len(samples[name])] or list(shards)[:1]
        numbers = number_by_entity([samples[name] for name in kept], at_once) if table_size is None else None
        index = {"state": state, "shards": kept, "numbers": numbers, "table_size": table_size} | counts
        self.task_store.put(self.name, index, {"shards": len(kept), "samples": sum(map(len, samples.values()))})
        return self._opened(self.task_store.get(self.name), [shards[name] for name in kept])

    def _opened(self, index: Tree, trees: Sequence[Tree]) -> StoredShards:
        shards = []
        for number, tree in enumerate(trees):
            samples, feature_store = unpack(tree["stored"])
            samples = replace(samples, table_size=index["table_size"])
            if index["numbers"] is not None:
                samples = replace(samples, numbers=index["numbers"][number])
                feature_store = with_sample_numbers(feature_store, samples.numbers)
            shards.append((samples, feature_store))
        state = load_state(self.task_store, index["state"])
        # Release 0.1.0 did not count matches.
        key_matches = index.get("key_matches", {})
        identity = self.identity + SPLIT_FURTHER if index.get("is_split") else self.identity
        return StoredShards(
            state, shards[0][0].clock, index["left_out"], key_matches, shards, identity, Origin(self._open_again)
        )

    def _open_again(self) -> Members:
        index = self.task_store.get(self.name)
        return self._opened(index, list(map(self.task_store.get, index["shards"]))).shards

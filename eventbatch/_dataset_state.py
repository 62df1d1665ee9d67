"""What a `Dataset` is made of, what can be read from it, and its saved form."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from eventbatch import storage
from eventbatch.backend.protocol import Backend
from eventbatch.batch import Batch
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, position_among
from eventbatch.features.merging.stores import are_stored_alike
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS
from eventbatch.fitted import Fitted, pack_fitted, state_of, unpack_fitted
from eventbatch.join.key_matches import KeyMatches
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.mixed_planner import MixedPlanner
from eventbatch.load.options import Batching, Sharding
from eventbatch.load.planner import EpochPlanner, Planner, planner_in_memory
from eventbatch.load.random_cutoff_planner import RandomCutoffPlanner, RedrawnStore
from eventbatch.load.sample_locator import SampleLocator
from eventbatch.load.shard_planner import ShardPlanner
from eventbatch.load.shards import Shards
from eventbatch.load.single_batch import only_batch
from eventbatch.load.store import Store
from eventbatch.pipeline.id_lookup import HasIds, IdLookup
from eventbatch.pipeline.random_cutoffs import build_for_epoch
from eventbatch.pipeline.serialize import pack, pack_spec, unpack
from eventbatch.pipeline.serialize_store import pack_store, unpack_store
from eventbatch.pipeline.sharded.random_cutoffs import build_shards_for_epoch
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")

KIND = "dataset"


@dataclass(frozen=True, eq=False)
class _Applied:
    """Filters, as a fingerprint has them. The rows count too, since a user's function may change under its name."""

    records: tuple[storage.FilterRecord, ...]
    rows: Sequence[np.ndarray]

    @property
    def fingerprint(self) -> str:
        return storage.content_hash([[record.model_dump() for record in self.records], list(self.rows)])


@dataclass(frozen=True, eq=False)
class DatasetState(HasIds):
    """All that a `Dataset` holds. Filters and previews work on this, and so do not import `Dataset`."""

    spec: Spec
    fitted: Fitted
    state: FittedState
    """That of `fitted`, with any id spaces that this spec added to it and that need no fitting."""
    store: Store
    left_out: dict[str, dict[str, int]]
    inference: bool
    filters: tuple[storage.FilterRecord, ...] = ()
    key_matches: KeyMatches = field(default_factory=dict)

    @cached_property
    def resolved_spec(self) -> ResolvedSpec:
        return resolve(self.spec)

    @cached_property
    def _ids(self) -> IdLookup:
        return IdLookup(self.resolved_spec, self.state)

    @cached_property
    def locator(self) -> SampleLocator:
        """Finds samples by their positions in the dataset."""
        built_in_names = {"entity": "entity_id", "id": "sample_id", "split": "split"}
        aliases = {}
        for option, built_in_name in built_in_names.items():
            column = getattr(self.spec.samples, option, None)
            if isinstance(column, str):
                aliases[column] = built_in_name
        return SampleLocator(self.store, aliases)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, which refers to every shard's arrays."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def batch_at(self, position: int) -> Batch:
        """Return a batch of one sample, as a loader's first epoch has it under seed 0."""
        member, row = self.locator.locate(position_among(len(self.store), position, "sample"))
        metadata = HostMetadata(member, np.array([row]), member.samples.split_of(row), 0, 0, False)
        return only_batch(member.alone(row), metadata, self.store.backend)

    def planner(self, batching: Batching, sharding: Sharding, weights: object | None) -> EpochPlanner:
        """Return the planner that suits the store."""
        has_random_cutoffs = RANDOM_CUTOFFS in self.store.members[0].feature_store.parts and not batching.evaluate
        planner_of: Callable[[Any], Planner] = partial(planner_in_memory, options=batching, weights=weights)
        if isinstance(self.store, Shards):
            if sharding.mix_shards and not are_stored_alike([shard.feature_store for shard in self.store.members]):
                _log.warning(
                    "mix_shards: release 0.1.0 saved these shards in ways that cannot be mixed, so each batch has the "
                    "samples of one. Prepare the dataset again, or give `mix_shards=False`."
                )
                sharding = sharding.model_copy(update={"mix_shards": False})
            if not sharding.mix_shards and has_random_cutoffs:
                raise EventbatchError("mix_shards: shards with random cut-offs are always mixed. Leave it out.")
            if not sharding.mix_shards:
                return ShardPlanner(self.store, batching, sharding, weights)
            planner_of = partial(MixedPlanner, options=batching, sharding=sharding, weights=weights)
        if has_random_cutoffs:
            return RandomCutoffPlanner(batching, self.store, self._redrawn, planner_of)
        return planner_of(self.store)

    def _redrawn(self, seed: int, epoch: int) -> Store:
        """Build the samples again, at the random cut-offs of a seed and an epoch."""
        spec, store = self.resolved_spec, self.store
        if isinstance(store, Shards):
            return build_shards_for_epoch(spec, self.state, store, seed, epoch)
        return RedrawnStore(store, *build_for_epoch(spec, self.state, store, seed, epoch, Reducer()))

    @property
    def config(self) -> dict[str, Any]:
        filters = [record.model_dump() for record in self.filters]
        return {"spec": self.spec.to_dict(), "filters": filters, "inference": self.inference}

    def keeping(self, rows: list[np.ndarray], filters: tuple[storage.FilterRecord, ...]) -> "DatasetState":
        """Share the store, and keep the rows of each member that the filters left."""
        self.store.check_open()
        return replace(self, store=self.store.keeping(rows, _Applied(filters, rows)), filters=filters)

    def pack(self) -> storage.Saved:
        config = self.config | {"spec": pack_spec(self.spec)}
        tree = {"config": config, "fitted": pack_fitted(self.fitted), "left_out": self.left_out}
        tree |= {"key_matches": self.key_matches} | pack_store(self.store)
        if self.state.spaces.keys() != state_of(self.fitted).spaces.keys():
            tree["state"] = pack(self.state)
        fingerprints = {"spec": self.spec.fingerprint, "fitted": self.fitted.fingerprint}
        summary = {"samples": len(self.store), "splits": self.store.split_sizes}
        return storage.Saved(KIND, tree, config, fingerprints, summary)

    @staticmethod
    def unpack(
        saved: storage.Saved,
        backend: Backend,
        spec: Spec | None = None,
        *,
        filtered: bool = True,
        folder: Path | None = None,
    ) -> "DatasetState":
        """`spec` is the caller's own, which still has its paths. `folder` is where `saved` was read from."""
        tree, config = saved.tree, saved.tree["config"]
        if spec is None or pack_spec(spec) != config["spec"]:
            spec = Spec(**config["spec"])
        fitted = unpack_fitted(tree["fitted"])
        if fitted.spec.fingerprint == spec.fingerprint:
            fitted = replace(fitted, spec=spec)
        state = unpack(tree["state"]) if "state" in tree else state_of(fitted)
        store, kept = unpack_store(tree, backend, {"spec": spec, "fitted": fitted}, folder)
        # Release 0.1.0 did not count matches.
        key_matches = tree.get("key_matches", {})
        dataset_state = DatasetState(spec, fitted, state, store, tree["left_out"], config["inference"], (), key_matches)
        filters = tuple(map(storage.FilterRecord.model_validate, config["filters"]))
        if filters and filtered:
            return dataset_state.keeping(kept, filters)
        return dataset_state


class HasDatasetState(HasIds):
    """The base of `Dataset`.

    The rest of the package reaches inside a dataset through the functions below, so `Dataset` shows users no more
    than it should.
    """

    def __init__(self, dataset_state: DatasetState) -> None:
        self._dataset_state = dataset_state

    @property
    def _ids(self) -> IdLookup:
        return self._dataset_state._ids  # noqa: SLF001


def dataset_state_of(dataset: HasDatasetState) -> DatasetState:
    """Return all that the dataset is made of."""
    return dataset._dataset_state  # noqa: SLF001


def store_of(dataset: HasDatasetState) -> Store:
    """Return the dataset's samples and arrays."""
    return dataset_state_of(dataset).store


def resolved_spec_of(dataset: HasDatasetState) -> ResolvedSpec:
    """Return the dataset's whole spec, which is resolved once for each dataset."""
    return dataset_state_of(dataset).resolved_spec

"""Build every shard again at an epoch's own cut-offs, one at a time, and keep the results in temporary files."""

import tempfile
from pathlib import Path

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.encode.state import FittedState
from eventbatch.features.base import FeatureStore
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.shards import Shard, Shards
from eventbatch.load.store import Store
from eventbatch.pipeline.random_cutoffs import build_for_epoch
from eventbatch.pipeline.serialize import pack, unpack
from eventbatch.pipeline.sharded.key_hashes import HASHES
from eventbatch.pipeline.sharded.numbering import with_sample_numbers
from eventbatch.pipeline.sharded.partition_reducer import GlobalStats, PartitionReducer, combined
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.storage import Saved, folders

_KIND = "shard"


def build_shards_for_epoch(spec: ResolvedSpec, state: FittedState, shards: Shards, seed: int, epoch: int) -> Shards:
    """A few values depend on all shards, such as the widest event. A shard that used another is built once more."""
    reducers = [PartitionReducer(0, HASHES, {}) for _ in shards.members]
    members = []
    for shard, reducer in zip(shards.members, reducers, strict=True):
        members.append(_build_shard(spec, state, shards, shard, (seed, epoch), reducer))

    global_stats: GlobalStats = combined(reducer.own for reducer in reducers)
    for number, (shard, reducer) in enumerate(zip(shards.members, reducers, strict=True)):
        if any(global_stats[name] != own for name, own in reducer.own.items()):
            informed = PartitionReducer(0, HASHES, global_stats)
            members[number] = _build_shard(spec, state, shards, shard, (seed, epoch), informed)
    return shards.with_members(members)


def _build_shard(
    spec: ResolvedSpec,
    state: FittedState,
    shards: Shards,
    shard: Shard,
    draw: tuple[int, int],
    reducer: PartitionReducer,
) -> tuple[SampleIndex, FeatureStore]:
    backend = shards.backend
    tables = FeatureStore({RANDOM_CUTOFFS: shard.feature_store.parts[RANDOM_CUTOFFS]})
    on_device = Store(shard.samples, backend, map_device_arrays(tables, backend.send), {})
    samples, feature_store = build_for_epoch(spec, state, on_device, *draw, reducer=reducer)

    # The arrays that are mapped from a file outlive its removal.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        folders.write_files(Path(folder), Saved(_KIND, pack([samples, feature_store], backend)))
        samples, feature_store = unpack(folders.load(folder, _KIND).tree)

    if samples.numbers is not None:
        feature_store = with_sample_numbers(feature_store, samples.numbers)
    return samples, feature_store

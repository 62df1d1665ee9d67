"""Number the samples that no table lists as one pass in memory would: in the order of their entities' keys."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.ragged import ranges, running_totals
from eventbatch.features.base import FeatureStore
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import SAMPLE_INDEX
from eventbatch.pipeline.sharded.merging import merged
from eventbatch.read import types
from eventbatch.read.keys import as_kind
from eventbatch.spec.resolved import ResolvedSpec


def numbers_by_entity(spec: ResolvedSpec) -> bool:
    return spec.samples is None or spec.samples.is_scheduled


def number_by_entity(shards: Sequence[SampleIndex], at_once: int) -> list[np.ndarray]:
    """Return the numbers that each shard's samples have among all samples.

    A shard's own `numbers` rise with its entities. So the entities of all shards are merged by key, and each one's
    first number is the count of the samples before it.
    """
    key_type = types.common_type([shard.entity_keys.type for shard in shards])
    runs, sample_counts = [], []
    for index, shard in enumerate(shards):
        assert shard.numbers is not None
        # The tiles of a sample share its number, and count once.
        _, first_tiles = np.unique(shard.numbers, return_index=True)
        counts = np.bincount(shard.entities[first_tiles], minlength=len(shard.entity_keys))  # [entities]
        sample_counts.append(counts)
        runs.append([as_kind(shard.entity_keys, key_type), pa.repeat(np.int32(index), len(counts)), pa.array(counts)])

    first_numbers = [[np.zeros(0, np.int64)] for _ in shards]
    done = 0
    for _, owners, merged_counts in merged(runs, at_once):
        offsets = done + running_totals(merged_counts.to_numpy())
        by_shard = np.argsort(owners.to_numpy(), kind="stable")
        ends = np.bincount(owners.to_numpy(), minlength=len(shards)).cumsum()
        for own, positions in zip(first_numbers, np.split(by_shard, ends[:-1]), strict=True):
            own.append(offsets[positions])
        done = offsets[-1]

    return [
        ranges(np.concatenate(firsts), counts)[shard.numbers]
        for shard, firsts, counts in zip(shards, first_numbers, sample_counts, strict=True)
    ]


def with_sample_numbers(feature_store: FeatureStore, numbers: np.ndarray) -> FeatureStore:
    """Give a shard's batches its samples' numbers in the whole dataset, which it does not know by itself."""
    columns = []
    for column in feature_store.columns:
        columns.append(replace(column, data=numbers) if column.batch_key == SAMPLE_INDEX else column)
    return replace(feature_store, columns=columns)

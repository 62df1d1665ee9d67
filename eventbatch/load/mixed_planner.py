"""Plan epochs whose batches mix the samples of several shards.

The samples of all shards are planned together, in the order of their table. That gives the very batches of a dataset in
memory, which read a little of every shard. Where the order is free, `pools.py` makes them read a few shards at a time.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from eventbatch.backend.chunks import chunk_offsets
from eventbatch.backend.randomness import Purpose, epoch_key, order_of, random_words
from eventbatch.features.merging import sample_bytes
from eventbatch.load import sampling
from eventbatch.load.assembler import Step
from eventbatch.load.merged_stores import MergedStores, Round
from eventbatch.load.options import Batching, Sharding
from eventbatch.load.plan import Plan, batches_of_rank, plan_epoch
from eventbatch.load.planner import EpochPlanner, Planner
from eventbatch.load.pools import PooledPlan, Pooling
from eventbatch.load.rank_steps import RankSteps
from eventbatch.load.shard_planner import ShardPlanner
from eventbatch.load.shards import Shards
from eventbatch.load.split_samples import SplitSamples, warn_of_empty_batches

_FEWEST_ROUND_BYTES = 2**24
"""A round visits every shard, so tiny rounds would be slow."""
_WORTH_A_WHOLE_SHARD = 1 / 32
"""A pool that has a smaller share of a shard's samples reads only those."""


def _in_table_order(
    shards: Shards, options: Batching, weights: object | None
) -> tuple[SplitSamples, np.ndarray, np.ndarray]:
    """Put the split's samples of all shards together. Also return each one's shard, and its row there."""
    members = [(shard, shard.samples.rows(options.split)) for shard in shards.members]
    table_order = np.argsort(np.concatenate([shard.samples.numbered(rows) for shard, rows in members]), kind="stable")

    def joined(by_shard: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(by_shard)[table_order]

    weights_by_shard = sampling.weights_of(weights, options, members)
    each = [SplitSamples.of(shard, options, rows, None) for shard, rows in members]
    sizing = each[0].sizing
    if sizing:
        sizing = replace(sizing, lengths=joined([own.sizing.lengths[own.rows] for own in each if own.sizing]))
    samples = SplitSamples(
        rows=np.arange(len(table_order)),
        keys=joined([own.keys[own.rows] for own in each]),
        weights=joined(weights_by_shard) if weights_by_shard else None,
        layouts=each[0].layouts,
        length_input=each[0].length_input,
        sizing=sizing,
        empty_count=sum(own.empty_count for own in each),
    )
    homes = joined([np.full(len(own.rows), home, np.int32) for home, own in enumerate(each)])
    return samples, homes, joined([own.rows.astype(np.int32) for own in each])


class MixedPlanner(Planner):
    """Its rows number the split's samples through all shards, in the order of their table."""

    def __init__(self, shards: Shards, options: Batching, sharding: Sharding, weights: object | None) -> None:
        self._shards = shards
        self._sharding = sharding
        self._given_weights = weights
        self._merged_stores = MergedStores(shards, sharding)
        samples, homes, own_rows = _in_table_order(shards, options, weights)
        self._homes = homes
        """Each sample's shard."""
        self._own_rows = own_rows
        """Each sample's row in its shard."""
        warn_of_empty_batches(samples.empty_count)
        super().__init__(shards, options, samples)

    @cached_property
    def settings(self) -> dict[str, Any]:
        pooled = self._sharding.model_dump(include={"resident_shards", "lanes"}) if self._pooling else {}
        return super().settings | pooled | {"mix_shards": True}

    def resuming(self, saved_settings: object) -> EpochPlanner:
        """A state from release 0.1.0 stands for batches of one shard each, and so the loader goes on with those."""
        if not isinstance(saved_settings, dict) or saved_settings.get("mix_shards"):
            return self
        return ShardPlanner(self._shards, self.options, self._sharding, self._given_weights)

    @cached_property
    def _pooling(self) -> Pooling | None:
        """None where the batches are those of memory. Weighted draws are, since a rare class may be in one shard."""
        options, sharding = self._effective_options, self._sharding
        is_order_free = options.shuffle or options.bucket or sharding.in_order is False
        rounds = math.ceil(len(self._shards.members) / (sharding.resident_shards * sharding.lanes))
        if not is_order_free or self.samples.weights is not None or rounds * sharding.lanes == 1:
            return None
        even_ranks = options.even_ranks or 1
        # A run of the epoch's batches has some of each lane.
        run_size = even_ranks // math.gcd(even_ranks, sharding.lanes)
        return Pooling(rounds, sharding.lanes, None if options.max_tokens else options.batch_size, run_size)

    @property
    def keeps_places(self) -> bool:
        return super().keeps_places or self._pooling is not None

    def _cut(self, rows: np.ndarray, epoch: int) -> Plan:
        pooling, options = self._pooling, self._effective_options
        if pooling is None:
            return super()._cut(rows, epoch)
        if options.drop_last and pooling.batch_size:
            rows = rows[: len(rows) // pooling.batch_size * pooling.batch_size]
        options = options.model_copy(update={"drop_last": False})

        shard_places = np.arange(len(self._shards.members), dtype=np.int32)
        if options.shuffle:
            words = random_words(epoch_key(options.seed, epoch, Purpose.SHARDS), len(shard_places))
            shard_places = shard_places[order_of(words)]

        def cut(pool: np.ndarray) -> Plan:
            return plan_epoch(pool, self.samples.sizing, options, epoch, self._store.backend)

        even_out = partial(self._evened_out, run_size=pooling.run_size, epoch=epoch)
        return pooling.plan(rows, shard_places[self._homes[rows]], cut, even_out)

    def rank_steps_of(self, whole: Plan, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps:
        plan, fillers = batches_of_rank(whole, cursor, rank, world_size, drop_last=self.options.drop_last)
        if not len(plan):
            return RankSteps.empty()

        if self._are_all_resident:
            step_offsets = [0, len(plan)]
        elif isinstance(whole, PooledPlan):
            batches = cursor + rank + world_size * np.arange(len(plan))
            step_offsets = np.unique([0, *batches.searchsorted(whole.round_starts), len(plan)]).tolist()
        else:
            step_offsets = self._cut_by_bytes(plan)

        rounds: list[Callable[[], Round]] = []
        for start, stop in pairwise(step_offsets):
            rounds.append(partial(self._round, plan, np.arange(start, stop), is_pooled=isinstance(whole, PooledPlan)))
        made: dict[int, Step] = {}
        return RankSteps(fillers, self._merged_stores.steps(rounds, partial(self._bind, epoch=epoch), made), made.pop)

    @property
    def _are_all_resident(self) -> bool:
        return len(self._shards.members) <= self._sharding.resident_shards and self._sharding.lanes == 1

    def _cut_by_bytes(self, plan: Plan) -> list[int]:
        """Cut a rank's steps into rounds whose samples take no more room than the resident shards would."""
        largest_shard = max(sum(array.nbytes for array in shard.arrays()) for shard in self._shards.members)
        most_bytes = max(self._sharding.resident_shards * largest_shard, _FEWEST_ROUND_BYTES)
        step_bytes = np.add.reduceat(self._sample_bytes[plan.rows], plan.offsets[:-1], dtype=np.float64)
        return chunk_offsets(step_bytes.astype(np.int64), most_bytes=most_bytes, most_steps=len(plan))

    @cached_property
    def _sample_bytes(self) -> np.ndarray:
        by_shard = [sample_bytes(shard.batch_features, len(shard.samples)) for shard in self._shards.members]
        firsts = np.cumsum([0, *map(len, by_shard)])
        sizes: np.ndarray = np.concatenate(by_shard, dtype=np.float32)[firsts[self._homes] + self._own_rows]
        return sizes

    def _round(self, of_rank: Plan, steps: np.ndarray, *, is_pooled: bool) -> Round:
        """Find what these steps need of each shard, and number their samples as the merged store will."""
        plan = of_rank.select(steps)
        members = self._shards.members
        homes, own_rows = self._homes[plan.rows], self._own_rows[plan.rows]
        counts = np.bincount(homes, minlength=len(members))
        entries_by_shard = np.split(np.argsort(homes, kind="stable"), np.cumsum(counts)[:-1])

        whole = []
        if self._are_all_resident:
            whole = list(range(len(members)))
        elif is_pooled:
            # A pool may start inside one shard and end inside another.
            most_used = np.argsort(-counts, kind="stable")[: self._sharding.resident_shards + 1].tolist()
            whole = [
                home for home in sorted(most_used) if counts[home] > _WORTH_A_WHOLE_SHARD * len(members[home].samples)
            ]

        merged_rows = np.empty(len(homes), np.int64)
        first_row = 0
        for home in whole:
            entries = entries_by_shard[home]
            merged_rows[entries] = first_row + own_rows[entries].astype(np.int64)
            first_row += len(members[home].samples)
        excerpts = {}
        for home in np.setdiff1d(np.flatnonzero(counts), whole).astype(np.int64).tolist():
            entries = entries_by_shard[home]
            excerpts[home], places = np.unique(own_rows[entries].astype(np.int64), return_inverse=True)
            merged_rows[entries] = first_row + places
            first_row += len(excerpts[home])
        return Round(whole, excerpts, Plan(merged_rows, plan.offsets))

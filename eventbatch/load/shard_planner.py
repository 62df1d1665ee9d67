"""Plan epochs under `mix_shards=False`. Each shard is planned as a dataset of its own, and `lanes.py` orders them."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eventbatch.backend.randomness import Purpose, epoch_key
from eventbatch.errors import EventbatchError
from eventbatch.load import sampling
from eventbatch.load.assembler import Assembler, Step
from eventbatch.load.lanes import order_batches
from eventbatch.load.options import Batching, Sharding
from eventbatch.load.plan import Plan, step_count
from eventbatch.load.planner import Planner
from eventbatch.load.rank_steps import RankSteps
from eventbatch.load.shard_cache import ShardCache
from eventbatch.load.shards import Shards
from eventbatch.load.split_samples import SplitSamples, warn_of_empty_batches
from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")


@dataclass(frozen=True)
class _Order:
    epoch: int
    shards: np.ndarray
    """The shard of each of the epoch's batches."""
    numbers: np.ndarray
    """The number of each batch within its shard."""


class ShardPlanner:
    def __init__(self, shards: Shards, options: Batching, sharding: Sharding, weights: object | None) -> None:
        self.options, self._sharding, self._shard_cache = options, sharding, ShardCache(shards, sharding)
        if options.evens_out_ranks:
            raise EventbatchError("even_ranks: needs batches that mix the shards. Leave out `mix_shards=False`.")
        rows = [shard.samples.rows(options.split) for shard in shards.members]
        if not (options.shuffle or options.bucket):
            _report_sample_order(len(rows), sharding.in_order)
        self._weights = sampling.weights_of(weights, options, list(zip(shards.members, rows, strict=True)))
        quotas = _quotas(np.array(list(map(len, rows))), self._weights, options.max_samples)
        # With nothing to draw, the first shard still checks the options.
        self._planners: dict[int, Planner] = {}
        for number in np.flatnonzero(quotas).tolist() or [0]:
            shard = shards.members[number]
            own_options = options.model_copy(update={"max_samples": int(quotas[number]) or None})
            own_weights = self._weights[number] if self._weights else None
            samples = SplitSamples.of(shard, own_options, rows[number], own_weights)
            self._planners[number] = Planner(shard, own_options, samples)
        self._first = next(iter(self._planners.values()))
        self._shard_count = len(shards.members)
        self._latest: _Order | None = None
        warn_of_empty_batches(sum(planner.samples.empty_count for planner in self._planners.values()))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything besides the dataset that decides the plans, as JSON data."""
        digest = hashlib.sha256()
        for weights in self._weights or ():
            digest.update(weights.data)
        whole = {"max_samples": self.options.max_samples, "weights": self._weights and digest.hexdigest()}
        return self._first.settings | whole | self._sharding.model_dump(exclude={"in_order", "mix_shards"})

    def resuming(self, saved_settings: object) -> "ShardPlanner":
        return self

    def count(self, epoch: int) -> int:
        return len(self._order(epoch).shards)

    def _order(self, epoch: int) -> _Order:
        if self._latest is None or self._latest.epoch != epoch:
            counts = np.zeros(self._shard_count, np.int64)
            for number, planner in self._planners.items():
                counts[number] = planner.count(epoch)
            key = epoch_key(self.options.seed, epoch, Purpose.SHARDS) if self.options.shuffle else None
            self._latest = _Order(epoch, *order_batches(counts, self._sharding, key))
        return self._latest

    def rank_steps(self, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps:
        order, total = self._order(epoch), self.count(epoch)
        steps = step_count(total - cursor, world_size, drop_last=self.options.drop_last)
        wanted = cursor + rank + world_size * np.arange(steps)
        # A filler repeats the rank's own last batch, whose shard is still there.
        batches = np.where(wanted < total, wanted, np.clip(wanted - world_size, 0, total - 1))
        visits, numbers = order.shards[batches], order.numbers[batches]
        plans = {}
        for shard in np.unique(visits).tolist():
            plans[shard] = self._planners[shard].plan(epoch).select(numbers[visits == shard])

        def bind(store: Store, plan: Plan) -> Assembler:
            layouts = self._first.samples.layouts
            return Assembler(store, plan, layouts, self.options.seed, epoch, evaluate=self.options.evaluate)

        made: dict[int, Step] = {}
        return RankSteps((wanted >= total).tolist(), self._shard_cache.steps(visits, plans, bind, made), made.pop)


def _report_sample_order(shards: int, in_order: bool | None) -> None:
    problem = (
        f"the dataset is in {shards} shards that are not mixed, so its samples come shard by shard and not in the "
        "order of their table. Give `in_order=False`, and match results by `batch.metadata['sample_index']`."
    )
    if in_order:
        raise EventbatchError(problem)
    if in_order is None:
        _log.warning(problem)


def _quotas(sizes: np.ndarray, weights: list[np.ndarray] | None, most: int | None) -> np.ndarray:
    """Return how many samples each shard gives in an epoch."""
    total = int(sizes.sum())
    if not weights:
        return _apportion(min(most or total, total), sizes)
    # Scaled, so that no sum overflows.
    largest = max(each.max(initial=0) for each in weights) or 1
    return _apportion(most or total, np.array([(each / largest).sum() for each in weights]))


def _apportion(total: int, masses: np.ndarray) -> np.ndarray:
    """Share out `total` in proportion. It is the same in every epoch, and so is the number of batches.

    >>> _apportion(5, np.array([1, 0, 1, 2])).tolist()
    [1, 0, 1, 3]
    """
    if total == masses.sum() and masses.dtype.kind == "i":
        return masses
    ends = np.cumsum(masses, dtype=np.float64)
    quotas: np.ndarray = np.diff(np.rint(ends / (ends[-1] or 1) * total).astype(np.int64), prepend=0)
    return quotas

"""Plan any of a loader's epochs, and give a rank its steps."""

import hashlib
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from eventbatch.backend.randomness import Purpose, epoch_key
from eventbatch.load import sampling
from eventbatch.load.assembler import Assembler
from eventbatch.load.even_epochs import EvenEpochs, split_at_end, split_into
from eventbatch.load.even_ranks import even_out
from eventbatch.load.options import Batching
from eventbatch.load.plan import Plan, batches_of_rank, plan_epoch
from eventbatch.load.rank_steps import RankSteps
from eventbatch.load.split_samples import SplitSamples, warn_of_empty_batches
from eventbatch.load.store import Store


class EpochPlanner(Protocol):
    """What a loader asks of a planner. `Planner` describes each of these."""

    options: Batching

    @property
    def settings(self) -> dict[str, Any]: ...

    def count(self, epoch: int) -> int: ...

    def rank_steps(self, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps: ...

    def resuming(self, saved_settings: object) -> "EpochPlanner": ...


class Planner:
    def __init__(self, store: Store, options: Batching, samples: SplitSamples) -> None:
        self._store = store
        self.options = options
        self.samples = samples
        self._latest: tuple[int, Plan] | None = None

    def plan(self, epoch: int) -> Plan:
        """Return the epoch's batches, for all ranks together. The latest plan is cached."""
        if self._latest is None or self._latest[0] != epoch:
            self._latest = epoch, self._plan(epoch)
        return self._latest[1]

    def count(self, epoch: int) -> int:
        """Return the number of batches in the epoch, for all ranks together."""
        return len(self.plan(epoch))

    def rank_steps(self, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps:
        """Return a rank's steps, from the batch `cursor` on."""
        return self.rank_steps_of(self.plan(epoch), epoch, cursor, rank, world_size)

    def rank_steps_of(self, whole: Plan, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps:
        """Return a rank's steps of the plan `whole`, from the batch `cursor` on."""
        plan, fillers = batches_of_rank(whole, cursor, rank, world_size, drop_last=self.options.drop_last)
        if not len(plan):
            return RankSteps.empty()
        assembler = self._bind(self._store, plan, epoch)
        tensors = (assembler.tensors(step) for step in range(len(plan)))
        return RankSteps(fillers, tensors, partial(assembler.describe, self._store))

    def _bind(self, store: Store, plan: Plan, epoch: int) -> Assembler:
        return Assembler(store, plan, self.samples.layouts, self.options.seed, epoch, evaluate=self.options.evaluate)

    def shuffled(self, epoch: int) -> Plan:
        """Plan an epoch with as few batches as it needs."""
        samples = self.samples
        rows = sampling.choose(samples.rows, samples.keys, samples.weights, self._effective_options, epoch)
        return self._cut(rows, epoch)

    def _cut(self, rows: np.ndarray, epoch: int) -> Plan:
        plan = plan_epoch(rows, self.samples.sizing, self._effective_options, epoch, self._store.backend)
        return self._evened_out(plan, self.options.even_ranks or 1, epoch)

    def _evened_out(self, plan: Plan, run_size: int, epoch: int) -> Plan:
        options, sizing = self._effective_options, self.samples.sizing
        if not options.evens_out_ranks or sizing is None:
            return plan
        key = epoch_key(options.seed, epoch, Purpose.BATCH_ORDER) if options.shuffle else None
        return even_out(plan, sizing, run_size, options.max_tokens, key)

    @property
    def keeps_places(self) -> bool:
        """Whether it matters which rank gets a batch, so that none may be inserted before it."""
        return self.options.evens_out_ranks

    def with_count(self, plan: Plan, count: int) -> Plan:
        """Split some of a plan's batches, so that it has `count`."""
        return split_at_end(plan, count) if self.keeps_places else split_into(plan, count)

    def resuming(self, saved_settings: object) -> "EpochPlanner":
        """Return the planner that goes on from a state with these settings."""
        return self

    @cached_property
    def _plan(self) -> Callable[[int], Plan]:
        """The function that plans an epoch. Where the number of batches would vary by epoch, it evens that out."""
        options = self._effective_options
        varies = options.max_tokens and (options.shuffle or self.samples.weights is not None)
        return EvenEpochs(self.shuffled, self.with_count).plan if varies else self.shuffled

    @cached_property
    def _effective_options(self) -> Batching:
        """The options, with the token budget counted in slots, or removed if no batch can reach it."""
        options, sizing = self.options, self.samples.sizing
        if not (sizing and options.max_tokens):
            return options
        budget = max(options.max_tokens // sizing.scale, 1)
        if options.batch_size:
            longest = sizing.lengths[self.samples.rows].max(initial=0, keepdims=True)
            widest = int(sizing.layout.slots_alone(longest)[0])
            if widest * options.batch_size <= budget:
                return options.model_copy(update={"max_tokens": None})
        return options.model_copy(update={"max_tokens": budget})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything besides the dataset that decides the plans, as JSON data."""
        samples = self.samples
        weights = None if samples.weights is None else hashlib.sha256(samples.weights.tobytes()).hexdigest()
        layouts = {name: layout.model_dump(mode="json") for name, layout in samples.layouts.items()}
        resolved: dict[str, Any] = {"length_input": samples.length_input, "layouts": layouts, "weights": weights}
        if self.options.evaluate:
            resolved["evaluate"] = True
        if self.options.evens_out_ranks:
            resolved["even_ranks"] = self.options.even_ranks
        return self.options.model_dump(mode="json", exclude={"evaluate", "even_ranks"}) | resolved


def planner_in_memory(store: Store, options: Batching, weights: object | None) -> Planner:
    """Return the planner of a store that is in one piece. `weights` are as the user gave them."""
    rows = store.samples.rows(options.split)
    checked_weights = sampling.weights_of(weights, options, [(store, rows)])
    samples = SplitSamples.of(store, options, rows, checked_weights[0] if checked_weights else None)
    warn_of_empty_batches(samples.empty_count)
    return Planner(store, options, samples)

"""Split the partitions that turn out to need more memory than their first estimate.

The first estimate (`costs.py`) sees only the sizes of the files. Here each partition is read and measured, and every
input and target states its own cost. Saved loader states rely on which shard an entity is in, so a partition is split
only if it is clearly over the limit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from eventbatch.devices import open_backend
from eventbatch.encode.fields import FieldSource
from eventbatch.errors import EventbatchError
from eventbatch.features.memory_costs import Amount, Cost, Sizes, ValueCounts, WindowCounts
from eventbatch.join.database import SAMPLES
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.open import open_tables
from eventbatch.pipeline.sharded.costs import guessed_cost
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.freed_memory import release_freed_memory
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.pipeline.sharded.measuring import PartitionSizes, read_by
from eventbatch.pipeline.sharded.messages import holding_messages
from eventbatch.pipeline.sharded.needs import table_of_samples
from eventbatch.pipeline.sharded.partitions import Partition, Spilled, even_cuts
from eventbatch.pipeline.sharded.tasks import Stage, load_state
from eventbatch.read.durations import Duration
from eventbatch.read.frames import NO_ROWS
from eventbatch.spec.resolved import ResolvedSpec

_CLEARLY_OVER = 1.15
_LONG_HISTORY = 10**9


@dataclass(frozen=True)
class _PlainCosts:
    """The first estimate, less what it guesses and the components state."""

    whole_tables: float
    of_a_row: dict[str | None, float]
    """For each table that is cut by entity."""


@dataclass(frozen=True)
class _Measured:
    whole_tables: float
    """The cost of the tables that every partition has."""
    bounds: list[int]
    costs: list[int]
    """The cost of the entities between each two bounds."""


@dataclass(frozen=True)
class Splitter:
    spec: ResolvedSpec
    tables: Mapping[str | None, Spilled]
    limit: Limit
    executor: Executor

    def split(self, stage: Stage, partitions: Sequence[Partition]) -> list[Partition]:
        """Return the partitions with their measured costs, and several in place of each that costs too much."""
        if not np.any(_stated_cost(self.spec, _WorstCase(self.spec, self.tables)).peak):
            return list(partitions)
        plain_costs = self._plain_costs()
        # One entity cannot be split, and may be too large to read here.
        alone = {each.low: self._plain_cost(each, plain_costs) for each in partitions if each.is_one_hash}
        wanted = [each for each in partitions if not each.is_thinned and alone.get(each.low, 0) <= self.limit.size]
        results = self.executor.map(partial(_measure, stage, plain_costs, self.limit), wanted, "Measuring")
        measured = {each.low: result for each, result in zip(wanted, results, strict=True) if result}
        whole_tables = max((result.whole_tables for result in measured.values()), default=0)
        self.limit.refuse_if_far_over(whole_tables, "every partition needs the linked tables whole, and that")

        split = []
        for partition in partitions:
            result = measured.get(partition.low)
            if result is None:
                split.append(replace(partition, cost=alone.get(partition.low, partition.cost)))
                continue
            for (low, high), cost in zip(pairwise(result.bounds), result.costs, strict=True):
                split.append(Partition.of(self.tables, low, high, cost))
        return split

    def _plain_cost(self, entity: Partition, costs: _PlainCosts) -> int:
        return int(sum(cost * self.tables[name].estimate_rows(entity.low) for name, cost in costs.of_a_row.items()))

    def _plain_costs(self) -> _PlainCosts:
        whole_tables, of_a_row = 0.0, {}
        for name, table in self.tables.items():
            total = sum(table.costs) - guessed_cost(table.chunks, self.spec, name)
            if table.is_whole:
                whole_tables += total
            else:
                of_a_row[name] = total / max(len(table), 1)
        return _PlainCosts(whole_tables, of_a_row)


def _stated_cost(spec: ResolvedSpec, sizes: Sizes) -> Cost:
    costs = (part.memory_cost(spec.fields[name], spec.inputs, sizes) for name, part in spec.components.items())
    return sum(costs, Cost())


@dataclass(frozen=True)
class _WorstCase:
    """Sizes that need no reading. If the components state no cost even for these, there is nothing to measure."""

    spec: ResolvedSpec
    tables: Mapping[str | None, Spilled]

    def values(self, source: FieldSource) -> ValueCounts | None:
        table, name = read_by(source)
        if name is None:
            return None
        route = self.spec.schema.route(table, name)
        spilled = self.tables.get(table_of_samples(self.spec) if route.table is SAMPLES else route.table)
        has_one_value = spilled is not None and spilled.has_single_values(route.column)
        if has_one_value and not source.encoding.gives_pieces and not any(hop.link.many for hop in route.hops):
            return None
        return ValueCounts(1.0, 1.0, 1.0)

    def in_windows(self, source: FieldSource) -> WindowCounts:
        return WindowCounts(1.0, 1.0)

    def has_groups(self, table: str) -> bool:
        return True

    def over_samples(
        self, tables: Sequence[str], window: Duration | None, amount: Callable[[np.ndarray], np.ndarray]
    ) -> Amount:
        return amount(np.array([_LONG_HISTORY]))


def _measure(stage: Stage, plain_costs: _PlainCosts, limit: Limit, partition: Partition) -> _Measured | None:
    """Return None for data that is wrong. Fitting then says why, in the words that it has in memory."""
    try:
        with holding_messages():
            hashes, costs = _costs_by_hash(stage, plain_costs, partition)
    except EventbatchError:
        return None
    finally:
        release_freed_memory(partition.cost)

    whole_tables, costs = float(costs[-1]), costs[:-1]
    bounds = [partition.low, partition.high]
    if whole_tables + costs.sum() > _CLEARLY_OVER * limit.size and len(costs):
        budget = max(limit.partition - whole_tables, limit.size / 4)
        bounds = sorted({*bounds, *even_cuts(hashes, costs, budget)})
    totals = np.append(0, np.cumsum(costs))[hashes.searchsorted(bounds)]
    return _Measured(whole_tables, bounds, np.diff(totals).astype(np.int64).tolist())


def _costs_by_hash(stage: Stage, plain_costs: _PlainCosts, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Return the partition's hashes and the cost of each, which is followed by that of the whole tables."""
    spec, state = stage.spec, load_state(stage.task_store, stage.state)
    frames, row_hashes = {}, {}
    for name, share in partition.tables.items():
        blocks = list(share.blocks(stage.task_store))
        frames[name] = share.table_slice(blocks)[0]
        if name in plain_costs.of_a_row:
            row_hashes[name] = np.concatenate([np.zeros(0, np.int64), *(block.hashes for block in blocks)])
    readers = open_tables(spec, {name: frames.get(name, NO_ROWS) for name in spec.tables}, frames.get(SAMPLES))
    host = open_backend("cpu")
    relations = Relations(readers, host, stage.clock, spec.counts_ticks, spec.include_cutoff, dict(state.compared))

    sizes = PartitionSizes(spec, state, relations, row_hashes)
    costs = np.zeros(len(sizes.hashes) + 1) + _stated_cost(spec, sizes).peak
    costs[-1] += plain_costs.whole_tables
    for name, cost in plain_costs.of_a_row.items():
        costs += cost * sizes.rows(name)
    for reader in readers.values():
        reader.close()
    # Whole bytes add up to the same in any order.
    return sizes.hashes, costs.round()

"""Plan an epoch over shards so that only a few of them are needed at a time.

The shards' samples are listed shard by shard, and that list is cut into *pools* of about `resident_shards` shards. Each
pool is planned as a dataset of its own. A *round* has one pool for each lane, and takes their batches in turn::

    shards     [  3  ][ 0 ][   5   ][ 1 ][  4  ][ 2 ]
    pools      [   a    ][   b    ][   c    ][   d    ]
    batches    a b a b a b a b a b c d c d c d c d c d      with two lanes

A pool holds whole batches, so an epoch has at most one short batch, as it has in memory.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from eventbatch.backend.ragged import running_totals
from eventbatch.load.even_epochs import split_into
from eventbatch.load.plan import Plan


@dataclass(frozen=True)
class PooledPlan(Plan):
    round_starts: np.ndarray
    """[rounds] The first batch of each round."""


@dataclass(frozen=True)
class Pooling:
    rounds: int
    lanes: int
    batch_size: int | None
    """It is None under a token budget, where the batches have no one size."""
    run_size: int
    """How many of a pool's batches must cost alike."""

    def plan(
        self,
        rows: np.ndarray,
        shard_places: np.ndarray,
        cut: Callable[[np.ndarray], Plan],
        even_out: Callable[[Plan], Plan],
    ) -> PooledPlan:
        """Plan the epoch's `rows`. For each of them, `shard_places` has its shard's place in the epoch's order."""
        listed = np.argsort(shard_places, kind="stable")
        pool_offsets = self._pool_offsets(len(rows))
        # Within a pool, the samples keep the order that they have in `rows`.
        pools = [cut(rows[np.sort(listed[start:stop])]) for start, stop in pairwise(pool_offsets)]

        rounds = []
        for first in range(0, len(pools), self.lanes):
            own = pools[first : first + self.lanes]
            if self.batch_size is None:
                count = math.ceil(max(map(len, own)) / self.run_size) * self.run_size
                own = [split_into(pool, count) for pool in own]
            rounds.append(_in_turn([even_out(pool) for pool in own]))

        round_starts = running_totals(np.array(list(map(len, rounds)), np.int64))[:-1]
        # The few samples that fill no step of all lanes end the last round.
        whole = _joined([*rounds, even_out(cut(rows[np.sort(listed[pool_offsets[-1] :])]))])
        return PooledPlan(whole.rows, whole.offsets, round_starts)

    def _pool_offsets(self, sample_count: int) -> list[int]:
        """Cut the list of samples into pools, which are equally large within a round.

        >>> Pooling(rounds=2, lanes=2, batch_size=10, run_size=1)._pool_offsets(105)
        [0, 20, 40, 70, 100]
        """
        if self.batch_size is None:
            pool_count = self.lanes * min(self.rounds, sample_count // self.lanes)
            return [sample_count * pool // max(pool_count, 1) for pool in range(pool_count + 1)]
        unit = self.batch_size * self.run_size
        unit_count = sample_count // (unit * self.lanes)
        rounds = min(self.rounds, unit_count)
        units_by_round = np.diff(unit_count * np.arange(rounds + 1) // max(rounds, 1))
        offsets: list[int] = running_totals((units_by_round * unit).repeat(self.lanes)).tolist()
        return offsets


def _joined(plans: Sequence[Plan]) -> Plan:
    rows = np.concatenate([plan.rows[: plan.offsets[-1]] for plan in plans])
    return Plan(rows, running_totals(np.concatenate([np.diff(plan.offsets) for plan in plans])))


def _in_turn(plans: Sequence[Plan]) -> Plan:
    """Take the first batch of each plan, then the second of each, and so on."""
    numbers = np.concatenate([np.arange(len(plan)) for plan in plans])
    return _joined(plans).select(np.argsort(numbers, kind="stable"))

"""Give every epoch the same number of batches.

Under a token budget, each shuffle needs a slightly different number. Trainers read a loader's length once, and would
cut longer epochs short and skip validation in shorter ones. So a number is fixed that nearly every shuffle stays
within. An epoch with fewer batches has some split, and the rare one with more is shuffled again.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eventbatch.backend.ragged import ranges, running_totals
from eventbatch.load.plan import Plan

_TRIALS = 8
_MOST_SAMPLES_FOR_TRIALS = 2**18
MAX_ATTEMPTS = 20
ATTEMPT_STRIDE = 2**40
"""Each further attempt shuffles as an epoch that is this much later, which no training run reaches."""


class EvenEpochs:
    def __init__(self, draw: Callable[[int], Plan], split: Callable[[Plan, int], Plan]) -> None:
        """`draw` plans an epoch with as few batches as its shuffle needs, and `split` gives a plan more."""
        self._split = split
        self._draw = draw
        first = draw(0)
        samples = int(first.offsets[-1])
        if samples <= _MOST_SAMPLES_FOR_TRIALS:
            self._trials = [first, *map(draw, range(1, _TRIALS))]
            self.count = max(map(len, self._trials))
        else:
            # Trials would be slow. The number of batches varies by less than its square root, so that much is added.
            self._trials = [first]
            self.count = min(len(first) + math.isqrt(len(first)), samples)

    def plan(self, epoch: int) -> Plan:
        if epoch < len(self._trials):
            return self._split(self._trials[epoch], self.count)
        for attempt in range(MAX_ATTEMPTS):
            plan = self._draw(epoch + attempt * ATTEMPT_STRIDE)
            if len(plan) <= self.count <= plan.offsets[-1]:
                return self._split(plan, self.count)
        # No attempt fitted, so one of the trials is repeated.
        return self.plan(epoch % len(self._trials))


def split_into(plan: Plan, count: int) -> Plan:
    """Halve the batches with the most samples until there are `count` batches.

    >>> split_into(Plan(np.arange(7), np.array([0, 2, 7])), 3).offsets.tolist()
    [0, 2, 4, 7]
    """
    offsets = plan.offsets
    count = min(count, offsets[-1])
    while len(offsets) - 1 < count:
        sizes = np.diff(offsets)
        missing = count - len(sizes)
        largest = np.argsort(-sizes, kind="stable")[:missing]
        middles = offsets[largest] + sizes[largest] // 2
        offsets = np.union1d(offsets, middles)
    return Plan(plan.rows, offsets)


def split_at_end(plan: Plan, count: int) -> Plan:
    """Move the second halves of the last batches to the end until there are `count`. Every batch keeps its place.

    >>> split = split_at_end(Plan(np.arange(7), np.array([0, 2, 6, 7])), 4)
    >>> split.rows.tolist(), split.offsets.tolist()
    ([0, 1, 2, 3, 6, 4, 5], [0, 2, 4, 5, 7])
    """
    count = min(count, plan.offsets[-1])
    while len(plan) < count:
        starts, sizes = plan.offsets[:-1], np.diff(plan.offsets)
        halved = np.flatnonzero(sizes > 1)[len(plan) - count :]
        moved = sizes[halved] // 2
        sizes[halved] -= moved
        starts = np.concatenate([starts, starts[halved] + sizes[halved]])
        sizes = np.concatenate([sizes, moved])
        plan = replace(plan, rows=plan.rows[ranges(starts, sizes)], offsets=running_totals(sizes))
    return plan

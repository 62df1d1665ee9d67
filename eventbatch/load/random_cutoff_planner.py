"""Plan the epochs of samples whose cut-offs are new in each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eventbatch.features.base import FeatureStore
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.even_epochs import ATTEMPT_STRIDE, MAX_ATTEMPTS
from eventbatch.load.options import Batching
from eventbatch.load.planner import Planner
from eventbatch.load.rank_steps import RankSteps
from eventbatch.load.store import Store


class RedrawnStore(Store):
    """A dataset in memory at other cut-offs. It has the fingerprints of the first."""

    def __init__(self, first: Store, samples: SampleIndex, feature_store: FeatureStore) -> None:
        super().__init__(samples, first.backend, feature_store, {})
        self._first = first

    @property
    def fingerprints(self) -> dict[str, str]:
        return self._first.fingerprints


@dataclass
class RandomCutoffPlanner:
    """Lengths change with the cut-offs, so under a token budget each epoch needs its own number of batches.

    A number is fixed with room to spare. As with shuffles, an epoch that needs fewer has some split, and the rare one
    that needs more is drawn again.
    """

    options: Batching
    store: Store
    redraw: Callable[[int, int], Store]
    """Builds the samples anew, at the cut-offs of a seed and an epoch."""
    planner_of: Callable[[Any], Planner]
    """Makes the planner of such a store."""

    def __post_init__(self) -> None:
        self._first = self.planner_of(self.store)
        has_budget = self.options.max_tokens is not None
        plan = (self._planner_of_draw(0) if has_budget else self._first).shuffled(0)
        spare = math.isqrt(len(plan)) if has_budget else 0
        self._count = min(len(plan) + spare, int(plan.offsets[-1]))

    def _planner_of_draw(self, draw: int) -> Planner:
        """Draw the cut-offs with this number, and return a planner of those samples."""
        # The dataset itself was built with draw 0 of seed 0.
        is_built = (self.options.seed, draw) == (0, 0)
        return self.planner_of(self.store if is_built else self.redraw(self.options.seed, draw))

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self._first.settings

    def resuming(self, saved_settings: object) -> "RandomCutoffPlanner":
        return self

    def count(self, epoch: int) -> int:
        return self._count

    def rank_steps(self, epoch: int, cursor: int, rank: int, world_size: int) -> RankSteps:
        if not self._count:
            return RankSteps.empty()
        attempts = [epoch + attempt * ATTEMPT_STRIDE for attempt in range(MAX_ATTEMPTS)]
        # The first draw is the last resort, since it is known to fit.
        for draw in (*attempts, 0):
            planner = self._planner_of_draw(draw)
            plan = planner.shuffled(draw)
            if len(plan) <= self._count <= plan.offsets[-1]:
                break
        return planner.rank_steps_of(planner.with_count(plan, self._count), epoch, cursor, rank, world_size)

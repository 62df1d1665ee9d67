"""Rules that put samples in splits, and say how far each sample's labels may reach."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.backend.randomness import mix64
from eventbatch.errors import EventbatchError
from eventbatch.options import Count, Options, by_kind, option_error
from eventbatch.read.keys import hash_keys
from eventbatch.read.time_literals import Moment
from eventbatch.reducer import Reducer

OnClock = Callable[[int | str], int]
"""Counts a spec's moment in the clock's unit."""


@dataclass(frozen=True)
class Unsplit:
    """The samples, as a rule sees them."""

    backend: Backend
    entity_keys: pa.Array
    entities: Array
    optional_cutoffs: Array | None
    on_clock: OnClock
    tie_ranks: Array | None = None
    """What orders an entity's samples of one time, if that is not their own order."""

    @property
    def cutoffs(self) -> Array:
        """The cut-offs, for the rules that go by time. The spec's checks allow those only where there are some."""
        assert self.optional_cutoffs is not None
        return self.optional_cutoffs


@dataclass(frozen=True)
class Assigned:
    numbers: Array
    """Each sample's split, as a position in the rule's `names`."""
    next_starts: Array
    """The cut-off with which a later split starts for each sample, or ALWAYS."""


class Split(Options):
    kind: str
    """This names the rule."""

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def assign(self, samples: Unsplit) -> Assigned: ...


class SplitInTime(Split):
    """A rule whose splits follow each other in time."""

    first: str = "train"
    """The samples that come before all later splits are in the split of this name."""

    @property
    @abstractmethod
    def later(self) -> Iterable[str]: ...

    @property
    def names(self) -> list[str]:
        return [self.first, *self.later]

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.first in self.later:
            raise option_error("first", f"{self.first!r} is the split before the others. Rename it, or the later one.")
        return self


class TimeSplit(SplitInTime):
    """This rule splits the samples by their cut-offs."""

    kind: Literal["time"] = "time"
    starts: Annotated[dict[str, Moment], pydantic.Field(min_length=1)]
    """This gives each later split's earliest cut-off, in order of time."""

    @property
    def later(self) -> Iterable[str]:
        return self.starts

    def bounds(self, on_clock: OnClock) -> list[int]:
        starts = {name: on_clock(start) for name, start in self.starts.items()}
        for earlier, later in pairwise(starts):
            if starts[later] <= starts[earlier]:
                raise EventbatchError(
                    f"samples.split.starts.{later}: is not after {earlier!r}. List the splits in order of time."
                )
        return list(starts.values())

    def assign(self, samples: Unsplit) -> Assigned:
        starts = samples.backend.upload(np.array([*self.bounds(samples.on_clock), ALWAYS], np.int64))
        numbers = samples.backend.xp.searchsorted(starts[:-1], samples.cutoffs, "right")
        return Assigned(numbers, starts[numbers])


class LastSplit(SplitInTime):
    """This rule holds out each entity's last samples."""

    kind: Literal["last"] = "last"
    counts: Annotated[dict[str, Count], pydantic.Field(min_length=1)]
    """This says how many of each entity's samples go to each later split, in order of time.

    The split that is listed last is filled first.
    """
    one_sequence: bool = False
    """If true, each entity keeps one sample in the first split, whose history ends with the entity's last row there."""

    @property
    def later(self) -> Iterable[str]:
        return self.counts

    def assign(self, samples: Unsplit) -> Assigned:
        backend, xp = samples.backend, samples.backend.xp
        tie_ranks = [] if samples.tie_ranks is None else [samples.tie_ranks]
        order = backend.argsort(samples.entities, samples.cutoffs, *tie_ranks)
        count = len(order)
        entities = samples.entities[order]
        stops = xp.searchsorted(entities, entities, "right")  # [samples], where each one's entity ends
        distance_from_end = stops - xp.arange(count)  # [samples], 1 for an entity's last

        # How many of an entity's samples the last split takes, the last two, and so on.
        taken = backend.upload(np.array([0, *accumulate(reversed(self.counts.values()))], np.int64))
        later_splits = xp.searchsorted(taken[1:], distance_from_end)  # [samples], how many splits follow each one's
        next_start = samples.cutoffs[order][stops - xp.maximum(taken[later_splits], 1)]

        numbers = xp.empty(count, np.int64)
        numbers[order] = len(self.counts) - later_splits
        next_starts = xp.empty(count, np.int64)
        next_starts[order] = xp.where(later_splits > 0, next_start, ALWAYS)
        return Assigned(numbers, next_starts)


class HashSplit(Split):
    """This rule puts all of an entity's samples in one split, by a hash of its key."""

    kind: Literal["hash"] = "hash"
    shares: Annotated[dict[str, Annotated[float, pydantic.Field(gt=0, le=1)]], pydantic.Field(min_length=1)]
    """This gives each split's share of the entities. The shares add up to 1."""
    salt: str = ""
    """This text is hashed with each key, so another salt gives another division."""

    @pydantic.model_validator(mode="after")
    def _check_shares(self) -> Self:
        total = math.fsum(self.shares.values())
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise option_error("shares", f"add up to {total:g}. Make that 1.")
        return self

    @property
    def names(self) -> list[str]:
        return list(self.shares)

    def assign(self, samples: Unsplit) -> Assigned:
        salt = mix64(hash_keys(pa.array([self.salt.encode(errors="backslashreplace")], pa.large_binary())))
        # The top 53 bits of each entity's hash give a fraction in [0, 1).
        fractions = (mix64(hash_keys(samples.entity_keys) ^ salt) >> np.uint64(11)) * 2.0**-53
        numbers = np.cumsum(list(self.shares.values()))[:-1].searchsorted(fractions, "right")
        backend, entities = samples.backend, samples.entities
        return Assigned(backend.upload(numbers)[entities], backend.xp.full(len(entities), ALWAYS, np.int64))


AnySplit = Annotated[TimeSplit | LastSplit | HashSplit, by_kind(TimeSplit, LastSplit, HashSplit)]


def next_starts_of(splits: Mapping[str, np.ndarray], cutoffs: np.ndarray, reducer: Reducer) -> np.ndarray:
    """For splits that a column names, return the cut-off at which a later split starts for each sample.

    One split is later than another if none of its cut-offs is earlier than any of the other's.

    >>> next_starts_of({"a": np.array([0, 1]), "b": np.array([2])}, np.array([3, 5, 8]), Reducer())[:2].tolist()
    [8, 8]
    """
    spans = {}
    for name, rows in splits.items():
        first = -reducer.largest(f"split {name} starts", -int(cutoffs[rows].min(initial=ALWAYS)))
        last = reducer.largest(f"split {name} ends", int(cutoffs[rows].max(initial=NEVER)))
        if first <= last:
            spans[name] = first, last
    firsts = np.sort([first for first, _ in spans.values()] + [ALWAYS])
    next_starts = np.full(len(cutoffs), ALWAYS, np.int64)
    for name, (first, last) in spans.items():
        next_starts[splits[name]] = firsts[firsts.searchsorted(max(last, first + 1))]
    return next_starts

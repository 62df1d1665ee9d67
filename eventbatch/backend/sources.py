"""Where an output's value for a slot comes from.

Most values are stored. The others depend on the sample as well as the event, so they are computed for each batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from eventbatch.backend.array_types import StoredArray


@dataclass(frozen=True)
class Stored:
    """A value, or a row of values, for each stored event. With `per="piece"` there is one for each stored item."""

    data: StoredArray  # [events or items, ...]
    per: Literal["event", "piece"] = "event"


@dataclass(frozen=True)
class Linked:
    """Values that many events share, such as an item's embedding. They are stored once, and found by their row.

    Event `e` has `data[rows[e]]`. With `per="piece"`, its items have the values from `data[rows[e]]` on.
    """

    data: StoredArray  # [shared values, ...]
    rows: StoredArray  # [events], int32 or int64
    per: Literal["event", "piece"] = "event"


@dataclass(frozen=True)
class ByTable:
    """A field that only a few of an input's tables have. It is stored for their events alone.

    An event's *position* is its place if all events were sorted by table. `data` has the values of the positions from
    `first` on, and then the missing value, which all other events have.
    """

    data: StoredArray  # [events of its tables + 1, ...]
    positions: StoredArray  # [events], int32 or int64
    table_offsets: np.ndarray  # [tables + 1], on the host
    """The position at which each table starts."""
    tables: range
    """The tables whose events `data` has."""

    @property
    def first(self) -> int:
        return int(self.table_offsets[self.tables.start])


@dataclass(frozen=True)
class Versioned:
    """A value that changes over time.

    Event `e` has the last of `data[starts[e]:stops[e]]` that is known by the sample's `visible_until`. If none is, it
    has `data[-1]`, which is the missing value.
    """

    data: StoredArray  # [versions + 1]
    starts: StoredArray  # [events]
    stops: StoredArray  # [events]
    known: StoredArray  # [versions], rising within an event's range


@dataclass(frozen=True)
class Curve:
    """Turns a time delta `x` into a float64. The steps are applied in the order of the fields."""

    unit: float = 1.0  # x / unit
    soft_log: bool = False  # 8 * log1p(x / 8)
    log: bool = False  # log1p(x)
    mean: float = 0.0  # x - mean
    scale: float = 1.0  # x / scale
    clip: float = float("inf")  # clip(x, -clip, clip)


@dataclass(frozen=True)
class Elapsed:
    """A time delta: an event's age at the cut-off, or its gap from the previous event of the history."""

    times: StoredArray  # [events]
    cutoffs: StoredArray | None  # [samples]
    """With cut-offs the delta is the age, and without them it is the gap."""
    form: Literal["present", "exact", "ids", "float", "sin", "cos"]
    """What is put out: whether there is a delta, its int64 value, its bucket, its value on `curve`, or its phase."""
    curve: Curve = Curve()
    period: int = 1
    """For `sin` and `cos`: the length of one cycle, in the clock's units."""
    cuts: StoredArray | None = None  # [buckets - 1], float64
    """For `ids`: the id is `first` plus the number of cuts at or below `delta / curve.unit`."""
    first: int = 0
    absent: int = 0
    """For `ids`: the id where there is no delta."""


@dataclass(frozen=True)
class Counted:
    """A number that follows from the layout, with nothing stored.

    - `real`: whether the slot is not padding.
    - `position`: the slot's position in its sequence.
    - `event`: the position of the slot's event in the history.
    - `place`: the position of the slot's item in its event.
    - `sample`: the position of the slot's sample in the step.
    """

    what: Literal["real", "position", "event", "place", "sample"]


Source: TypeAlias = Stored | Linked | ByTable | Versioned | Elapsed | Counted

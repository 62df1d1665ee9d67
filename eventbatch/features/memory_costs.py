"""How an input or a target states the memory that preparing it takes, where that depends on the data.

Under a `memory_limit`, a first estimate allows some bytes for each row, field and sample. That is enough unless a row
holds many values, as lists, text and vectors do, or a sample has many events. A component states the rest as a `Cost`,
from the `Sizes` of one partition, and `pipeline/sharded/splitting.py` splits the partitions that cost too much.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eventbatch.encode.encodings.aggregates import OF_LISTS
from eventbatch.encode.fields import Field, FieldSource, sources_of
from eventbatch.read.durations import Duration

Amount = np.ndarray | float
"""A number for each entity of a partition, or one that holds for them all."""

_BYTES_TO_REDUCE_A_VALUE = 100
_HELD_BYTES_OF_A_LISTED_VALUE = 18
_WORKING_BYTES_OF_A_LISTED_VALUE = 32


@dataclass(frozen=True)
class Cost:
    """Bytes that are `held` until the shard is written, and `working` bytes, which the next step uses again."""

    held: Amount = 0.0
    working: Amount = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        larger = max(self.working, other.working, key=lambda amount: float(np.sum(amount)))
        return Cost(self.held + other.held, larger)

    @property
    def peak(self) -> Amount:
        return self.held + self.working


@dataclass(frozen=True)
class ValueCounts:
    """The items of a column's lists or vectors, or the tokens of its text."""

    of_rows: Amount
    """Counted once for each row of the field's own table."""
    of_samples: Amount
    """Counted once for each sample. It is 0 unless every sample gets a copy of them."""
    distinct: Amount
    """Counted once, in the table that holds them."""
    is_vector: bool = False
    is_shared: bool = False
    """Whether rows share their values. If not, each row's are read or copied from the start."""


@dataclass(frozen=True)
class WindowCounts:
    """The values in the samples' windows, for an aggregate that reads lists or gives them."""

    reduced: Amount = 0.0
    """Those that are sorted to work out the aggregate."""
    listed: Amount = 0.0
    """Those in the lists that the samples get."""


class Sizes(Protocol):
    """What is measured of a partition before it is joined."""

    def values(self, source: FieldSource) -> ValueCounts | None:
        """Return None if each row has one value."""

    def in_windows(self, source: FieldSource) -> WindowCounts: ...

    def has_groups(self, table: str) -> bool:
        """Say whether several of the table's rows can be one event."""

    def over_samples(
        self, tables: Sequence[str], window: Duration | None, amount: Callable[[np.ndarray], np.ndarray]
    ) -> Amount:
        """Sum an `amount` over the samples. It is given how many events of these tables each has in the window."""


def cost_of_values(source: FieldSource, counts: ValueCounts, *, stays_shared: bool) -> Cost:
    """Return the cost of fitting and encoding a field whose rows have several values."""
    encoding = source.encoding
    held, working = encoding.bytes_of_a_value(is_vector=counts.is_vector)
    cost = Cost(held * counts.of_samples, working * counts.of_samples)
    if counts.is_shared:
        cost += Cost(held * counts.distinct, working * counts.distinct)
    if not (counts.is_shared and stays_shared):
        cost += Cost(held * counts.of_rows, working * counts.of_rows)
    elif encoding.learns and not encoding.gives_pieces:
        # Fitting counts a linked value once for each event.
        cost += Cost(0.0, working * counts.of_rows)
    return cost


def _cost_of_windows(counts: WindowCounts) -> Cost:
    listing = Cost(_HELD_BYTES_OF_A_LISTED_VALUE * counts.listed, _WORKING_BYTES_OF_A_LISTED_VALUE * counts.listed)
    return listing + Cost(working=_BYTES_TO_REDUCE_A_VALUE * counts.reduced)


def cost_of_fields(fields: Iterable[Field], sizes: Sizes, *, stays_shared: bool = False) -> Cost:
    cost = Cost()
    for source in sources_of(fields):
        counts = sizes.values(source)
        if counts is not None:
            cost += cost_of_values(source, counts, stays_shared=stays_shared)
        aggregate = source.aggregate
        if aggregate is None or aggregate.kind in ("first", "last"):
            continue
        if counts is not None or aggregate.kind in OF_LISTS:
            cost += _cost_of_windows(sizes.in_windows(source))
    return cost

"""Samples that are made of the rows of an event table, and the rows of their own time that they may see.

Rows that share a time are *ties*. A row's *rank* is its place in the order that settles them. With `earlier_ties`, a
sample sees the ties of its own table whose rank is below that of its own row.
"""

from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.join.table_rows import TableRows


@dataclass(frozen=True)
class VisibleTies:
    """Sample `i` also sees the rows of `table` that are at its cut-off, and have a rank below `rank_stops[i]`."""

    table: str
    ranks: Array  # [rows]
    """A row that became known late has the rank ALWAYS, since no sample of its own time can see it."""
    rank_stops: Array  # [samples]

    def extend(self, stops: Array, ends: Array, times: Array, ranks: Array, cutoffs: Array, backend: Backend) -> Array:
        """Move each sample's stop past the ties that it sees. Up to `ends`, the rows are sorted by time and rank."""
        tie_ends = backend.find_stops(times, stops, ends, cutoffs)
        return backend.find_stops(ranks, stops, tie_ends, self.rank_stops - 1)


@dataclass(frozen=True)
class OwnRows:
    """The row of `table` that each sample is made of."""

    table: str
    rows: Array  # [samples]
    ties: VisibleTies | None = None
    is_sequence: Array | None = None  # [samples]
    """With `one_sequence`, the flags of the samples whose history ends with their own row. They have no label of it."""

    def of_samples(self, samples: Array) -> "OwnRows":
        """Keep these samples. One may be listed more than once."""
        ties = self.ties and replace(self.ties, rank_stops=self.ties.rank_stops[samples])
        return OwnRows(
            self.table, self.rows[samples], ties, None if self.is_sequence is None else self.is_sequence[samples]
        )


def ranks_of(table: TableRows, backend: Backend) -> Array:
    """Give each row its place in the order that settles ties. The rows of a group share one."""
    if table.leaders is not None:
        return table.leaders
    numbers = backend.xp.arange(len(table))
    if table.order is None:
        return numbers
    ranks = backend.xp.empty(len(table), np.int64)
    ranks[table.order] = numbers
    return ranks


def ranks_if_on_time(table: TableRows, backend: Backend) -> Array:
    """Return `ranks_of` the rows, with ALWAYS for those that became known after their time."""
    ranks = ranks_of(table, backend)
    if table.known is None:
        return ranks
    return backend.xp.where(table.known > table.event_times, ALWAYS, ranks)

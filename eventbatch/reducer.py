"""Values that depend on all entities, such as whether any time needs nanoseconds.

A stage that looks across entities gives its own value to a `Reducer`, and goes on with the value that comes back.
In memory the two are the same. Under a memory limit the stages run on one partition of the entities at a time, and
get a `PartitionReducer` (in `pipeline/sharded`), which answers for all partitions.
"""

from collections.abc import Sequence
from typing import TypeVar

import pyarrow as pa

Comparable = TypeVar("Comparable", bool, int)


class Reducer:
    """The reducer for data that is all in memory: there is one partition, so its values are those of the whole."""

    def largest(self, name: str, value: Comparable) -> Comparable:
        """Return the largest value that any partition gives under this name. For flags, that is whether any is set."""
        return value

    def union(self, name: str, values: Sequence[str]) -> list[str]:
        """Return the values that all partitions give under this name, sorted."""
        return sorted(values)

    def own_entities(self, keys: pa.Array) -> pa.Array:
        """Drop the keys of other partitions. They come from tables that every partition reads whole."""
        return keys

    @property
    def fits_on_whole_tables(self) -> bool:
        """Whether this is the one partition that gives fitting the rows which every partition has, such as items."""
        return True

    def sample_row(self, row: int) -> int:
        """Turn a row of this partition's samples into its row in the whole samples table, for a message."""
        return row

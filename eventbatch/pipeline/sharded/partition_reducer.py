"""The reducer of one partition. It answers with the values of all partitions, and records the partition's own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Codes
from eventbatch.pipeline.sharded.key_hashes import partition_hashes
from eventbatch.reducer import Reducer

GlobalStats = dict[str, Any]
"""By name: a list where the partitions' values are united, and otherwise the value of which the largest counts."""


def combined(each: Iterable[GlobalStats]) -> GlobalStats:
    """Take the union of the lists of each name, and the largest of its other values."""
    whole: GlobalStats = {}
    for stats in each:
        for name, value in stats.items():
            known: Any = whole.setdefault(name, value)
            whole[name] = sorted({*known, *value}) if isinstance(value, list) else max(known, value)
    return dict(sorted(whole.items()))


@dataclass
class PartitionReducer(Reducer):
    """A value that is not `known` yet is answered with the partition's own, which is right more often than not."""

    low: int
    high: int
    known: Mapping[str, Any]
    sample_rows: np.ndarray | None = None
    own: GlobalStats = field(default_factory=dict)
    noted: GlobalStats = field(default_factory=dict)

    @contextmanager
    def without_new_round(self) -> Iterator[None]:
        """Record values under `noted`, where they cause no second round. It is for values that only warnings use."""
        binding = self.own
        yield
        self.noted, self.own = self.own, binding

    def largest(self, name: str, own: Any) -> Any:
        self.own = combined([self.own, {name: own}])
        return self.known.get(name, own)

    def union(self, name: str, own: Sequence[str]) -> list[str]:
        # What is known may come from a round with other answers, and so must not hide a value of our own.
        return sorted({*own, *self.largest(name, sorted(own))})

    def own_entities(self, keys: pa.Array) -> pa.Array:
        hashes = partition_hashes(Codes(np.arange(len(keys)), keys))
        return keys.filter((self.low <= hashes) & (hashes < self.high))

    @property
    def fits_on_whole_tables(self) -> bool:
        return self.low == 0

    def sample_row(self, row: int) -> int:
        return row if self.sample_rows is None else int(self.sample_rows[row])

"""Match a table with other columns of the samples than their entity: a shop, or a user and a shop together.

The samples' distinct keys are numbered as entities are, so later stages treat such a table like any other. They only
ask `Database.sample_entities` which number each sample has for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Numbers
from eventbatch.backend.device_ragged import appended
from eventbatch.backend.protocol import Backend
from eventbatch.read.keys import sorted_distinct


@dataclass(frozen=True)
class KeyNumbers:
    """Numbers the distinct keys of some rows from 0. A key has one column, or several."""

    backend: Backend
    values: list[pa.Array]
    """For each column, its distinct values, sorted."""
    pairs: list[Array]
    """For each column after the first: the distinct pairs of a key of the earlier columns and a value, sorted."""
    first_values: pa.Array
    """[keys] Each key's value in the first column."""

    @classmethod
    def of(cls, columns: Sequence[Codes], backend: Backend) -> "KeyNumbers":
        """Number the keys that these columns hold. A row that lacks any of its values has no key.

        >>> from eventbatch.devices import open_backend
        >>> users = Codes(np.array([0, 1, 0, 0]), pa.array([7, 5]))
        >>> shops = Codes(np.array([0, 0, 1, 2]), pa.array([1, 2, None]))
        >>> KeyNumbers.of([users, shops], open_backend("cpu")).find([users, shops]).tolist()
        [1, 0, 2, -1]
        """
        values = [sorted_distinct([column.pruned(backend).dictionary]) for column in columns]
        numbers = cls(backend, values[:1], [], values[0])
        for count in range(2, len(columns) + 1):
            own_values = values[count - 1]
            pairs = _paired(numbers.find(columns[: count - 1]), columns[count - 1], own_values, backend)
            distinct, _ = backend.xp.unique(pairs[pairs >= 0], return_inverse=True)
            first_values = numbers.first_values.take(backend.download(distinct >> 32))
            numbers = cls(backend, values[:count], [*numbers.pairs, distinct], first_values)
        return numbers

    def __len__(self) -> int:
        return len(self.first_values)

    def find(self, columns: Sequence[Codes]) -> Array:
        """Return the number of each row's key, or -1 if it has none or another."""
        backend = self.backend
        numbers = _positions(columns[0], self.values[0], backend)
        for column, values, known_pairs in zip(columns[1:], self.values[1:], self.pairs, strict=True):
            pairs = _paired(numbers, column, values, backend)
            positions = backend.xp.searchsorted(known_pairs, pairs)
            is_known = appended(known_pairs, 0, backend)[positions] == pairs
            numbers = backend.xp.where(is_known & (positions < len(known_pairs)), positions, -1).astype(np.int32)
        return numbers

    def as_column(self, columns: Sequence[Codes]) -> Numbers:
        """Number the samples' keys. Those with none share one more number, which no row of a table has."""
        numbers = self.find(columns)
        has_key = numbers >= 0
        return Numbers(self.backend.xp.where(has_key, numbers, np.int32(len(self))), has_key, pa.int32())


def _positions(column: Codes, values: pa.Array, backend: Backend) -> Array:
    positions: Array = backend.find_keys(values, column.dictionary)[column.codes]
    return positions


def _paired(numbers: Array, column: Codes, values: pa.Array, backend: Backend) -> Array:
    """Pack each number, and the position of its row's value, into one integer. That is negative if either is -1."""
    pairs: Array = numbers.astype(np.int64) << 32 | _positions(column, values, backend).astype(np.int64)
    return pairs

"""A pandas index of evenly spaced integers, such as 1, 2, 3, which is saved only as its start, stop and step."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.fragments import Fragment


def with_range_index(fragment: Fragment) -> Fragment:
    """Add the column that a fragment's metadata describes, if there is one."""
    metadata = {} if fragment.schema is None else fragment.schema.metadata or {}
    try:
        (index,) = json.loads(metadata[b"pandas"])["index_columns"]
        name = index["name"]
        values = range(index["start"], index["stop"], index["step"])
        length = len(values)
    except (LookupError, TypeError, ValueError, OverflowError):
        return fragment

    # Other tools keep the metadata when they filter a table, and it then describes other rows.
    is_stale = fragment.row_count not in (None, length)
    if is_stale or not isinstance(name, str) or name in fragment.names:
        return fragment
    return _WithRangeIndex(fragment, name, values)


class _WithRangeIndex(Fragment):
    def __init__(self, fragment: Fragment, name: str, values: range) -> None:
        self._fragment = fragment
        self._name = name
        self._values = values
        self.names = [*fragment.names, name]
        self.schema = fragment.schema
        self.is_tiny = fragment.is_tiny
        self.row_group_offsets = fragment.row_group_offsets

    def row_groups(self, start: int, stop: int) -> Fragment:
        values = self._values[self.row_group_offsets[start] : self.row_group_offsets[stop]]
        return _WithRangeIndex(self._fragment.row_groups(start, stop), self._name, values)

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._with_index(self._fragment.head(self._stored(names)), names, first_row=0)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        first_row = 0
        for table in self._fragment.tables(self._stored(names), max_bytes):
            yield self._with_index(table, names, first_row)
            first_row += len(table)
        if self._name in names and first_row != len(self._values):
            raise EventbatchError(
                f"its pandas index {self._name!r} has {len(self._values):,} values, and the table {first_row:,} rows. "
                "Save the frame again, after `reset_index()`."
            )

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        return self._fragment.estimate_size(self._stored(names))

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        return self._fragment.read_on_device([name for name in names if name != self._name], backend)

    def _stored(self, names: Sequence[str]) -> list[str]:
        """If only the index is wanted, any one column shows how many rows there are."""
        return [name for name in names if name != self._name] or self._fragment.names[:1]

    def _with_index(self, table: pa.Table, names: Sequence[str], first_row: int) -> pa.Table:
        if self._name not in names:
            return table
        rows = np.arange(first_row, first_row + len(table))
        index = pa.array(self._values.start + self._values.step * rows)
        return table.append_column(self._name, index).select(names)

"""One Parquet file of a Delta table, with the columns and the rows that the table's log gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.read.files import DeltaEntry
from eventbatch.read.fragments import Fragment


class DeltaFragment(Fragment):
    """A column that was added to the table after the file was written is missing in all of its rows."""

    def __init__(self, parquet: Fragment, entry: DeltaEntry) -> None:
        self._parquet = parquet
        self._deleted_rows = entry.deleted_rows
        self._stored_names = {name: stored for name, stored in entry.stored_names.items() if stored in parquet.names}
        self._entry = entry
        self.names = list(entry.stored_names)
        self.row_group_offsets = parquet.row_group_offsets

    def row_groups(self, start: int, stop: int) -> Fragment:
        first_row = self.row_group_offsets[start]
        deleted_rows = self._deleted_rows[self._deleted_rows >= first_row] - first_row
        return DeltaFragment(self._parquet.row_groups(start, stop), replace(self._entry, deleted_rows=deleted_rows))

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._renamed(self._parquet.head(self._stored(names)), names)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        first_row = 0
        for table in self._parquet.tables(self._stored(names), max_bytes):
            yield self._renamed(self._without_deleted_rows(table, first_row), names)
            first_row += len(table)

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        return self._parquet.estimate_size(self._stored(names))

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        if len(self._deleted_rows):
            return {}
        columns = self._parquet.read_on_device(self._stored(names), backend)
        return {
            name: columns[stored] for name, stored in self._stored_names.items() if stored in columns and name in names
        }

    def _stored(self, names: Sequence[str]) -> list[str]:
        """If the file has none of the columns, any other shows how many rows there are."""
        return [self._stored_names[name] for name in names if name in self._stored_names] or self._parquet.names[:1]

    def _renamed(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        columns = {}
        for name in names:
            stored = self._stored_names.get(name)
            columns[name] = pa.nulls(len(table)) if stored is None else table[stored]
        return pa.table(columns)

    def _without_deleted_rows(self, table: pa.Table, first_row: int) -> pa.Table:
        start, stop = self._deleted_rows.searchsorted([first_row, first_row + len(table)])
        if start == stop:
            return table
        is_live = np.ones(len(table), np.bool_)
        is_live[self._deleted_rows[start:stop] - first_row] = False
        return table.filter(is_live)

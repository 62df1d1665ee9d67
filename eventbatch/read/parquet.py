"""Parquet files."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eventbatch.backend.columns import Column, split_nulls
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import is_list, is_untyped
from eventbatch.read.extensions import unknown_extension
from eventbatch.read.files import File
from eventbatch.read.fragments import Fragment
from eventbatch.read.options import FileOptions

_NANOSECOND_RANGE_MS = 2**63 // 10**6 - 1
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}


def _is_under(path: str, name: str) -> bool:
    return path == name or path.startswith(f"{name}.")


class ParquetFragment(Fragment):
    def __init__(self, file: File, options: FileOptions) -> None:
        self._file = file
        with self._open() as opened:
            self._schema, self._metadata = opened.schema_arrow, opened.metadata
            self._physical = {column.path: column.physical_type for column in opened.schema}
        self.names = self._schema.names
        self.schema = self._schema
        self.row_count = self._metadata.num_rows
        self._groups = range(self._metadata.num_row_groups)
        self.row_group_offsets = [0, *accumulate(self._metadata.row_group(group).num_rows for group in self._groups)]

    def row_groups(self, start: int, stop: int) -> Fragment:
        some = copy.copy(self)
        some._groups = range(start, stop)  # noqa: SLF001
        return some

    @contextmanager
    def _open(self, **options: object) -> Iterator[pq.ParquetFile]:
        with self._file.seekable() as stream:
            yield pq.ParquetFile(stream, page_checksum_verification=True, **options)

    def head(self, names: Sequence[str]) -> pa.Table:
        fields = [self._schema.field(name) for name in names]
        return pa.Table.from_arrays([pa.nulls(0, field.type) for field in fields], schema=pa.schema(fields))

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        count, size = self.estimate_size(names) if max_bytes else (0, 0)
        rows = max(count * max_bytes // max(size, 1), 1) if max_bytes and count else None
        # Text is stored as codes already, and never has to be spelled out row by row.
        text = [name for name in names if self._physical.get(name) == "BYTE_ARRAY"]
        # INT96 times are read a second time in milliseconds, which shows where the nanoseconds overflowed.
        int96_paths = [path for path, kind in self._physical.items() if kind == "INT96"]
        int96 = [name for name in names if any(_is_under(path, name) for path in int96_paths)]
        coarse = self._read(int96, rows, coerce_int96_timestamp_unit="ms")
        for table in self._read(names, rows, read_dictionary=text):
            millis = next(coarse) if int96 else None
            for name in int96:
                table = table.set_column(table.column_names.index(name), name, _true_times(name, table, millis))
            yield table

    def _read(self, names: Sequence[str], rows: int | None, **options: object) -> Iterator[pa.Table]:
        with self._open(**options, buffer_size=0 if rows is None else 2**20, pre_buffer=False) as opened:
            if rows is None:
                yield opened.read_row_groups(self._groups, names).select(names)
            else:
                for group in self._groups:
                    # Each of Arrow's threads would keep memory of its own, which this thread cannot give back.
                    batches = opened.iter_batches(rows, [group], names, use_threads=False)
                    yield from (pa.table(batch).select(names) for batch in batches)

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        """Count a value at its width in the file, and text as a code and its stored bytes."""
        paths = enumerate(self._metadata.schema)
        leaves = [n for n, leaf in paths if any(_is_under(leaf.path, name) for name in names)]
        size = 0
        for group in map(self._metadata.row_group, range(self._metadata.num_row_groups)):
            for chunk in map(group.column, leaves):
                size += chunk.num_values * _WIDTHS.get(chunk.physical_type, 4)
                size += 0 if chunk.physical_type in _WIDTHS else chunk.total_uncompressed_size
        return self._metadata.num_rows, size

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        with self._file.content() as content:
            path = self._file.local_path if content.stream is content.stored else None
        fields = [self._schema.field(name) for name in names if self._physical.get(name) != "INT96"]
        schema = pa.schema([field for field in fields if not (is_untyped(field) or unknown_extension(field))])
        return backend.read_parquet(path, schema) if path else {}


def _true_times(name: str, table: pa.Table, coarse: pa.Table) -> pa.ChunkedArray:
    """Arrow reads Spark's INT96 times as nanoseconds, and wraps those outside the years 1677 to 2262."""
    column = table[name]
    if not pa.types.is_timestamp(column.type):
        items = pc.list_flatten(coarse[name]) if is_list(column.type) else pa.nulls(0)
        if pa.types.is_timestamp(items.type) and (np.abs(split_nulls(items)[0]) >= _NANOSECOND_RANGE_MS).any():
            raise EventbatchError(f"column {name!r} has lists of INT96 times outside 1677 to 2262. Store INT64.")
        return column
    millis, present = split_nulls(coarse[name])
    if (np.abs(millis) < _NANOSECOND_RANGE_MS).all():
        return column
    nanos = split_nulls(column)[0] - millis * 10**6
    if ((nanos < 0) | (nanos >= 10**6) | (nanos % 1000 != 0) | (np.abs(millis) >= 2**63 // 1000)).any():
        raise EventbatchError(f"column {name!r} has INT96 times that fit no 64-bit clock. Remove those rows.")
    times = pa.array(millis * 1000 + nanos // 1000, pa.timestamp("us", column.type.tz), mask=~present)
    return pa.chunked_array([times])

"""Parquet files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.backend.columns import Column, split_nulls
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.parts import Part

_NANOSECOND_RANGE_MS = 2**63 // 10**6 - 1


class ParquetPart(Part):
    def __init__(self, path: Path) -> None:
        self.label, self._path = path.name, path
        with pq.ParquetFile(path) as file:
            self._schema = file.schema_arrow
            self._physical = {column.path: column.physical_type for column in file.schema}
        self.names = self._schema.names

    def head(self, names: Sequence[str]) -> pa.Table:
        return pa.table({name: pa.nulls(0, self._schema.field(name).type) for name in names})

    def read(self, names: Sequence[str]) -> pa.Table:
        # Text is stored as codes already, and never has to be spelled out row by row.
        text = [name for name in names if self._physical.get(name) == "BYTE_ARRAY"]
        with pq.ParquetFile(self._path, read_dictionary=text) as file:
            table = file.read(names)
        return pa.table({name: self._repair_int96(name, table[name]) for name in names})

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        fields = [self._schema.field(name) for name in names if self._physical.get(name) != "INT96"]
        return backend.read_parquet(self._path, pa.schema(fields))

    def _repair_int96(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Arrow reads Spark's INT96 times as nanoseconds, and wraps those outside the years 1677 to 2262."""
        if self._physical.get(name) != "INT96":
            return column
        with pq.ParquetFile(self._path, coerce_int96_timestamp_unit="ms") as file:
            millis, present = split_nulls(file.read([name])[name])
        if (np.abs(millis) < _NANOSECOND_RANGE_MS).all():
            return column
        nanos = split_nulls(column)[0] - millis * 10**6
        if ((nanos < 0) | (nanos >= 10**6) | (nanos % 1000 != 0) | (np.abs(millis) >= 2**63 // 1000)).any():
            raise EventbatchError(f"column {name!r} has INT96 times that fit no 64-bit clock. Remove those rows.")
        times = pa.array(millis * 1000 + nanos // 1000, pa.timestamp("us", column.type.tz), mask=~present)
        return pa.chunked_array([times])

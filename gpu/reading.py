"""Read Parquet files and cuDF frames on the device, with cuDF. Only distinct text goes to the host."""

import tempfile
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.backend.columns import Codes, Column, Numbers, is_plain, split_nulls
from eventbatch.backend.protocol import Backend


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_supported(kind: pa.DataType) -> bool:
    return _is_text(kind) or (is_plain(kind) and not pa.types.is_float16(kind))


class CudfReader:
    def __init__(self, cudf: Any, backend: Backend) -> None:
        self._cudf, self._backend = cudf, backend

    def read_parquet(self, path: Path, schema: pa.Schema) -> dict[str, Column]:
        fields = [field for field in schema if _is_supported(field.type)]
        return self._read_parquet(path, fields) if fields and self._agrees_with_arrow else {}

    def read_frame(self, frame: Any, schema: pa.Schema) -> dict[str, Column]:
        if not self._agrees_with_arrow:
            return {}
        fields = [field for field in schema if _is_supported(field.type) or pa.types.is_dictionary(field.type)]
        return {field.name: self._column(frame[field.name], field.type) for field in fields}

    def _read_parquet(self, path: Path, fields: list[pa.Field]) -> dict[str, Column]:
        names = [field.name for field in fields]
        frame = self._cudf.read_parquet(str(path), columns=names, use_pandas_metadata=False)
        return {field.name: self._column(frame[field.name], field.type) for field in fields}

    def _column(self, series: Any, kind: pa.DataType) -> Column:
        backend = self._backend
        if not len(series):
            return Codes.missing(0, kind, backend)
        if not is_plain(kind):
            codes, distinct = series.factorize()
            values = distinct.to_arrow()
            values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
            return Codes.of(codes, codes >= 0, values, backend)
        present = series.notna().to_cupy()
        if pa.types.is_timestamp(kind):
            # cuDF drops a file's zone, and picks the unit itself.
            kind = pa.timestamp(series.head(0).to_arrow().type.unit, kind.tz)
            series = series.astype("int64")
        # With nulls left in, `to_cupy` would turn integers into floats.
        values = series.fillna(False if pa.types.is_boolean(kind) else 0).to_cupy()
        return Numbers.of(values, present, kind, backend)

    @cached_property
    def _agrees_with_arrow(self) -> bool:
        """Try this route on a small table, since no GPU has run it under our tests."""
        try:
            problem = self._compare_routes()
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if problem:
            warnings.warn(f"cuDF failed its check ({problem}), so Arrow will read the tables.", stacklevel=2)
        return not problem

    def _compare_routes(self) -> str | None:
        table = pa.table(
            {
                "key": pa.array([2**53 + 1, None, -1, 2**53 + 1], pa.int64()),
                "small": pa.array([3, 200, None, 0], pa.uint8()),
                "amount": pa.array([0.1, None, -2.5, 1e300], pa.float64()),
                "flag": pa.array([True, None, False, True]),
                "time": pa.array([-1, 1_700_000_000_123_456, None, 0], pa.timestamp("us")),
                "zoned": pa.array([1_700_000_000_123_456_789, None, 0, 5], pa.timestamp("ns", "UTC")),
                "text": pa.array(["b", None, "", "é"]),
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "check.parquet")
            pq.write_table(table, path)
            from_file = self._read_parquet(path, list(table.schema))
        table = table.append_column("category", table["text"].dictionary_encode())
        frame = self._cudf.DataFrame.from_arrow(table)
        from_frame = {field.name: self._column(frame[field.name], field.type) for field in table.schema}
        for name, column in (*from_file.items(), *from_frame.items()):
            if not self._holds(column, table[name]):
                return f"it misread a column of {table[name].type}"
        return None

    def _holds(self, column: Column, expected: pa.ChunkedArray) -> bool:
        download = self._backend.download
        if isinstance(column, Codes):
            return bool(column.dictionary.take(download(column.codes)).to_pylist() == expected.to_pylist())
        values, present = split_nulls(expected)
        return (
            column.type == expected.type
            and column.values.dtype == values.dtype
            and np.array_equal(download(column.present), present)
            and np.array_equal(download(column.values)[present], values[present])
        )

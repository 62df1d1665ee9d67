"""Read Parquet files and cuDF frames on the device, with cuDF. Only distinct text goes to the host."""

import glob
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.backend.columns import Codes, Column, Numbers, is_plain, split_nulls
from eventbatch.backend.protocol import Backend

_log = logging.getLogger("eventbatch")


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_supported(kind: pa.DataType) -> bool:
    return _is_text(kind) or (is_plain(kind) and not pa.types.is_float16(kind))


class CudfReader:
    def __init__(self, cudf: Any, backend: Backend) -> None:
        self._cudf, self._backend = cudf, backend

    def read_parquet(self, path: Path, schema: pa.Schema) -> dict[str, Column]:
        fields = [field for field in schema if _is_supported(field.type)]
        return self._or_nothing(path.name, partial(self._read_parquet, path, fields)) if fields else {}

    def read_frame(self, frame: Any, schema: pa.Schema) -> dict[str, Column]:
        fields = [field for field in schema if _is_supported(field.type) or pa.types.is_dictionary(field.type)]
        return self._or_nothing("a frame", partial(self._columns, frame, fields))

    def _or_nothing(self, label: str, read: Callable[[], dict[str, Column]]) -> dict[str, Column]:
        """cuDF trips over sound files, such as those with a stale pandas index. Arrow then has the last word."""
        try:
            return read() if self._agrees_with_arrow else {}
        except MemoryError:
            raise
        except Exception as error:
            _log.warning("cuDF could not read %s, so Arrow will: %s", label, error)
            return {}

    def _read_parquet(self, path: Path, fields: list[pa.Field]) -> dict[str, Column]:
        # cuDF takes a path for a glob, and its folders for Hive partitions.
        frame = self._cudf.read_parquet(
            glob.escape(str(path)),
            columns=[field.name for field in fields],
            use_pandas_metadata=False,
            dataset_kwargs={"partitioning": None},
        )
        # A column that was a pandas index comes back as one, and is left to Arrow.
        return self._columns(frame, [field for field in fields if field.name in frame.columns])

    def _columns(self, frame: Any, fields: Iterable[pa.Field]) -> dict[str, Column]:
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
        present = series.notna().astype("bool").to_cupy()
        if pa.types.is_timestamp(kind):
            # cuDF drops a file's zone, and picks the unit itself.
            kind = pa.timestamp(series.head(0).to_arrow().type.unit, kind.tz)
            series = series.astype("int64")
        # `to_cupy` turns integers with nulls into floats, and refuses pandas's nullable dtypes.
        dtype = split_nulls(pa.nulls(0, kind))[0].dtype
        values = series.fillna(dtype.type(0).item()).astype(dtype.name).to_cupy()
        return Numbers.of(values, present, kind, backend)

    @cached_property
    def _agrees_with_arrow(self) -> bool:
        """Try this route on a small table, before trusting it with the user's."""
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
        for name, column in (*from_file.items(), *self._columns(frame, table.schema).items()):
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

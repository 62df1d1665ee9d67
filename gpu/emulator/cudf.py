"""The part of cuDF that eventbatch may use, with its traps. Whatever order cuDF leaves open is scrambled."""

from __future__ import annotations

import glob
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eventbatch.gpu.emulator.array import DeviceArray, launch
from eventbatch.gpu.emulator.machine import MACHINE, EmulatorError


def _on_device(values: pa.Array) -> DeviceArray:
    if MACHINE.current.cupy is not MACHINE.default_stream:
        raise EmulatorError("cuDF works on the default stream, and CuPy is on another")
    return launch(lambda: values.to_numpy(zero_copy_only=False))


class Index:
    def __init__(self, _values: pa.Array) -> None:
        self._values = _values

    def to_arrow(self) -> pa.Array:
        MACHINE.counts.copies += 1
        return self._values


class Series(Index):
    """Until `astype` says otherwise, its dtype may be one of pandas's nullable ones."""

    _has_numpy_dtype = False

    def __len__(self) -> int:
        return len(self._values)

    def head(self, n: int) -> Series:
        return Series(self._values[:n])

    def notna(self) -> Series:
        """NaN is not null."""
        return Series(self._values.is_valid())

    def fillna(self, value: Any) -> Series:
        return Series(self._values.fill_null(value))

    def astype(self, dtype: str) -> Series:
        series = Series(self._values.cast(dtype))
        series._has_numpy_dtype = True
        return series

    def to_cupy(self) -> DeviceArray:
        """Integers with nulls come out as floats."""
        if not self._has_numpy_dtype:
            raise EmulatorError("to_cupy fails on a nullable dtype")
        return _on_device(self._values)

    def factorize(self) -> tuple[DeviceArray, Index]:
        is_category = pa.types.is_dictionary(self._values.type)
        values = self._values.dictionary_decode() if is_category else self._values
        distinct = values.unique().drop_null()
        distinct = distinct.take(np.random.default_rng(len(values)).permutation(len(distinct)))
        codes = pc.index_in(values, distinct).cast(pa.int64()).fill_null(-1)
        return _on_device(codes), Index(distinct.dictionary_encode() if is_category else distinct)


class DataFrame:
    def __init__(self, _table: pa.Table) -> None:
        self._table = _table

    @classmethod
    def from_arrow(cls, table: pa.Table) -> DataFrame:
        return cls(table)

    @property
    def columns(self) -> list[str]:
        return list(self._table.column_names)

    def __getitem__(self, arg: str | list[str]) -> Any:
        return Series(self._table[arg].combine_chunks()) if isinstance(arg, str) else DataFrame(self._table.select(arg))

    def head(self, n: int) -> DataFrame:
        return DataFrame(self._table.slice(0, n))

    def to_arrow(self, preserve_index: bool) -> pa.Table:
        MACHINE.counts.copies += 1
        return self._table


def read_parquet(
    filepath_or_buffer: str, *, columns: list[str], use_pandas_metadata: bool, dataset_kwargs: dict[str, Any]
) -> DataFrame:
    """The path is a glob. Missing columns are ignored, zones are dropped, and a pandas index applies regardless."""
    (path,) = glob.glob(filepath_or_buffer)  # noqa: PTH207
    if dataset_kwargs.get("partitioning", "hive") is not None:
        raise EmulatorError("cuDF would take columns from the names of folders")
    file = pq.ParquetFile(path)
    names = set(columns) & set(file.schema_arrow.names)
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            names.discard(index)
        elif len(range(index["start"], index["stop"], index["step"])) != file.metadata.num_rows:
            raise ValueError("Length mismatch")
    table = file.read(sorted(names))
    plain = [f.with_type(pa.timestamp(f.type.unit)) if pa.types.is_timestamp(f.type) else f for f in table.schema]
    return DataFrame(table.cast(pa.schema(plain)))

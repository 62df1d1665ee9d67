"""Tables that are in memory already: Arrow, pandas, Polars, cuDF, Hugging Face datasets and streams."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column, is_plain
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import is_list
from eventbatch.read.fragments import HEAD_ROWS, Fragment
from eventbatch.read.range_index import with_range_index
from eventbatch.read.types import ARROW_ERRORS

_log = logging.getLogger("eventbatch")

_DATASET_DICTS = {("datasets", "DatasetDict"), ("datasets", "IterableDatasetDict")}


class _Frame(Fragment):
    """Only the columns that are asked for are converted, so the others may hold anything."""

    def __init__(self, names: Iterable[object], count: int, column: Callable[[str, slice], Any]) -> None:
        self.names = [name for name in names if isinstance(name, str)]
        self._count = count
        self._column = column
        self.is_tiny = count <= HEAD_ROWS

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._table(names, slice(HEAD_ROWS))

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        rows = self._count * max_bytes // max(self.estimate_size(names)[1], 1) if max_bytes else self._count
        for first in range(0, self._count or 1, rows or 1):
            yield self._table(names, slice(first, first + (rows or 1)))

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        head = self.head(names)
        # Text becomes codes, and is not copied.
        sizes = (c.nbytes if is_plain(c.type) or is_list(c.type) else 4 * len(c) for c in head.columns)
        return self._count, sum(sizes) * self._count // max(len(head), 1)

    def _table(self, names: Sequence[str], rows: slice) -> pa.Table:
        columns = {}
        for name in names:
            try:
                columns[name] = self._column(name, rows)
            except (*ARROW_ERRORS, OverflowError) as error:
                raise EventbatchError(f"column {name!r} has no single type ({error}). Convert it.") from error
        return pa.table(columns)


class _ArrowFrame(_Frame):
    """An Arrow table, whose fields keep their metadata."""

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.column_names, len(table), lambda name, rows: table[name][rows])
        self._whole = table
        self.schema = table.schema
        self.row_count = len(table)

    def _table(self, names: Sequence[str], rows: slice) -> pa.Table:
        return self._whole.select(names)[rows].replace_schema_metadata()


NO_ROWS: Fragment = _Frame((), 0, lambda name, rows: pa.nulls(0))
"""Stands for a table that has whatever columns are asked of it, and no rows."""


class _CudfFrame(Fragment):
    def __init__(self, frame: Any) -> None:
        self.names = list(frame.columns)
        self._frame = frame

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._frame[list(names)].head(HEAD_ROWS).to_arrow(preserve_index=False)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        yield self._frame[list(names)].to_arrow(preserve_index=False)

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        head, count = self.head(names), len(self._frame[names[0]])
        return count, head.nbytes * count // max(len(head), 1)

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        return backend.read_cudf(self._frame, self.head(names).schema)


def _from_objects(values: Any) -> Any:
    """Convert a list or a pandas column.

    Arrow forces Python times into the form of the first, dropping hours, zones or nanoseconds. Where the forms
    differ, the times are written as text, which is read exactly.
    """
    array = pa.array(values, from_pandas=True)
    if getattr(values, "dtype", object) != object or not pa.types.is_temporal(array.type):  # noqa: E721
        return array
    times = [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]
    present = [time for time in times if time is not None]
    forms = {(type(time), getattr(time, "tzinfo", None) is None) for time in present}
    has_nanoseconds = any(getattr(time, "nanosecond", 0) for time in present)
    if len(forms) == 1 and not has_nanoseconds:
        return array
    return pa.array([_time_as_text(time) for time in times])


def _time_as_text(time: object) -> str | None:
    if time is None:
        return None
    return time.isoformat() if isinstance(time, date) else str(time)


def _from_polars(series: Any) -> Any:
    if series.dtype.is_object():
        raise pa.ArrowTypeError("it holds Python objects")
    if str(series.dtype) in ("Int128", "UInt128"):
        # Arrow has no such integers. As decimals they stay exact.
        import polars

        try:
            series = series.cast(polars.Decimal(38, 0))
        except polars.exceptions.PolarsError as error:
            raise pa.ArrowInvalid("it holds integers of over 38 digits") from error
    return series.to_arrow()


def _from_mapping(name: object, values: Any) -> Any:
    # Arrow would make a row of each letter of a text.
    if values is None or isinstance(values, str | bytes | Number | date):
        raise EventbatchError(f"{name!r} holds one value, and a dict holds columns. Put each value in a list.")
    if isinstance(values, list | tuple):
        return _from_objects(values)
    if getattr(values, "ndim", 1) != 2:
        return values
    matrix = np.asanyarray(values)
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1]) if matrix.shape[1] else values


def _to_arrow(frame: Any, classes: set[tuple[str, str]]) -> pa.Table:
    if ("datasets", "Dataset") in classes:
        # Slicing applies the dataset's selection and order, which its `data` does not have.
        return frame.with_format("arrow")[:]
    if ("datasets", "IterableDataset") in classes:
        return pa.concat_tables(frame.with_format("arrow").iter(2**16), promote_options="permissive")
    if classes & _DATASET_DICTS:
        raise EventbatchError(f"this holds several datasets ({', '.join(map(str, frame))}). Give one of them.")
    if classes & {("pyarrow", "Dataset"), ("pyarrow", "Scanner")}:
        return frame.to_table()
    if any(name == "DuckDBPyConnection" for _, name in classes):
        # DuckDB renamed this method.
        return (getattr(frame, "to_arrow_table", None) or frame.fetch_arrow_table)()
    if not (hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__")):
        raise EventbatchError(
            "expected an Arrow, pandas, Polars or cuDF frame, a dict of columns, a Hugging Face dataset, a DuckDB "
            f"result or an Arrow stream, got {type(frame).__name__}."
        )
    return frame if isinstance(frame, pa.Table) else pa.table(frame)


def _open_mapping(frame: Mapping[Any, Any]) -> Fragment:
    """A column that Arrow cannot convert is an error only if it is read."""
    columns = {}
    errors: dict[str, Exception] = {}
    for name, values in frame.items():
        try:
            columns[name] = pa.table({"values": _from_mapping(name, values)})["values"]
        except (*ARROW_ERRORS, OverflowError) as error:
            errors[name] = error
    table = pa.table(columns)

    def column(name: str, rows: slice) -> pa.ChunkedArray:
        if name in errors:
            raise errors[name]
        return table[name][rows]

    return _Frame(frame, len(table), column)


def _open_polars(frame: Any) -> Fragment:
    return _Frame(frame.columns, len(frame), lambda name, rows: _from_polars(frame[name][rows]))


def open_frame(frame: Any) -> Fragment:
    """Wrap any kind of frame. A stream is read to its end at once, since it may not give its rows twice."""
    if isinstance(frame, Fragment):
        return frame
    # Matching on names avoids importing libraries that the user may not have.
    classes = {(part, cls.__name__) for cls in type(frame).__mro__ for part in cls.__module__.split(".")}
    if ("cudf", "DataFrame") in classes:
        return _CudfFrame(frame)
    if ("pandas", "DataFrame") in classes:
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        flat = frame.reset_index(levels) if levels else frame
        return _Frame(flat.columns, len(flat), lambda name, rows: _from_objects(flat[name].iloc[rows]))
    if ("polars", "DataFrame") in classes:
        return _open_polars(frame)

    try:
        if ("polars", "LazyFrame") in classes:
            return _open_polars(frame.collect())
        if isinstance(frame, Mapping) and not classes & _DATASET_DICTS:
            return _open_mapping(frame)
        table = _to_arrow(frame, classes)
    except (EventbatchError, MemoryError):
        raise
    except Exception as error:
        raise EventbatchError(f"this {type(frame).__name__} does not make an Arrow table: {error}") from error
    if isinstance(frame, pa.RecordBatchReader) and not len(table):
        _log.warning("A stream gave no rows. If it was read before, make a new one: it gives its rows only once.")
    return with_range_index(_ArrowFrame(table))

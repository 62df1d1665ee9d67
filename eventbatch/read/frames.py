"""Tables that are in memory already: Arrow, pandas, Polars and cuDF."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.parts import HEAD_ROWS, Part
from eventbatch.read.types import ARROW_REFUSALS


class _Frame(Part):
    """Only the columns that are asked for are converted, so the others may hold anything."""

    label = "the frame"

    def __init__(self, names: Sequence[object], column: Callable[[str, int | None], Any]) -> None:
        self.names = [name for name in names if isinstance(name, str)]
        self._column = column

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._table(names, HEAD_ROWS)

    def read(self, names: Sequence[str]) -> pa.Table:
        return self._table(names, None)

    def _table(self, names: Sequence[str], rows: int | None) -> pa.Table:
        columns = {}
        for name in names:
            try:
                columns[name] = self._column(name, rows)
            except (*ARROW_REFUSALS, OverflowError) as error:
                raise EventbatchError(f"column {name!r} has no single type ({error}). Convert it.") from error
        return pa.table(columns)


class _CudfFrame(Part):
    label = "the frame"

    def __init__(self, frame: Any) -> None:
        self.names = list(frame.columns)
        self._frame = frame

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._frame[list(names)].head(HEAD_ROWS).to_arrow(preserve_index=False)

    def read(self, names: Sequence[str]) -> pa.Table:
        return self._frame[list(names)].to_arrow(preserve_index=False)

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
    forms = {(type(t), getattr(t, "tzinfo", None) is None, getattr(t, "nanosecond", 0)) for t in times if t is not None}
    if len(forms) == 1 and not forms.pop()[2]:
        return array
    return pa.array([t if t is None else t.isoformat() if isinstance(t, date) else str(t) for t in times])


def _from_polars(series: Any) -> Any:
    if series.dtype.is_object():
        raise pa.ArrowTypeError("it holds Python objects")
    return series.to_arrow()


def open_frame(frame: Any) -> Part:
    # Matching on names avoids importing libraries that the user may not have.
    libraries = {
        part for cls in type(frame).__mro__ if cls.__name__ == "DataFrame" for part in cls.__module__.split(".")
    }
    if "cudf" in libraries:
        return _CudfFrame(frame)
    if "pandas" in libraries:
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        flat = frame.reset_index(levels) if levels else frame
        return _Frame(flat.columns, lambda name, rows: _from_objects(flat[name].iloc[:rows]))
    if "polars" in libraries:
        return _Frame(frame.columns, lambda name, rows: _from_polars(frame[name][:rows]))
    if not (isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__")):
        raise EventbatchError(f"expected an Arrow, pandas, Polars or cuDF frame, got {type(frame).__name__}.")
    try:
        if isinstance(frame, Mapping):
            frame = {key: _from_objects(v) if isinstance(v, list | tuple) else v for key, v in frame.items()}
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except (*ARROW_REFUSALS, TypeError, OverflowError) as error:
        raise EventbatchError(f"this {type(frame).__name__} does not make an Arrow table: {error}") from error
    return _Frame(table.column_names, lambda name, rows: table[name].slice(0, rows))

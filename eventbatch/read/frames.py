"""Tables that are in memory already: Arrow, pandas, Polars and cuDF."""

from collections.abc import Callable, Mapping, Sequence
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


def open_frame(frame: Any) -> Part:
    # Matching on names avoids importing libraries that the user may not have.
    libraries = {
        part for cls in type(frame).__mro__ if cls.__name__ == "DataFrame" for part in cls.__module__.split(".")
    }
    if "cudf" in libraries:
        return _CudfFrame(frame)
    if "pandas" in libraries:
        return _Frame(frame.columns, lambda name, rows: pa.array(frame[name].iloc[:rows], from_pandas=True))
    if "polars" in libraries:
        return _Frame(frame.columns, lambda name, rows: frame[name][:rows].to_arrow())
    if not (isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__")):
        raise EventbatchError(f"expected an Arrow, pandas, Polars or cuDF frame, got {type(frame).__name__}.")
    try:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except (*ARROW_REFUSALS, TypeError, OverflowError) as error:
        raise EventbatchError(f"this {type(frame).__name__} does not make an Arrow table: {error}") from error
    return _Frame(table.column_names, lambda name, rows: table[name].slice(0, rows))

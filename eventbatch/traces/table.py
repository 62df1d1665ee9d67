"""A trace's columns, read strictly: every error names its row."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Column, Lists, Numbers
from eventbatch.backend.ragged import running_totals
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, to_device
from eventbatch.read.options import SourceOptions
from eventbatch.read.times import Times, read_times

_Converted = TypeVar("_Converted")

_MOST_TOKENS = 2**24

_MAY_HAVE_EXPONENT = r"^\d+(\.\d+)?([eE]\+?\d+)?$"
_EMPTY = "has no value. Fill it in, or remove the row."


def _as_arrow(column: Column | Lists) -> pa.Array:
    if isinstance(column, Lists):
        return pa.LargeListArray.from_arrays(column.offsets, _as_arrow(column.items), mask=pa.array(~column.present))
    if isinstance(column, Numbers):
        return pa.array(column.values, mask=~column.present).cast(column.type)
    values = column.dictionary
    if column.untyped:
        values = types.convert_values(values, types.infer(values, category=True), parse=True)
    return values.take(column.codes)


class TraceTable:
    """The columns that a format declares, in the file's order. `table[name]` is an Arrow array."""

    def __init__(self, columns: Mapping[str, Column | Lists]) -> None:
        self._columns = {name: _as_arrow(column) for name, column in columns.items()}

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(next(iter(self._columns.values())))

    def __getitem__(self, name: str) -> pa.Array:
        """Return a column as an Arrow array."""
        return self._columns[name]

    def refuse(self, is_bad: np.ndarray | pa.Array, complaint: str | Callable[[int], str]) -> None:
        """Raise an error if any row `is_bad`. If `complaint` is a function, it is given the first such row's index."""
        bad = np.flatnonzero(np.asarray(is_bad))
        if len(bad):
            others = f" (and {len(bad) - 1:,} more)" if len(bad) > 1 else ""
            message = complaint if isinstance(complaint, str) else complaint(int(bad[0]))
            raise EventbatchError(f"row {bad[0] + 1}{others}: {message}")

    def counts(self, name: str) -> np.ndarray:
        """Read numbers of tokens, as int64."""

        def convert(values: pa.Array) -> pa.Array:
            if pa.types.is_boolean(values.type) or pa.types.is_nested(values.type):
                raise EventbatchError(f"holds {values.type}, where a count belongs.")
            if values.type == TEXT and types.all_match(values, _MAY_HAVE_EXPONENT):
                values = types.convert_values(values, pa.float64(), parse=True)
            return types.convert_values(values, pa.int64(), parse=True)

        values = _converted(self, name, convert)
        self.refuse(values.is_null(), f"{name!r} {_EMPTY}")
        counts: np.ndarray = values.to_numpy()
        self.refuse(
            (counts < 0) | (counts > _MOST_TOKENS),
            lambda row: f"{name!r} is {counts[row]:,}, and a count of tokens is 0 to {_MOST_TOKENS:,}. Correct it.",
        )
        return counts

    def id_lists(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read lists of integers or text. Return their edges, and their ids renumbered as int64."""
        self.refuse(self[name].is_null(), f"{name!r} {_EMPTY}")
        lists = _converted(self, name, _as_lists)
        offsets = running_totals(pc.list_value_length(lists).to_numpy())

        def rows_with(is_bad: np.ndarray | pa.Array) -> np.ndarray:
            return np.asarray(np.diff(running_totals(np.asarray(is_bad))[offsets]) > 0)

        ids = lists.flatten()
        self.refuse(rows_with(ids.is_null()), f"{name!r} holds a null. Give every block an id.")
        if pa.types.is_floating(ids.type):
            floats = ids.to_numpy()
            is_exact = (np.floor(floats) == floats) & (np.abs(floats) < 2.0 ** (np.finfo(floats.dtype).nmant + 1))
            self.refuse(rows_with(~is_exact), f"{name!r} holds a number that is no exact id. Write ids as text.")
        return offsets, ids.dictionary_encode().indices.to_numpy().astype(np.int64)


def times_of(table: TraceTable, name: str, options: SourceOptions) -> tuple[np.ndarray, np.ndarray]:
    """Read a column of times, as microseconds and the nanoseconds left over."""
    backend = open_backend("cpu")

    def convert(values: pa.Array) -> Times:
        column = to_device(pa.chunked_array([values]), backend)
        if isinstance(column, Lists):
            raise EventbatchError("holds a list, where a time belongs.")
        return read_times(column, options, backend)

    times = _converted(table, name, convert)
    table.refuse(~times.present, f"{name!r} {_EMPTY}")
    nanos = np.zeros(len(table), np.int64) if times.nanos is None else times.nanos
    return times.whole, nanos


def _converted(table: TraceTable, name: str, convert: Callable[[pa.Array], _Converted]) -> _Converted:
    """Convert a column. If that fails, find the row at fault, which ends the shortest prefix that fails too."""
    values = table[name]
    try:
        return convert(values)
    except EventbatchError as error:
        first_error = error
    good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert(values[:middle])
            good = middle
        except EventbatchError as error:
            bad, first_error = middle, error
    raise EventbatchError(f"row {bad}: {name!r}: {first_error}")


def _as_lists(values: pa.Array) -> pa.Array:
    """CSV has no lists, so there they are text such as `[1, 2]`."""
    if pa.types.is_large_list(values.type):
        return values
    if values.type != TEXT or not types.all_match(values, r"^\s*\[[^\[\]]*\]\s*$"):
        raise EventbatchError("is not a list of block ids, such as [1, 2].")
    inside = pc.utf8_trim_whitespace(pc.replace_substring_regex(values, r"[\[\],]", " "))
    lists = pc.utf8_split_whitespace(inside)
    return pc.if_else(pc.equal(inside, ""), pa.scalar([], lists.type), lists)

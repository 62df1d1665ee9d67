"""Make one value of the rows in each window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, Lists, Numbers
from eventbatch.backend.device_ragged import take_or_missing
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.features.windows import sums
from eventbatch.features.windows.values import as_numbers, as_seen, filled
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.features.windows.window_rows import Reduction, next_basket
from eventbatch.join.precision import Precisions, in_fitted_precision
from eventbatch.join.ties import sort_keys


@dataclass(frozen=True)
class Reduced:
    column: AnyColumn
    is_empty: Array


def _counted(counts: Array, backend: Backend) -> Reduced:
    return Reduced(Numbers(counts, backend.xp.full(len(counts), True, np.bool_), pa.int64()), counts == 0)


def _present(ranges: WindowRanges, column: Column) -> tuple[WindowRanges, Array]:
    """Leave out the missing values. Also return, for each row, an integer that sorts as its value does."""
    missing, keys = sort_keys(column, ranges.backend)
    return ranges.select(missing[ranges.rows] == 0), keys


def _count(source: Reduction) -> Reduced:
    ranges = source.ranges if source.column is None else _present(*source.flattened())[0]
    return _counted(ranges.counts(), source.backend)


def _distinct(source: Reduction) -> Reduced:
    ranges, keys = _present(*source.flattened())
    return _counted(ranges.once_each(keys[ranges.rows]).counts(), source.backend)


def _arithmetic(work_out: Callable[[WindowRanges, Array], Array], source: Reduction, *, least_count: int) -> Reduced:
    """The result is missing in a window with fewer than `least_count` numbers."""
    ranges, column = source.flattened()
    numbers = as_numbers(column, source.backend)
    ranges = ranges.select(numbers.present[ranges.rows])
    values = work_out(ranges, numbers.values[ranges.rows])
    counts = ranges.counts()
    present = counts >= least_count
    return Reduced(Numbers.of(values, present, pa.float64(), source.backend), counts == 0)


def _taken(column: AnyColumn | None, rows: Array, backend: Backend) -> Reduced:
    assert column is not None
    return Reduced(take_or_missing(column, rows, backend), rows == len(column))


def _of_row(source: Reduction, rows: Array) -> Reduced:
    """Take each window's value from one row, in the version that the window's sample sees."""
    found = _taken(source.column, rows, source.backend)
    return replace(found, column=as_seen(found.column, source.visible_until, source.backend))


def _extreme(source: Reduction, *, greatest: bool) -> Reduced:
    """Sort the entries by value, so that each window's first entry is its extreme."""
    backend = source.backend
    ranges, column = source.flattened()
    numbers = as_numbers(column, backend, or_times=True)
    ranges, keys = _present(ranges, numbers)
    ranges = ranges.select(backend.argsort(~keys[ranges.rows] if greatest else keys[ranges.rows]))
    return _taken(numbers, ranges.firsts(len(numbers)), backend)


def _mode(source: Reduction) -> Reduced:
    """Sort the runs by falling count, so that each window's first is of its commonest value. Ties go to the least."""
    ranges, column = source.flattened()
    ranges, keys = _present(ranges, column)
    runs, counts = ranges.counted_by(keys[ranges.rows])
    runs = runs.select(source.backend.argsort(-counts))
    return _taken(column, runs.firsts(len(column)), source.backend)


def _time_delta(source: Reduction, *, to_next: bool) -> Reduced:
    """Measure the time from the cut-off to the window's first row, or back to its last."""
    assert source.cutoffs is not None
    rows = source.earliest if to_next else source.latest
    found = rows < len(source.table)
    times = source.times_of(rows)
    ticks = times - source.cutoffs if to_next else source.cutoffs - times
    time_deltas = ticks.astype(np.float64) / float(source.unit)
    return Reduced(Numbers(source.backend.xp.where(found, time_deltas, 0.0), found, pa.float64()), ~found)


def _lists(windows: Array, values: Column, count: int, backend: Backend) -> Reduced:
    """Make a list for each of `count` windows. `windows` holds each value's window, in rising order."""
    offsets = backend.xp.searchsorted(windows, backend.xp.arange(count + 1))
    is_empty = offsets[1:] == offsets[:-1]
    return Reduced(Lists(offsets, ~is_empty, values), is_empty)


def _set(source: Reduction) -> Reduced:
    ranges, column = source.flattened()
    ranges, keys = _present(ranges, column)
    windows, rows = ranges.once_each(keys[ranges.rows]).listed()
    order = source.backend.argsort(windows)
    return _lists(windows[order], column.select(rows[order]), ranges.size, source.backend)


_REDUCERS: dict[str, Callable[[Reduction], Reduced]] = {
    "count": _count,
    "distinct": _distinct,
    "sum": partial(_arithmetic, sums.total, least_count=0),
    "mean": partial(_arithmetic, sums.mean, least_count=1),
    "deviation": partial(_arithmetic, sums.deviation, least_count=1),
    "min": partial(_extreme, greatest=False),
    "max": partial(_extreme, greatest=True),
    "first": lambda source: _of_row(source, source.earliest),
    "last": lambda source: _of_row(source, source.latest),
    "mode": _mode,
    "time_since_last": partial(_time_delta, to_next=False),
    "time_to_next": partial(_time_delta, to_next=True),
    "set": _set,
    "next_basket": lambda source: _set(replace(source, ranges=next_basket(source))),
}


def reduce(aggregate: Aggregate, source: Reduction, place: str, fitted: Precisions) -> Reduced:
    """Make each window's value, with `if_empty` filled in. A label's comparisons are yet to be applied."""
    reduced = _REDUCERS[aggregate.kind](source)
    column = reduced.column
    if aggregate.tests and aggregate.column:
        column = in_fitted_precision(column, aggregate.column, f"{place}.compared", fitted, source.backend)
    if aggregate.if_empty is not None:
        column = filled(column, reduced.is_empty, aggregate.if_empty, source.backend)
    return replace(reduced, column=column)

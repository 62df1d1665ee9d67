"""Read a time column of any type exactly, before the clock is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column, Lists, Numbers
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.date_text import needs_unit
from eventbatch.read.errors import BadValueError
from eventbatch.read.options import SourceOptions
from eventbatch.read.time_formats import parse_format
from eventbatch.read.time_text import ParsedTimes, parse_clean_iso, parse_counts, parse_iso
from eventbatch.read.zones import to_utc

MOST_TICKS = 2**62

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**9, 253_402_300_800 * 10**9 - 1)
_OUTSIDE = "is outside the years 1 to 9999. Correct the value or its unit."


@dataclass(frozen=True)
class Times:
    """Microseconds since 1970 in UTC, or ticks. Zero where not `present`."""

    whole: Array
    present: Array
    nanos: Array | None = None
    """What is left over from the microsecond, 0 to 999."""
    zone: Literal["none", "written"] | None = None
    """Whether the values say their zone. None where the spec settles it, or there are no values."""


def read_times(column: Column | Lists, options: SourceOptions, backend: Backend) -> Times:
    """Read timestamps, numbers with a `time_unit`, or text."""
    if isinstance(column, Lists):
        raise EventbatchError("holds lists, and a row has one time. Give each time a row.")
    unit = options.time_unit
    if pa.types.is_timestamp(column.type) and unit != "ticks":
        return _from_timestamps(column.as_numbers(backend), options, backend)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    # A column with no values has whatever type its writer guessed.
    if not column.has_values(backend):
        return _no_times(len(column), backend)
    if is_number and not (unit or options.time_format):
        numbers = column.as_numbers(backend)
        largest = backend.download(numbers.values[numbers.present].max()).item()
        raise needs_unit(largest, largest)
    if not (is_number or column.type in (TEXT, BYTES)):
        raise EventbatchError(f"holds {column.type}, and `time_unit` is for numbers. Convert it, or remove that key.")
    if unit == "ticks":
        return _from_ticks(column if is_number else types.convert(column, pa.int64(), backend, parse=True), backend)
    if unit and is_number:
        numbers = column.as_numbers(backend)
        _check_years(_extremes(numbers, backend), unit)
        return _from_counts(numbers, unit, backend)
    return _from_text(types.convert(column, pa.int64(), backend) if is_number else column, options, backend)


def _no_times(count: int, backend: Backend) -> Times:
    return Times(backend.xp.zeros(count, np.int64), backend.xp.zeros(count, np.bool_))


def _from_timestamps(numbers: Numbers, options: SourceOptions, backend: Backend) -> Times:
    """The type says whether the values have a zone, so no row needs to be asked."""
    unit, is_zoned = numbers.type.unit, numbers.type.tz is not None
    extremes = backend.find_extremes(numbers.values, numbers.present)
    if extremes is None:
        return _no_times(len(numbers), backend)
    _check_years(extremes, unit)
    times = _from_counts(numbers, unit, backend)
    if options.timezone:
        return _in_zone(times, backend.xp.full(len(numbers), is_zoned, np.bool_), options, backend)
    return Times(times.whole, times.present, times.nanos, "written" if is_zoned else "none")


def _from_text(column: Column, options: SourceOptions, backend: Backend) -> Times:
    text = types.as_text(column, backend)
    parsed = None if options.time_unit or options.time_format else parse_clean_iso(text.dictionary)
    if parsed is None:
        text = Codes(text.codes, types.without_null_spellings(text.dictionary))
        parsed = _parse(text.dictionary, options)
    low, high = (limit // 1000 for limit in _YEARS_1_TO_9999)
    outside = np.flatnonzero((parsed.micros < low) | (parsed.micros > high))
    if len(outside):
        value = text.dictionary[outside[0]].as_py()
        raise BadValueError(f"{value} {_OUTSIDE}", value)
    nanos = text.look_up(parsed.nanos, backend) if parsed.nanos.any() else None
    times = Times(text.look_up(parsed.micros, backend), text.is_present(backend), nanos)
    return times if options.time_unit else _in_zone(times, text.look_up(parsed.zoned, backend), options, backend)


def _parse(text: pa.Array, options: SourceOptions) -> ParsedTimes:
    if options.time_unit:
        return parse_counts(text, _NANOS[options.time_unit])
    if options.time_format:
        return parse_format(text, options.time_format)
    return parse_iso(text)


def _in_zone(times: Times, zoned: Array, options: SourceOptions, backend: Backend) -> Times:
    is_local = times.present & ~zoned
    if options.timezone:
        return replace(times, whole=to_utc(times.whole, is_local, options.timezone, options.ambiguous, backend))
    some_local, some_zoned = backend.count_true_in_each(is_local, times.present & zoned)
    if some_local and some_zoned:
        raise EventbatchError("mixes times with and without a zone. Set `timezone` for those without.")
    if some_local:
        return replace(times, zone="none")
    return replace(times, zone="written" if some_zoned else None)


def _from_ticks(column: Column, backend: Backend) -> Times:
    numbers = column.as_numbers(backend)
    _check_range(_extremes(numbers, backend), -MOST_TICKS, MOST_TICKS, "ticks is beyond ±2^62. Use a coarser clock.")
    ticks = numbers.values.astype(np.int64, copy=False)
    is_float = numbers.values.dtype.kind == "f"
    if is_float and backend.count_true(ticks.astype(np.float64) != backend.widen(numbers.values)):
        raise EventbatchError("ticks must be whole numbers. Scale the column, or use another `time_unit`.")
    return Times(ticks, numbers.present)


def _extremes(numbers: Numbers, backend: Backend) -> list[float]:
    """Return the least and the greatest of at least one number, of any type."""
    return [backend.download(extreme).item() for extreme in (numbers.values.min(), numbers.values.max())]


def _check_range(extremes: Sequence[float], low: int, high: int, complaint: str) -> None:
    for value in extremes:
        if not low <= value <= high:
            raise BadValueError(f"{value} {complaint}", value)


def _check_years(extremes: Sequence[float], unit: str) -> None:
    low, high = (limit // _NANOS[unit] for limit in _YEARS_1_TO_9999)
    _check_range(extremes, low, min(high, 2**63 - 1024), f"{unit} since 1970 {_OUTSIDE}")


def _from_counts(numbers: Numbers, unit: str, backend: Backend) -> Times:
    """Read numbers that count `unit` since 1970."""
    xp, step = backend.xp, _NANOS[unit]
    is_float = numbers.values.dtype.kind == "f"
    values = backend.widen(numbers.values) if is_float else numbers.values
    counts = (xp.floor(values) if is_float else values).astype(np.int64, copy=False)
    if unit == "ns":
        return Times(counts // 1000, numbers.present, counts % 1000)
    scale = step // 1000
    whole = counts * scale if scale > 1 else counts
    if not is_float:
        return Times(whole, numbers.present)
    # A float stands for the whole microsecond that rounds to it, if there is one: 0.1 s needs no nanoseconds.
    fraction = values - xp.floor(values)
    micros = xp.rint(fraction * scale).astype(np.int64)
    is_micros = ((whole + micros).astype(np.float64) / scale == values) | (fraction == 0)
    nanos = xp.where(is_micros, micros * 1000, xp.rint(fraction * step).astype(np.int64))
    return Times(whole + nanos // 1000, numbers.present, nanos % 1000)

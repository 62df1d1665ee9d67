"""Read a time column of any type exactly, before the clock is chosen."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Numbers
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.options import Rows
from eventbatch.read.time_text import parse_format, parse_iso
from eventbatch.read.zones import to_utc

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**9, 253_402_300_800 * 10**9 - 1)
_MOST_TICKS = 2**62


@dataclass(frozen=True)
class Times:
    """Microseconds since 1970 in UTC, or ticks. Zero where not `present`."""

    whole: Array
    present: Array
    nanos: Array | None = None
    """What is left over from the microsecond, 0 to 999."""
    zone: Literal["none", "written"] | None = None
    """Whether the values say their zone. None where the spec settles it, or there are no values."""


def read_times(column: Column, options: Rows, backend: Backend) -> Times:
    xp = backend.xp
    if pa.types.is_null(column.type) or not len(column):
        _refuse_bare_numbers(column, options)
        return Times(xp.zeros(len(column), np.int64), xp.zeros(len(column), np.bool_))
    if pa.types.is_timestamp(column.type) and options.time_unit != "ticks":
        times = _from_counts(column.as_numbers(backend), column.type.unit, backend)
        return _in_zone(times, xp.full(len(column), column.type.tz is not None, np.bool_), options, backend)
    if options.time_unit:
        return _from_numbers(column, options.time_unit, backend)
    _refuse_bare_numbers(column, options)
    text = types.convert(column, TEXT, backend).as_codes(backend)
    values = types.without_null_spellings(text.dictionary)
    parsed = parse_format(values, options.time_format) if options.time_format else parse_iso(values)
    present = text.look_up(values.is_valid().to_numpy(zero_copy_only=False), backend)
    nanos = text.look_up(parsed.nanos, backend) if parsed.nanos.any() else None
    times = Times(text.look_up(parsed.micros, backend), present, nanos)
    return _in_zone(times, text.look_up(parsed.zoned, backend), options, backend)


def _refuse_bare_numbers(column: Column, options: Rows) -> None:
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_number and not (options.time_unit or options.time_format):
        raise EventbatchError("holds numbers. Say what they count with `time_unit` (s, ms, us, ns or ticks).")


def _in_zone(times: Times, zoned: Array, options: Rows, backend: Backend) -> Times:
    is_local = times.present & ~zoned
    if options.timezone:
        return replace(times, whole=to_utc(times.whole, is_local, options.timezone, backend))
    some_local, some_zoned = bool(is_local.any()), bool((times.present & zoned).any())
    if some_local and some_zoned:
        raise EventbatchError("mixes times with and without a zone. Set `timezone` for those without.")
    return replace(times, zone="none" if some_local else "written" if some_zoned else None)


def _from_numbers(column: Column, unit: str, backend: Backend) -> Times:
    if isinstance(column, Codes) and column.type == TEXT:
        text = types.without_null_spellings(column.dictionary)
        kind = pa.int64() if unit == "ticks" else types.infer(text, category=False)
        exact = types.attempt(lambda text: _decimal_nanos(text, unit), text) if kind == pa.float64() else None
        if exact is not None:
            return _from_counts(Codes(column.codes, exact).as_numbers(backend), "ns", backend)
        column = types.convert(column, pa.int64() if pa.types.is_null(kind) else kind, backend, parse=True)
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        raise EventbatchError(f"holds {types.type_name(column.type)}, but `time_unit` is for numbers. Remove that key.")
    numbers = column.as_numbers(backend)
    if unit != "ticks":
        return _from_counts(numbers, unit, backend)
    _check_range(numbers, -_MOST_TICKS, _MOST_TICKS, backend, "ticks is beyond ±2^62. Use a coarser clock.")
    ticks = numbers.values.astype(np.int64, copy=False)
    if numbers.values.dtype.kind == "f" and bool((ticks.astype(np.float64) != backend.widen(numbers.values)).any()):
        raise EventbatchError("ticks must be whole numbers. Scale the column, or use another `time_unit`.")
    return Times(ticks, numbers.present)


def _decimal_nanos(text: pa.Array, unit: str) -> pa.Array:
    """Read `1700000000.123456789` without the rounding of a float."""
    return pc.multiply(text.cast(pa.decimal256(40, 9)), Decimal(_NANOS[unit])).cast(pa.int64())


def _check_range(numbers: Numbers, low: int, high: int, backend: Backend, complaint: str) -> None:
    for extreme in (numbers.values.min(), numbers.values.max()):
        value = backend.download(extreme).item()
        if not low <= value <= high:
            raise EventbatchError(f"{value} {complaint}")


def _from_counts(numbers: Numbers, unit: str, backend: Backend) -> Times:
    xp, step = backend.xp, _NANOS[unit]
    low, high = (limit // step for limit in _YEARS_1_TO_9999)
    complaint = f"{unit} since 1970 is outside the years 1 to 9999. Correct the value or its unit."
    _check_range(numbers, low, min(high, 2**63 - 1024), backend, complaint)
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

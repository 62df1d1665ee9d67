"""Take times apart: `extract`, `date_trunc` and `date_diff`."""

from collections.abc import Collection

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.errors import EventbatchError, choices
from eventbatch.join.expressions import gregorian
from eventbatch.join.expressions.casts import micros_of
from eventbatch.join.expressions.coercion import check_zones
from eventbatch.join.expressions.from_text import MICROS_IN, MONTHS_IN, unit_of
from eventbatch.join.expressions.integers import modulo, towards_zero
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import DAY, MOMENTS, SECOND, Type, Value, both, wrong_types

_MINUTE = 60 * SECOND
_OF_THE_DAY = {"microsecond": _MINUTE, "millisecond": _MINUTE, "second": _MINUTE, "minute": 60 * _MINUTE, "hour": DAY}
"""For each part, the microseconds after which it starts again. As in DuckDB, milliseconds include the seconds."""
_UNITS = (*_OF_THE_DAY, "day", "week", "month", "quarter", "year")
_PARTS = (*_UNITS, "dow", "isodow", "doy", "epoch")
_SYNONYMS = {"dayofweek": "dow", "weekday": "dow", "dayofyear": "doy"}


def _named(unit: Value, known: Collection[str]) -> str:
    if not unit.is_quoted:
        raise EventbatchError("the first argument must be a unit in single quotes, such as 'day'.")
    name = unit_of(str(unit.literal))
    name = _SYNONYMS.get(name, name)
    if name not in known:
        raise EventbatchError(f"unknown unit {unit.literal!r:.60} {choices(name, known)}")
    return name


def date_part(scope: Scope, part: Value, value: Value) -> Value:
    return extract(_named(part, _PARTS), scope, value)


def extract(part: str, scope: Scope, value: Value) -> Value:
    """`epoch` gives seconds as a float, and every other part an integer."""
    has_part = {Type.TIME: (*_OF_THE_DAY, "epoch"), Type.INTERVAL: (*_OF_THE_DAY, "epoch", "day")}
    if value.type not in MOMENTS and part not in has_part.get(value.type, ()):
        raise wrong_types(f"{{}} has no {part}.", value)
    micros = micros_of(value)
    if part == "epoch":
        return Value(Type.DOUBLE, seconds_of(value), value.present)

    if value.type is Type.INTERVAL:
        # The parts of a negative interval are negative.
        if part != "day":
            micros = micros - towards_zero(micros, _OF_THE_DAY[part]) * _OF_THE_DAY[part]
        numbers = towards_zero(micros, MICROS_IN[part])
    elif part == "hour" and value.type is Type.TIME:
        numbers = micros // MICROS_IN[part]
    elif part in _OF_THE_DAY:
        numbers = modulo(micros, _OF_THE_DAY[part]) // MICROS_IN[part]
    else:
        numbers = _of_the_date(part, micros // DAY)
    return Value(Type.INTEGER, numbers, value.present)


def seconds_of(value: Value) -> Array:
    """An interval's days and its other seconds become floats apart, so that they are rounded as in DuckDB."""
    micros = micros_of(value)
    if value.type is not Type.INTERVAL:
        return micros.astype(np.float64) / SECOND
    days = towards_zero(micros, DAY)
    seconds: Array = (days * 86_400).astype(np.float64) + (micros - days * DAY).astype(np.float64) / SECOND
    return seconds


def _days_since_monday(days: Array) -> Array:
    """1 January 1970 was a Thursday."""
    return modulo(days + 3, 7)


def _of_the_date(part: str, days: Array) -> Array:
    if part == "dow":
        return modulo(days + 4, 7)
    if part == "isodow":
        return _days_since_monday(days) + 1
    if part == "week":
        # ISO 8601 gives a week to the year that has its Thursday.
        thursdays = days - _days_since_monday(days) + 3
        return towards_zero(_of_the_date("doy", thursdays) + 6, 7)

    year, month, day = gregorian.date_of(days)
    if part == "doy":
        day_of_year: Array = days - gregorian.days_of(year, month * 0 + 1, 0)
        return day_of_year
    if part == "quarter":
        return towards_zero(month + 2, 3)
    return {"year": year, "month": month, "day": day}[part]


def _count_since_origin(unit: str, value: Value) -> Array:
    """Number the periods of a unit. Months count from the year 0, and shorter units from 1970."""
    if unit in MICROS_IN:
        return micros_of(value) // MICROS_IN[unit]
    year, month, _ = gregorian.date_of(micros_of(value) // DAY)
    periods: Array = (year * 12 + month - 1) // MONTHS_IN[unit]
    return periods


def date_trunc(scope: Scope, written_unit: Value, value: Value) -> Value:
    """Return the start of the period that holds each time. A week starts on Monday."""
    unit = _named(written_unit, _UNITS)
    if value.type not in MOMENTS:
        raise wrong_types("needs a date or a timestamp, and got {}.", value)
    if unit == "week":
        days = micros_of(value) // DAY
        micros = (days - _days_since_monday(days)) * DAY
    elif unit in MICROS_IN:
        micros = _count_since_origin(unit, value) * MICROS_IN[unit]
    else:
        months = _count_since_origin(unit, value) * MONTHS_IN[unit]
        micros = gregorian.days_of(scope.xp.zeros(1, np.int64), months + 1, 1) * DAY
    return Value(Type.TIMESTAMP if value.type is Type.DATE else value.type, micros, value.present)


def date_diff(scope: Scope, written_unit: Value, start: Value, end: Value) -> Value:
    """Count the boundaries of a unit between two times. Weeks are whole sevens of days."""
    unit = _named(written_unit, _UNITS)
    if start.type not in MOMENTS or end.type not in MOMENTS:
        raise wrong_types("needs dates or timestamps, and got {}.", start, end)
    check_zones([start, end])
    counted = "day" if unit == "week" else unit
    count = _count_since_origin(counted, end) - _count_since_origin(counted, start)
    return Value(Type.INTEGER, towards_zero(count, 7) if unit == "week" else count, both(start.present, end.present))

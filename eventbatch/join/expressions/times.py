"""Make times and intervals, and calculate with them. A day has 24 hours, and a time with a zone counts in UTC."""

from dataclasses import replace

import numpy as np

from eventbatch.errors import EventbatchError, choices
from eventbatch.join.expressions import gregorian, integers
from eventbatch.join.expressions.casts import cast, half_away, micros_of
from eventbatch.join.expressions.coercion import as_integer, as_text, check_numbers, check_zones, in_nanoseconds
from eventbatch.join.expressions.from_text import MICROS_IN, MONTHS_IN, unit_of
from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import DAY, MOMENTS, NUMBERS, SECOND, Type, Value, flagged, wrong_types
from eventbatch.read.time_formats import parse_format

_INTERVALS = (Type.INTERVAL, Type.MONTHS)
_MOST_MONTHS = 12 * 200_000


def interval(scope: Scope, count: Value, written_unit: Value) -> Value:
    """`INTERVAL (count) unit`. Only seconds and milliseconds keep a fraction of the count."""
    unit = unit_of(str(written_unit.literal))
    if unit not in MICROS_IN | MONTHS_IN:
        raise EventbatchError(f"unknown unit {unit!r} {choices(unit, MICROS_IN | MONTHS_IN)}")
    kind, factor = (Type.INTERVAL, MICROS_IN[unit]) if unit in MICROS_IN else (Type.MONTHS, MONTHS_IN[unit])
    if count.is_quoted:
        count = cast(scope, count, Type.INTEGER if str(count.literal).isdigit() else Type.DOUBLE)
    check_numbers(count)
    if count.type is Type.INTEGER:
        whole = count
    elif factor in (SECOND, 1000):
        return integers.from_whole_floats(scope, scope.xp.rint(count.data * factor), count, kind)
    else:
        whole = integers.from_whole_floats(scope, scope.xp.trunc(count.data), count)
    return integers.scaled(scope, whole, factor, kind)


def add(scope: Scope, left: Value, right: Value) -> Value:
    for base, step in ((left, right), (right, left)):
        if base.type in MOMENTS and step.type is Type.TIME:
            return _shifted(scope, base, replace(step, type=Type.INTERVAL))
        if _can_shift(base, step):
            return _shifted(scope, base, step)
    raise wrong_types("cannot add {}.", left, right)


def subtract(scope: Scope, left: Value, right: Value) -> Value:
    if left.type in MOMENTS and right.type in MOMENTS:
        return _difference(scope, left, right)
    if not _can_shift(left, right):
        raise wrong_types("cannot subtract values of {}.", left, right)
    return _shifted(scope, left, integers.subtract(scope, scope.constant(Type.INTEGER, 0), right, right.type))


def _can_shift(base: Value, step: Value) -> bool:
    if step.type is Type.INTEGER:
        return base.type is Type.DATE
    if step.type is Type.INTERVAL:
        return base.type in (*MOMENTS, Type.TIME, Type.INTERVAL)
    return step.type is Type.MONTHS and base.type in (*MOMENTS, Type.MONTHS)


def _shifted(scope: Scope, base: Value, step: Value) -> Value:
    if step.type is Type.INTEGER:
        return integers.add(scope, base, integers.scaled(scope, step, DAY), Type.DATE)
    if base.type is Type.TIME:
        total = integers.add(scope, base, step)
        return Value(Type.TIME, total.data % DAY, total.present)
    if base.type in _INTERVALS:
        return integers.add(scope, base, step, base.type)

    if step.type is Type.MONTHS:
        step = _length_of_months(scope, base, step)
    if base.digits:
        step = in_nanoseconds(scope, step)
    kind = Type.TIMESTAMP if base.type is Type.DATE else base.type
    return replace(integers.add(scope, base, step, kind), digits=base.digits)


def _length_of_months(scope: Scope, start: Value, months: Value) -> Value:
    """Return how long some months are from `start`. From 31 January, a month ends on the last of February."""
    is_too_many = (months.data > _MOST_MONTHS) | (months.data < -_MOST_MONTHS)
    present = scope.refuse(is_too_many, "{} months are beyond the range of times.", months)
    days = micros_of(start) // DAY
    year, month, day = gregorian.date_of(days)
    month = month + months.data
    day = scope.xp.minimum(day, gregorian.days_in_month(year, month))
    return Value(Type.INTERVAL, (gregorian.days_of(year, month, day) - days) * DAY, present)


def _difference(scope: Scope, later: Value, earlier: Value) -> Value:
    """Two dates differ by a number of days, and other times by an interval."""
    check_zones([later, earlier])
    ends = [Value(Type.INTEGER, micros_of(end), end.present) for end in (later, earlier)]
    micros = integers.subtract(scope, ends[0], ends[1], Type.INTERVAL)
    if later.type is Type.DATE and earlier.type is Type.DATE:
        return Value(Type.INTEGER, micros.data // DAY, micros.present)
    return micros


def multiply(scope: Scope, left: Value, right: Value) -> Value:
    span, factor = (left, right) if left.type in _INTERVALS else (right, left)
    if span.type in _INTERVALS and factor.type is Type.INTEGER:
        return integers.multiply(scope, span, factor, span.type)
    if span.type is not Type.INTERVAL or factor.type not in NUMBERS:
        raise wrong_types("cannot multiply {}.", left, right)
    return _as_interval(scope, Value(Type.DOUBLE, span.data * factor.data, span.present), factor)


def divide(scope: Scope, span: Value, divisor: Value) -> Value:
    if span.type is not Type.INTERVAL or divisor.type not in NUMBERS:
        raise wrong_types("cannot divide values of {}. `epoch` gives an interval's seconds.", span, divisor)
    present = flagged(divisor.data != 0, span.present)
    return _as_interval(scope, Value(Type.DOUBLE, span.data / divisor.data, present), divisor)


def _as_interval(scope: Scope, micros: Value, factor: Value) -> Value:
    micros = replace(micros, present=flagged(micros.data == micros.data, micros.present, factor.present))
    return integers.from_whole_floats(scope, scope.xp.rint(micros.data), micros, Type.INTERVAL)


def strptime(scope: Scope, text: Value, time_format: Value) -> Value:
    """Read times that are written as a table's `time_format` would say."""
    if not time_format.is_quoted:
        raise EventbatchError("the format must be text in single quotes.")
    written = str(time_format.literal)
    text = as_text(scope, text)
    failures: list[int] = []
    parsed = parse_format(text.words, written, failures.append)
    is_unread = scope.look_up(np.isin(np.arange(len(text.words)), failures), text.data)
    present = scope.refuse(is_unread, "{} is no time of the format {}.", text, time_format)
    kind = Type.TIMESTAMPTZ if "%z" in written.lower() else Type.TIMESTAMP
    return Value(kind, scope.look_up(parsed.micros, text.data), present)


def make_date(scope: Scope, *parts: Value) -> Value:
    year, month, day = (as_integer(scope, part) for part in parts)
    exists = gregorian.is_date(year.data, month.data, day.data)
    present = scope.refuse(~exists, "there is no date {}-{}-{}.", year, month, day)
    return Value(Type.DATE, gregorian.days_of(year.data, month.data, day.data) * DAY, present)


def make_timestamp(scope: Scope, *parts: Value) -> Value:
    """Take microseconds since 1970, or a year, month, day, hour, minute and second."""
    if len(parts) == 1:
        return Value(Type.TIMESTAMP, as_integer(scope, parts[0]).data, parts[0].present)
    hour, minute = (as_integer(scope, part) for part in parts[3:5])
    check_numbers(parts[5])
    second = cast(scope, parts[5], Type.DOUBLE)

    # The 60th second and the end of the day, 24:00:00, are allowed.
    micros = half_away(scope, second.data * SECOND) + (hour.data * 60.0 + minute.data) * (60.0 * SECOND)
    exists = (hour.data >= 0) & (minute.data >= 0) & (minute.data < 60) & (second.data >= 0) & (second.data < 61)
    exists = exists & (micros <= DAY)
    present = scope.refuse(~exists, "there is no time {}:{}:{}.", hour, minute, second)
    time = integers.from_whole_floats(scope, micros, replace(second, present=present), Type.INTERVAL)
    return _shifted(scope, make_date(scope.only(present), *parts[:3]), time)

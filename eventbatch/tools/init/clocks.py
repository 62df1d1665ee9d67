"""Choose the column that says when a table's rows happened."""

from collections.abc import Sequence

import numpy as np

from eventbatch.tools.init import words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.survey import Surveyed

_NEARLY_ALL = 0.99


def is_named_later(column: Profile, table: Surveyed) -> bool:
    """Say whether a column's name suggests something after the row's time. In a table of refunds, `refund` does not."""
    own = set(map(words.singular, words.words_of(table.name)))
    return any(words.LATER(word) and words.singular(word) not in own for word in words.words_of(column.name))


def times_of(table: Surveyed) -> list[Profile]:
    return [column for column in table.columns if column.kind == "time" and not words.BIRTH(column.name)]


def times_or_nan(column: Profile) -> np.ndarray:
    assert column.times is not None
    return np.where(column.times.present, column.times.whole, np.nan)


def share_after(column: Profile, clock: Profile) -> float:
    """Return the share of rows with both times in which the column's is the later."""
    if column.times is None or clock.times is None:
        return 0
    both = column.times.present & clock.times.present
    return float(np.mean(column.times.whole[both] > clock.times.whole[both])) if both.any() else 0


def clock_of(table: Surveyed) -> Profile | None:
    """Prefer the row's own time, then one that all rows have, then one with a time of day, then the first."""

    def faults(column: Profile) -> tuple[bool, ...]:
        is_later = is_named_later(column, table)
        return is_later, words.RECORDED(column.name), column.coverage < _NEARLY_ALL, column.has_dates_only

    return min((column for column in times_of(table) if column.coverage >= 0.5), key=faults, default=None)


def count_ticks(tables: Sequence[Surveyed]) -> bool:
    """Say whether time can only be a count, since no table has dates."""
    return not any(map(clock_of, tables))


def is_unread_time(column: Profile) -> bool:
    """Say whether a column holds dates that need a `time_format`."""
    return "time_format" in column.problem


def has_unread_time(table: Surveyed) -> bool:
    return clock_of(table) is None and any(map(is_unread_time, table.columns))


def ticks_of(table: Surveyed) -> Profile | None:
    """Find a column of integers that may count time, such as `step`."""
    counters = (column for column in table.columns if column.kind == "integer" and len(words.words_of(column.name)) < 2)
    return next((column for column in counters if words.TICK(column.name)), None)


def recorded_of(table: Surveyed, clock: Profile) -> Profile | None:
    """Find a column that says when the rows were recorded."""
    alike = [c for c in times_of(table) if c is not clock and c.time_keys == clock.time_keys and words.RECORDED(c.name)]
    return min(alike, key=lambda column: column.has_dates_only, default=None)


def end_of(table: Surveyed, clock: Profile) -> Profile | None:
    """Find the time at which the table's rows are over, such as a discharge."""
    later = (column for column in times_of(table) if is_named_later(column, table) and not column.time_keys)
    return next((column for column in later if column.coverage >= 0.5 and share_after(column, clock) > 0.5), None)

"""Convert between days since 1970 and dates. It is all integer arithmetic, so it runs on the host or on a device.

Years are counted from March here. The leap day is then a year's last, and the months' lengths repeat in fives:
31, 30, 31, 30, 31, which is 153 days.
"""

from eventbatch.backend.array_types import Array

_DAYS_IN_400_YEARS = 146_097
_DAYS_BEFORE_1970 = 719_468
"""From 1 March of the year 0."""


def days_of(year: Array, month: Array, day: Array | int) -> Array:
    """Count the days since 1970. A month after 12 runs on into the next years, and a day into the next months.

    >>> import numpy as np
    >>> days_of(np.array([1970, 2024, 2023]), np.array([1, 2, 15]), np.array([1, 29, 1])).tolist()
    [0, 19782, 19783]
    """
    months = year * 12 + month - 3
    years = months // 12
    month_of_year = months - years * 12
    days_before_year = years * 365 + years // 4 - years // 100 + years // 400
    days_before_month = (153 * month_of_year + 2) // 5
    days: Array = days_before_year + days_before_month + day - 1 - _DAYS_BEFORE_1970
    return days


def date_of(days: Array) -> tuple[Array, Array, Array]:
    """Return the year, the month and the day.

    >>> import numpy as np
    >>> [part.tolist() for part in date_of(np.array([-1, 19782]))]
    [[1969, 2024], [12, 2], [31, 29]]
    """
    # Counting in quarters of a day makes all centuries equally long, and then all years within one.
    quarters = 4 * (days + _DAYS_BEFORE_1970) + 3
    century = quarters // _DAYS_IN_400_YEARS
    quarters = (quarters - century * _DAYS_IN_400_YEARS) | 3
    year_of_century = quarters // 1461
    day_of_year = (quarters - year_of_century * 1461) // 4

    month_of_year = (5 * day_of_year + 2) // 153
    day = day_of_year - (153 * month_of_year + 2) // 5 + 1
    is_next_year = month_of_year // 10
    return century * 100 + year_of_century + is_next_year, month_of_year + 3 - 12 * is_next_year, day


def days_in_month(year: Array, month: Array) -> Array:
    lengths: Array = days_of(year, month + 1, 1) - days_of(year, month, 1)
    return lengths


def is_date(year: Array, month: Array, day: Array) -> Array:
    """Flag the dates that exist, and whose microseconds fit an int64."""
    has_month = (year > -290_000) & (year < 290_000) & (month >= 1) & (month <= 12)
    exists: Array = has_month & (day >= 1) & (day <= days_in_month(year, month))
    return exists

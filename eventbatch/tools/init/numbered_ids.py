"""Weigh whether some integers are ids from a given set.

That they all lie in the set means little, since every table counts from 1, and so do quantities and ratings. What
counts is what chance would not do: avoid the set's gaps, or end just where the set ends.

Evidence is the natural logarithm of how much likelier an observation is for a join than for unrelated columns. So it
adds up, and 5 stands for odds of about 150 to 1.
"""

import math
from typing import NamedTuple

import numpy as np

_SHIFTS = np.array([-8, -7, -6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8])
_MOST_VALUES = 2000
_SCALE_ENDS = list(range(13))
"""Where ratings and small sets of codes end."""
_ROUND_ENDS = {0: [23, 59, 99, 100, 255, 359, 999], 1: [24, 31, 52, 53, 60, 100, 365, 366, 1000]}
"""Where clocks, calendars and percentages end, by their start. Unlike ids, their values are about equally common."""
_CHANCE_OF_A_USUAL_END = 0.05
_SHARE_OF_LOPSIDED_JOINS = 0.02
"""Some true joins use only one end of the ids, as when an export covers only the first month."""
_LARGEST_USUAL_START = 100
_WIDEST = 2**20


def surprise(hits: int, trials: int, chance: float) -> float:
    """Return the evidence in so many hits, where each trial would hit by `chance`.

    >>> round(surprise(10, 10, 0.5), 1), surprise(5, 10, 0.5)
    (6.9, 0.0)
    """
    if hits <= trials * chance:
        return 0.0
    share = hits / trials
    evidence = hits * math.log(share / chance)
    if hits < trials:
        evidence += (trials - hits) * math.log((1 - share) / (1 - chance))
    return evidence


def _are_among(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    places = np.minimum(np.searchsorted(ids, values), len(ids) - 1)
    are_among: np.ndarray = ids[places] == values
    return are_among


def gap_evidence(values: np.ndarray, ids: np.ndarray) -> float:
    """Compare how many values are ids with how many would be if they were shifted a little. Both are sorted.

    >>> ids = np.array([2, 3, 7, 11, 12, 19])
    >>> gap_evidence(ids[1:], ids) > 5, gap_evidence(np.arange(1, 6), np.arange(1, 9))
    (True, 0.0)
    """
    inside = values[(values >= ids[0]) & (values <= ids[-1])][:_MOST_VALUES]
    # Ids such as 10, 20, 30 have no more gaps than 1, 2, 3.
    step = max(int(np.gcd.reduce(np.diff(ids[:_MOST_VALUES]))), 1)
    shifted = (inside[:, None] + step * _SHIFTS).ravel()
    shifted = shifted[(shifted >= ids[0]) & (shifted <= ids[-1])]
    chance = (int(_are_among(shifted, ids).sum()) + 1) / (len(shifted) + 1)
    return surprise(int(_are_among(inside, ids).sum()), len(inside), chance)


class Shape(NamedTuple):
    """How the counts of a column's values run, from its least value to its greatest."""

    has_trend: bool
    """Whether some stretches of values are more common than others, as small amounts are."""
    is_ragged: bool
    """Whether neighbours differ by more than chance, as a popular id does from the next."""


def shape_of(values: np.ndarray, counts: np.ndarray) -> Shape:
    """Describe sorted values, with how many rows have each.

    >>> shape_of(np.arange(1, 13), np.array([3, 9, 20, 38, 55, 61, 52, 40, 22, 10, 4, 1]))
    Shape(has_trend=True, is_ragged=False)
    >>> shape_of(np.arange(1, 13), np.array([38, 3, 61, 9, 1, 55, 20, 4, 52, 10, 40, 22]))
    Shape(has_trend=False, is_ragged=True)
    """
    width = int(values[-1]) - int(values[0]) + 1
    if len(values) < 5 or width > _WIDEST:
        return Shape(has_trend=False, is_ragged=False)
    histogram = np.bincount(values - values[0], counts)
    # On this scale, the noise of counting has a variance of at most 1.
    heights = 2 * np.sqrt(histogram + 3 / 8)
    roughness = np.mean(np.diff(heights, 2) ** 2) / 6

    # Without a trend, the running sum is a random walk that returns to 0, and seldom strays beyond 2.
    running_sum = np.cumsum(heights - heights.mean())
    noise = roughness + 2 / width
    has_trend = np.abs(running_sum).max() > 2.2 * math.sqrt(noise * width)

    # By chance alone, the squared difference of two neighbours' counts is their sum, on average.
    sums, differences = histogram[1:] + histogram[:-1], np.diff(histogram)
    ratios = differences[sums > 1] ** 2 / sums[sums > 1]
    is_ragged = len(ratios) > 0 and ratios.mean() > 1 + 6 / math.sqrt(len(ratios))
    if has_trend:
        # A steep slope also sets neighbours apart.
        is_ragged = is_ragged and roughness > 1.5 + 5 / math.sqrt(width)
    return Shape(bool(has_trend), bool(is_ragged))


def chance_of_usual_range(values: np.ndarray, *, is_ragged: bool) -> float:
    """Return the chance that a scale, a clock or a calendar gives a column that starts and ends as these values do.

    >>> [round(chance_of_usual_range(np.arange(1, end + 1), is_ragged=False), 2) for end in (24, 25)]
    [0.05, 0.0]
    """
    first, last = int(values[0]), int(values[-1])
    share_used = len(values) / (last - first + 2)
    chance = 0.0
    for start, round_ends in _ROUND_ENDS.items():
        for end in _SCALE_ENDS if is_ragged else _SCALE_ENDS + round_ends:
            if start <= first and last <= end:
                unused = first - start + end - last
                chance += _CHANCE_OF_A_USUAL_END * (1 - share_used) ** unused
    return chance


def starts_unlike_ids(values: np.ndarray) -> bool:
    """Say whether sorted values fill a range that starts as ages or years do. Ids start near 0, or far above."""
    first, last = int(values[0]), int(values[-1])
    is_filled = len(values) > 0.6 * (last - first + 1)
    return is_filled and (10 < first < 100 or 1900 <= first <= last <= 2100)


def range_evidence(values: np.ndarray, ids: np.ndarray, *, is_ragged: bool = False) -> float:
    """Weigh how near the values come to the first and the last id. Both are sorted, and every value is an id.

    A column that has nine ids in ten should miss few at either end. An unrelated one may end anywhere.

    >>> ids = np.arange(1, 138)
    >>> range_evidence(ids, ids) > 5, range_evidence(ids[:-7], ids) < 0
    (True, True)
    """
    share_used = len(values) / (len(ids) + 1)
    unused_below = int(np.searchsorted(ids, values[0]))
    unused_above = len(ids) - 1 - int(np.searchsorted(ids, values[-1]))
    chance_of_start = share_used * (1 - share_used) ** unused_below
    chance_of_end = share_used * (1 - share_used) ** unused_above

    # Half of all unrelated columns start at the first id too. Their ends spread over some orders of magnitude.
    unrelated_start = 0.5 * chance_of_start + 0.25 / (unused_below + 1) ** 1.5
    if ids[0] > _LARGEST_USUAL_START:
        unrelated_start /= 4
    unrelated_end = 1 / (10 * len(ids)) + share_used * chance_of_usual_range(values, is_ragged=is_ragged)
    ratio = (chance_of_start / unrelated_start) * (chance_of_end / unrelated_end)
    return math.log(ratio + _SHARE_OF_LOPSIDED_JOINS)

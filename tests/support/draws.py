"""Hold random draws to the distribution that they should have."""

import math
from collections import Counter


def assert_follows(draws, weights):
    """Pearson's test, which fair draws fail about once in a million. `weights` has every possible outcome."""
    counts = Counter(draws)
    assert counts.keys() <= weights.keys()
    scale = counts.total() / sum(weights.values())
    statistic = sum((counts[outcome] - weight * scale) ** 2 / (weight * scale) for outcome, weight in weights.items())
    # The cube root of a chi-squared variable is nearly normal.
    freedom = len(weights) - 1
    variance = 2 / (9 * freedom)
    assert (statistic / freedom) ** (1 / 3) < 1 - variance + 4.75 * math.sqrt(variance), counts

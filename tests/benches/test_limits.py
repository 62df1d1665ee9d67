"""A few of the specs of `benches.limits` keep within the memory limit. The script also compares their times."""

import sys

import pytest

from benches import limit_cases, limits


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kinds", ["linked_vector+late_rows", "linked_tokens+stride", "many+time_deltas"])
def test_the_peak_is_within_the_limit(kinds, tmp_path_factory):
    result = limits.measure(kinds.split("+"), tmp_path_factory.getbasetemp() / "limits", 400_000, "100MB")
    assert 0.2 < result.peak <= limits.MOST_PEAK


def test_the_seeds_draw_every_kind():
    drawn = {kind for seed in range(len(limit_cases.KINDS)) for kind in limit_cases.random_kinds(seed)}
    assert drawn == set(limit_cases.KINDS)

"""The host's sort by several keys is stable, whichever way the number of rows makes it take."""

import numpy as np
import pytest

from eventbatch.backend.host_sort import argsort


@pytest.mark.parametrize("count", [0, 1, 512, 513, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_rows_are_sorted_as_python_sorts_their_keys(count, seed):
    rng = np.random.default_rng(seed)
    limits = np.iinfo(np.int64)
    keys = [
        rng.integers(-1, 3, count, dtype=np.int32),
        np.full(count, 7),
        rng.choice([limits.min, -1, 0, 2**40, limits.max], count),
        rng.choice(np.array([0, 2**63, 2**64 - 1], np.uint64), count),
        rng.integers(2, size=count).astype(bool),
    ]
    keys = [keys[position] for position in rng.permutation(len(keys))]
    rows = list(zip(*(key.tolist() for key in keys), strict=True))
    order = argsort(*keys)
    assert order.dtype == np.int64
    assert order.tolist() == sorted(range(count), key=rows.__getitem__)

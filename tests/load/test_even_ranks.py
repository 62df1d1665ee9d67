"""`even_ranks` gives the ranks of a step equal work."""

import numpy as np
import pytest

import eventbatch as eb
from tests.support.small_datasets import TICKS, refused, rows_of

LENGTHS = np.random.default_rng(0).lognormal(3, 1, 1003).astype(int).clip(1, 200)
BUCKETED = {"bucket": True, "shuffle": True}
SIZES = [
    {"batch_size": 8},
    {"max_tokens": 600},
    {"max_tokens": 600, "layouts": {"history": "packed"}},
    {"max_tokens": 800, "layouts": {"history": {"kind": "rows", "width": 200}}},
]


@pytest.fixture(scope="module")
def data():
    keys = np.arange(len(LENGTHS)).repeat(LENGTHS)
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"time": "vocabulary"}}}},
    }
    return eb.prepare(spec, tables={"events": {"key": keys, "time": keys * 0}}, device="cpu")


def slowest_over_mean(batches, ranks=4):
    costs = np.array([(LENGTHS[rows] ** 2 + 100 * LENGTHS[rows]).sum() for rows in batches])
    steps = costs[: len(costs) // ranks * ranks].reshape(-1, ranks)
    return steps.max(axis=1).sum() / steps.mean(axis=1).sum()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_each_run_of_batches_costs_alike_and_no_sample_is_lost(data, size):
    loader = data.loader(even_ranks=4, **BUCKETED, **size)
    epochs = [list(loader) for _ in range(2)]
    assert rows_of(epochs[0]) != rows_of(epochs[1])
    for batches in epochs:
        assert sorted(row for rows in rows_of(batches) for row in rows) == list(range(len(LENGTHS)))
        assert len(batches) == len(loader)
        assert max(batch.inputs["history"]["ids"].numel() for batch in batches) <= size.get("max_tokens", 8 * 200)
        # A budget leaves less freedom, since the samples of a run cannot always be dealt anew.
        assert slowest_over_mean(rows_of(batches)) < (1.03 if "batch_size" in size else 1.08)
    assert slowest_over_mean(rows_of(data.loader(**BUCKETED, **size))) > 1.12


def test_the_sequence_does_not_depend_on_the_ranks_and_resumes(data):
    options = {"batch_size": 32, "even_ranks": 4, **BUCKETED}
    whole = data.loader(**options)
    batches, states = zip(*[(rows_of([batch])[0], whole.state_dict()) for batch in whole], strict=True)
    resumed = data.loader(rank=1, world_size=2, **options)
    resumed.load_state_dict(states[3])
    assert tuple(rows_of(resumed)) == batches[5::2]
    with refused(r"even_ranks=4 \(now None\)"):
        data.loader(batch_size=32, **BUCKETED).load_state_dict(states[3])


def test_drop_last_does_not_always_drop_the_same_lengths(data):
    loaders = [
        data.loader(batch_size=70, drop_last=True, even_ranks=4, **BUCKETED, rank=r, world_size=4) for r in range(4)
    ]
    seen = {row for _ in range(8) for loader in loaders for rows in rows_of(loader) for row in rows}
    assert len(seen) == len(LENGTHS)


def test_bucketing_on_several_ranks_without_it_says_so_once(data, caplog):
    for options in ({"even_ranks": 2}, {"even_ranks": 1}, {"world_size": 1}):
        list(data.loader(**{"batch_size": 256, "rank": 0, "world_size": 2} | BUCKETED | options))
    assert not caplog.text
    loader = data.loader(batch_size=256, rank=0, world_size=2, **BUCKETED)
    assert rows_of(loader) != rows_of(loader)
    assert caplog.text.count("`even_ranks=2`") == 1


def test_it_needs_bucketing(data):
    with refused("even_ranks: .*`bucket=True`"):
        data.loader(batch_size=4, even_ranks=2)

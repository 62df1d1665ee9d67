"""The values in the samples' windows are counted before any list is made, and many of them split a partition."""

import numpy as np
import pytest

import eventbatch as eb
from eventbatch.features import memory_costs
from tests.support.sharding import compared, events, samples, shard_count, spec_of

EVENTS = {
    "key": [1] * 6,
    "time": [10, 20, 20, 20, 30, 40],
    "word": ["a", "b", "b", "c", "a", "d"],
    "tags": [[1, 2], [3], [3, 4], [], [5, 6, 7], [1]],
}
SAMPLES = {"key": [1, 1, 1], "time": [5, 15, 35]}


def labelled(**label):
    return spec_of({"word": "vocabulary"}, targets={"y": {"kind": "label", "table": "events", **label}})


def with_past(**aggregate):
    spec = spec_of({"word": "vocabulary"}, targets={})
    spec["inputs"]["seen"] = {"kind": "columns", "entity": {"events": {"word": {"kind": "vocabulary", **aggregate}}}}
    return spec


WORDS = {"column": "word", "encoding": "vocabulary"}


@pytest.mark.parametrize(
    ("spec", "reduced", "listed"),
    [
        # The lists are a | b c | d.
        (labelled(aggregate="next_basket", **WORDS), 1 + 3 + 1, 1 + 2 + 1),
        # The lists are b c | b c | d.
        (labelled(aggregate="next_basket", where=["word", "!=", "a"], **WORDS), 3 + 3 + 1, 2 + 2 + 1),
        # The lists are a b c | a b c | d.
        (labelled(aggregate="set", window=20, **WORDS), 6, 3 + 3 + 1),
        # The lists are nothing | a | a b c.
        (with_past(aggregate="set"), 5, 0 + 1 + 3),
        # Only the rows at the times 10 and 40, and those at 20, are in a window.
        (labelled(aggregate="distinct", column="tags", window=6), 2 + 3 + 1, 0),
    ],
    ids=["next_basket", "where", "set", "set of the past", "lists"],
)
def test_values_are_counted(spec, reduced, listed, tmp_path, monkeypatch):
    counted, cost = [], memory_costs._cost_of_windows
    monkeypatch.setattr(memory_costs, "_cost_of_windows", lambda counts: counted.append(counts) or cost(counts))
    eb.prepare(spec, tables={"events": EVENTS}, samples=SAMPLES, device="cpu", cache=tmp_path, memory_limit="1MB")
    assert (np.sum(counted[-1].reduced), np.sum(counted[-1].listed)) == (reduced, listed)


def test_long_lists_split_a_partition_and_short_ones_do_not(tmp_path):
    table = events(1800, 12, time=[50] * 200 + [150] * 1600, item=range(1800), shop=[7] * 1800)
    given = {"tables": {"events": table}, "samples": samples(60, 12, time=range(80, 140))}
    compared(labelled(aggregate="next_basket", column="item"), tmp_path, limit="700KB", **given)
    short = labelled(aggregate="set", column="shop", window=100)
    assert shard_count(eb.prepare(short, device="cpu", cache=tmp_path, memory_limit="700KB", **given)) == 1

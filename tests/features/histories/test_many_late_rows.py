"""A long history with many late rows is located without listing every sample's hidden rows."""

import numpy as np
import pytest

import eventbatch as eb
from eventbatch.features.histories import locator, slices
from tests.support.small_datasets import TICKS, by_sample


def late_events(count, entities=1):
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(count, size=count))
    recorded = times + rng.integers(count // 12 + 1, size=count)
    return {"key": rng.integers(entities, size=count), "time": times, "recorded": recorded, "row": np.arange(count)}


def prepare(rows, device, **options):
    own = {"kind": "columns", "events": {"events": {"row": "raw"}}, **options}
    spec = {"tables": {"events": TICKS | {"recorded": "recorded"}}, "samples": TICKS, "inputs": {"own": own}}
    cutoffs = {"key": rows["key"], "time": rows["time"]}
    return eb.prepare(spec, tables={"events": rows}, samples=cutoffs, device=device)


@pytest.mark.parametrize(
    "options",
    [{"max_events": 5}, {"max_events": 5, "keep": "first", "window": 40}, {"window": 30}, {"max_events": 500}],
    ids=str,
)
def test_each_sample_has_the_rows_that_it_knows_of(options, device, monkeypatch):
    rows = late_events(256, entities=3)
    monkeypatch.setattr(locator, "_WORTH_LISTING", 1000)
    listed = prepare(rows, "cpu", **options)
    monkeypatch.setattr(locator, "_WORTH_LISTING", -1)
    data = prepare(rows, device, **options)

    expected = []
    for key, cutoff in zip(rows["key"], rows["time"], strict=True):
        is_seen = (rows["key"] == key) & (rows["recorded"] < cutoff)
        seen = rows["row"][is_seen & (rows["time"] >= cutoff - options.get("window", 1000))].tolist()
        most = options.get("max_events", 1000)
        expected.append(seen[:most] if "keep" in options else seen[-most:])
    own = next(iter(data.loader(batch_size=256))).inputs["own"]
    assert by_sample(own, own["values"]["row"]) == expected
    assert data.fingerprint == listed.fingerprint


def test_the_hidden_rows_are_not_listed(monkeypatch):
    monkeypatch.setattr(slices, "_list_events", None)
    assert prepare(late_events(10_000), "cpu", max_events=64).lengths().max() == 64

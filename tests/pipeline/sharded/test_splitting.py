"""Partitions that are far larger than their first estimate are split, and all others stay as they were cut."""

import json
from functools import partial

import numpy as np
import pytest

import eventbatch as eb
from eventbatch.pipeline.sharded import limits, splitting
from tests.support.sharding import compared, events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, refused

ITEMS = {"word": ["a", "b"], "tags": [list(range(40)), [1] * 40], "title": ["so many words " * 4] * 2}
TABLES = {"events": TICKS | {"links": {"item": {"table": "items", "columns": "word"}}}, "items": {"key": "word"}}
GIVEN = {"tables": {"events": events(300, word=["a", "b"] * 150), "items": ITEMS}, "samples": samples()}
LIMIT = "200KB"


def linked(fields, **history):
    return spec_of(fields, tables=TABLES, history=history, targets={})


@pytest.mark.parametrize(
    "spec",
    [
        linked({"item.tags": "vocabulary"}),
        linked({"item.title": {"kind": "text", "vocabulary_size": 256}}),
        linked({"item.tags": "vocabulary"}, kind="columns"),
    ],
    ids=["tokens of lists", "text", "fitting on lists"],
)
def test_linked_values_that_each_event_gets_split_a_partition(spec, tmp_path):
    compared(spec, tmp_path, limit=LIMIT, **GIVEN)


def test_tiles_split_a_partition(tmp_path):
    spec = spec_of(history={"max_events": 2, "stride": 1}, targets={})
    given = {"tables": {"events": events(600)}, "samples": samples(150), "device": "cpu"}
    data = eb.prepare(spec, cache=tmp_path, memory_limit=LIMIT, **given)
    assert shard_count(data) > 1
    assert data.lengths().tolist() == eb.prepare(spec, **given).lengths().tolist()


def test_values_that_stay_in_their_table_split_nothing(tmp_path):
    spec = linked({"item.tags": "raw", "item.title": "text"}, kind="columns")
    assert shard_count(eb.prepare(spec, device="cpu", cache=tmp_path, memory_limit=LIMIT, **GIVEN)) == 1


def test_a_spec_with_one_value_in_each_field_is_not_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "_measure", None)
    eb.prepare(linked({"item.title": "vocabulary"}), device="cpu", cache=tmp_path, memory_limit="40KB", **GIVEN)


def test_a_state_of_shards_that_overran_the_limit_is_refused(tmp_path, monkeypatch):
    limited = partial(eb.prepare, linked({"item.tags": "vocabulary"}), device="cpu", memory_limit="45KB", **GIVEN)
    data = limited(cache=tmp_path / "split")
    monkeypatch.setattr(splitting, "_CLEARLY_OVER", np.inf)
    unsplit = limited(cache=tmp_path / "unsplit")
    assert 1 < shard_count(unsplit) < shard_count(data)

    state = json.loads(json.dumps(unsplit.loader(batch_size=4, shuffle=True, mix_shards=False).state_dict()))
    # Release 0.1.0 did not record which samples each shard has.
    del state["fingerprints"]["shards"]
    data.save(tmp_path / "saved")
    for opened in (data, limited(cache=tmp_path / "split"), eb.Dataset.load(tmp_path / "saved", device="cpu")):
        with refused("larger shards of a release that overran `memory_limit`"):
            opened.loader(batch_size=4, shuffle=True).load_state_dict(state)


def test_what_cannot_fit_is_refused_with_a_limit_that_fits(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "_NOISE", 0)
    tables = GIVEN["tables"] | {"events": events(300, key=[5] * 300, word=["a"] * 300)}
    spec = linked({"item.tags": "vocabulary"})
    limited = partial(eb.prepare, spec, tables=tables, samples=samples(key=[5] * 30), device="cpu", cache=tmp_path)
    with pytest.raises(eb.EventbatchError, match=r"one entity must be built whole.*Raise `memory_limit` to") as error:
        limited(memory_limit=LIMIT)
    assert not list(tmp_path.glob("tally-*"))
    assert len(limited(memory_limit=str(error.value).rpartition(" to ")[2].removesuffix("."))) == 30
    assert "memory_limit" not in caplog.text

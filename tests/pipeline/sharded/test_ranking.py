"""Candidates, catalogues and random cut-offs in shards give the batches that they give in memory."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import eventbatch as eb
from tests.support.sharding import assert_same, compared, each_batch, shard_count
from tests.support.small_datasets import TICKS, plain, refused, rows_of

USERS, ITEMS, BUYS, SAMPLES = 60, 25, 1500, 50
random = np.random.default_rng(0)
TABLES = {
    "buys": pa.table(
        {
            "key": random.integers(USERS, size=BUYS),
            "time": random.integers(100, size=BUYS),
            "item": random.zipf(1.4, BUYS) % ITEMS,
            "tags": [["a", "b", "c", "d"][: 4 if row == 7 else row % 2] for row in range(BUYS)],
        }
    ),
    # The last items come after the last cut-off of training, so fitting must not see them.
    "items": pa.table({"item": np.arange(ITEMS), "time": np.arange(ITEMS) * 4, "price": random.normal(size=ITEMS)}),
}
CUTOFFS = random.integers(30, 100, SAMPLES)
GIVEN = {
    "tables": TABLES,
    "samples": pa.table(
        {
            "key": random.integers(USERS, size=SAMPLES),
            "time": CUTOFFS,
            "split": np.where(CUTOFFS < 70, "train", "test"),
            "shown": random.integers(ITEMS, size=(SAMPLES, 3)).tolist(),
            "clicked": random.integers(2, size=(SAMPLES, 3)).tolist(),
        }
    ),
}
FIELDS = {"items": {"item": "vocabulary", "price": "zscore", "age": {"kind": "buckets", "time": "age", "bins": 4}}}
NEGATIVES = {"count": 4, "by": "popularity", "exclude": "history", "interactions": {"buys": "item"}}
NEXT_ITEM = {"kind": "item", "table": "buys", "column": "item", "aggregate": "first", "window": 20}
RANKING = {
    "tables": {"buys": TICKS, "items": {"key": "item", "time": "time", "time_unit": "ticks"}},
    "samples": TICKS | {"split": "split"},
    "fit_split": "train",
    "inputs": {
        "history": {"kind": "tokens", "events": {"buys": {"item": "vocabulary"}}, "max_events": 5},
        "drawn": {"kind": "candidates", "items": FIELDS, "negatives": NEGATIVES, "extras": ["source_rows"]},
        "shown": {"kind": "candidates", "given": "shown", "items": {"items": {"price": "raw"}}, "layout": "packed"},
        "every": {"kind": "catalogue", "items": {"items": {"price": {"kind": "buckets", "bins": 3}}}},
    },
    "targets": {
        "next": NEXT_ITEM | {"input": "drawn"},
        "clicked": {"kind": "relevance", "input": "shown", "sample": {"clicked": "raw"}},
        "basket": NEXT_ITEM | {"input": "every", "aggregate": "set"},
    },
}
RANDOM = {
    "tables": RANKING["tables"],
    "samples": {
        "table": "buys",
        "random": 2,
        "start": 20,
        "end": 90,
        "split": {"kind": "time", "starts": {"test": 70}},
    },
    "fit_split": "train",
    "inputs": {
        "history": {"kind": "columns", "events": {"buys": {"item": "vocabulary"}}, "extras": ["source_rows"]},
        "nested": {"kind": "nested", "events": {"buys": {"tags": "vocabulary"}}, "max_events": 3},
        "drawn": RANKING["inputs"]["drawn"],
    },
    "targets": {
        "next": NEXT_ITEM | {"input": "drawn"},
        "count": {"kind": "label", "table": "buys", "aggregate": "count", "window": 10},
    },
}
LIMIT = "200KB"


def test_ranking_in_shards_is_ranking_in_memory(device, tmp_path):
    data = eb.prepare(RANKING, device=device, cache=tmp_path, memory_limit=LIMIT, **GIVEN)
    whole = eb.prepare(RANKING, device=device, **GIVEN)
    assert shard_count(data) >= 3
    assert_same(data, whole)
    assert plain(data.catalogue("drawn", cutoff=50)) == plain(whole.catalogue("drawn", cutoff=50))


def test_the_popularity_of_items_in_a_csv_file_counts_all_spellings(tmp_path):
    items = [f"{item}.0" if row % 3 else str(item) for row, item in enumerate(TABLES["buys"]["item"].to_pylist())]
    buys = TABLES["buys"].select(["key", "time"]).append_column("item", [items])
    pyarrow.csv.write_csv(buys, tmp_path / "buys.csv")
    spec = RANKING | {"inputs": {"drawn": RANKING["inputs"]["drawn"]}, "targets": {}}
    compared(spec, tmp_path / "cache", limit="100KB", **GIVEN | {"tables": TABLES | {"buys": tmp_path / "buys.csv"}})


def test_keys_that_name_no_item_are_refused_in_shards_too(tmp_path):
    tables = TABLES | {"items": TABLES["items"].set_column(0, "item", [np.arange(ITEMS) + 1000])}
    with refused("no key is in the table 'items'"):
        eb.prepare(RANKING, **GIVEN | {"tables": tables}, device="cpu", cache=tmp_path, memory_limit=LIMIT)


def test_the_interactions_of_negatives_do_not_expose_what_a_mask_hides(caplog):
    inputs = {name: RANKING["inputs"][name] for name in ("history", "drawn")}
    spec = RANKING | {"inputs": inputs, "targets": {"mlm": {"kind": "masked", "input": "history"}}}
    eb.prepare(spec, device="cpu", **GIVEN)
    assert "shows the same values" not in caplog.text


@pytest.fixture(scope="module")
def drawn_at_random(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda **options: eb.prepare(RANDOM, tables=TABLES, cache=cache, **{"device": "cpu"} | options)


def test_random_cutoffs_in_shards_are_those_of_memory(drawn_at_random, device):
    data, whole = drawn_at_random(memory_limit=LIMIT, device=device), drawn_at_random(device=device)
    assert shard_count(data) >= 3
    assert data.fitted == whole.fitted
    assert each_batch(data, batch_size=32, resident_shards=1) == each_batch(whole, batch_size=32)


def test_each_shuffled_epoch_has_new_cutoffs_and_the_same_length(drawn_at_random):
    def cutoffs(loader):
        batches = list(loader)
        assert len(batches) == len(loader)
        return sorted(
            (key, cutoff)
            for batch in batches
            for key, cutoff in zip(batch.metadata["entity_id"], batch.metadata["cutoff"], strict=True)
        )

    options = {"max_tokens": 300, "length_input": "history", "shuffle": True, "resident_shards": 2}
    loader = drawn_at_random(memory_limit=LIMIT).loader("train", **options)
    first = cutoffs(loader)
    assert first == cutoffs(drawn_at_random().loader("train", **options))
    assert first != cutoffs(loader)


def test_inference_keeps_its_cutoffs(drawn_at_random):
    data = drawn_at_random(memory_limit=LIMIT, fitted=drawn_at_random().fitted, inference=True)
    loader = data.loader("test", batch_size=500)
    assert shard_count(data) > 1
    assert next(iter(loader)).metadata["cutoff"] == next(iter(loader)).metadata["cutoff"]


@pytest.mark.parametrize("mix_shards", [True, False])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_dataset_and_its_loader_are_pickled_without_their_shards(tmp_path, is_saved, mix_shards):
    events = pa.table({"key": np.arange(200_000) % 40, "time": np.arange(200_000), "value": np.arange(200_000) * 0.5})
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": {"kind": "columns", "events": {"events": {"value": "raw"}}}},
    }
    data = eb.prepare(spec, tables={"events": events}, device="cpu", cache=tmp_path, memory_limit="12MB")
    if is_saved:
        data.save(tmp_path / "saved")
        data = eb.Dataset.load(tmp_path / "saved", device="cpu")
    data = data.filter_by.first(30)
    loader = data.loader(batch_size=8, shuffle=True, mix_shards=mix_shards, resident_shards=99)
    assert shard_count(data) > 1
    assert len(data.lengths()) == len(np.concatenate(rows_of(loader))) == 30

    pickled = pickle.dumps((data, loader))
    assert len(pickled) < data.nbytes / 20
    other_data, other_loader = pickle.loads(pickled)
    assert plain(other_data[29]) == plain(data[29])
    assert list(map(plain, other_loader)) == list(map(plain, loader))

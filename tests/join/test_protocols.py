"""What benchmarks ask for: `inputs_until`, `min_rows`, and fitting on several splits."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from tests.support import sharding, small_shop
from tests.support.small_datasets import TICKS, by_sample, histories, plain, refused, whole

BY_TICKS = {"time": "time", "time_unit": "ticks"}


def test_inputs_until_hides_later_rows_from_inputs_and_not_from_labels(device):
    spec = {
        "tables": {"events": TICKS | {"observed_until": 99}},
        "samples": TICKS,
        "inputs_until": 5,
        "inputs": {
            "history": {
                "kind": "columns",
                "events": {"events": {"age": {"kind": "raw", "time": "age"}}},
                "window": 6,
            },
            "counts": {"kind": "columns", "entity": {"events": {"n": {"kind": "raw", "aggregate": "count"}}}},
        },
        "targets": {"next": {"kind": "label", "table": "events", "window": 3, "aggregate": "count"}},
    }
    events = {"key": [1] * 7, "time": [1, 4, 5, 6, 8, 9, 10]}
    batch = whole(eb.prepare(spec, tables={"events": events}, samples={"key": [1, 1], "time": [5, 9]}, device=device))
    history = batch.inputs["history"]
    assert by_sample(history, history["values"]["age"]) == [[4, 1], [5, 4]]
    assert batch.inputs["counts"]["values"]["n"].tolist() == [2, 3]
    assert batch.targets["next"]["values"].tolist() == [2, 2]


def shop_spec(**more):
    as_of = {"table": "prices", "columns": "item", "as_of": "cutoff"}
    return {
        "tables": {
            "users": {"key": "key", **BY_TICKS},
            "items": {"key": "item", **BY_TICKS},
            "prices": {"key": "item", **BY_TICKS},
            "buys": TICKS | {"recorded": "seen", "links": {"key": "users", "item": "items", "now": as_of}},
        },
        "samples": TICKS | {"links": {"now": as_of}},
        "inputs": {
            "history": {"kind": "columns", "events": {"buys": {"item": "vocabulary", "now.price": "raw"}}},
            "own": {
                "kind": "columns",
                "sample": {"now.price": "raw"},
                "entity": {
                    "users": {"age": "raw"},
                    "buys": {"worth": {"kind": "zscore", "aggregate": "sum", "column": "now.price", "window": 40}},
                },
            },
            "slate": {"kind": "candidates", "items": {"prices": {"price": "raw"}}, "negatives": 3},
            "around": {
                "kind": "graph",
                "root": "users",
                "nodes": {"users": {}, "buys": {"seen": "raw"}, "items": {"item": "raw"}},
                "hops": [{"reverse": {"buys.key": 3}}, {"follow": ["buys.item"]}, {"reverse": {"buys.item": 2}}],
            },
        },
    } | more


def shop_tables(rng):
    times = rng.integers(100, size=150)
    return {
        "users": pa.table({"key": np.arange(8), "time": rng.integers(70, size=8), "age": np.arange(8) + 20}),
        "items": pa.table({"item": np.arange(10), "time": rng.integers(70, size=10)}),
        "prices": pa.table({"item": np.arange(30) % 10, "time": rng.permutation(90)[:30], "price": np.arange(30)}),
        "buys": pa.table(
            {
                "key": rng.integers(8, size=150),
                "item": rng.integers(10, size=150),
                "time": times,
                "seen": times + rng.choice([0, 0, 20], 150),
            }
        ),
    }


def without_row_numbers(node):
    if not isinstance(node, dict):
        return node
    return {key: without_row_numbers(value) for key, value in node.items() if key not in ("source_rows", "index")}


@pytest.mark.parametrize("seed", range(2))
def test_inputs_until_gives_every_input_what_deleting_the_later_rows_gives(device, seed):
    rng = np.random.default_rng(seed)
    tables = shop_tables(rng)
    samples = sharding.samples(12, 8, seed, item=rng.integers(10, size=12))
    earlier = {
        name: rows.filter(rows["seen" if name == "buys" else "time"].to_numpy() <= 50) for name, rows in tables.items()
    }

    def inputs(spec, tables):
        return without_row_numbers(plain(whole(eb.prepare(spec, tables=tables, samples=samples, device=device)).inputs))

    hidden = inputs(shop_spec(inputs_until=50), tables)
    assert hidden == inputs(shop_spec(), earlier)
    for name, tensors in inputs(shop_spec(), tables).items():
        assert tensors != hidden[name]
    assert not eb.audit(shop_spec(inputs_until=50), tables=tables, samples=samples, count=2, device="cpu").leaks


def test_a_linked_label_is_read_after_inputs_until(device):
    spec = {
        "tables": {"tiers": {"key": "key", **BY_TICKS}},
        "samples": TICKS | {"links": {"key": {"table": "tiers", "as_of": "cutoff"}}},
        "inputs_until": 3,
        "inputs": {"own": {"kind": "columns", "sample": {"key.points": "raw"}}},
        "targets": {"tier": {"kind": "label", "column": "key.tier"}},
    }
    tiers = {"key": [1, 1], "time": [2, 6], "points": [10, 20], "tier": [1, 2]}
    batch = whole(eb.prepare(spec, tables={"tiers": tiers}, samples={"key": [1], "time": [9]}, device=device))
    assert batch.inputs["own"]["values"]["key.points"].tolist() == [10]
    assert batch.targets["tier"]["values"].tolist() == [2]


def test_random_cutoffs_see_nothing_after_inputs_until(device):
    spec = {
        "tables": {"events": TICKS},
        "samples": {"table": "events", "random": 3, "start": 20, "end": 90},
        "inputs_until": 10,
        "inputs": {"history": {"kind": "columns", "events": {"events": {"time": "raw"}}}},
    }
    data = eb.prepare(spec, tables={"events": {"key": [1] * 4, "time": [2, 10, 11, 15]}}, device=device)
    assert whole(data, epoch=3).inputs["history"]["values"]["time"].tolist() == [[2, 10]] * 3


def test_inputs_until_needs_cutoffs_on_its_clock():
    with refused("inputs_until: the samples have no cut-offs"):
        eb.Spec.load(sharding.spec_of(samples={"entity": "key"}, inputs_until=5))
    with refused("inputs_until: use a plain number"):
        eb.Spec.load(sharding.spec_of(inputs_until="2024-01-01"))


def core(rows, minimums):
    """Return the numbers of the rows that stay."""
    kept = [number for number, row in enumerate(rows) if all(row[name] is not None for name in minimums)]
    while True:
        counts = {name: Counter(rows[number][name] for number in kept) for name in minimums}
        stay = [n for n in kept if all(counts[name][rows[n][name]] >= least for name, least in minimums.items())]
        if stay == kept:
            return kept
        kept = stay


def ratings(seed=0):
    rng = np.random.default_rng(seed)
    items = pa.array(rng.integers(60, size=400), mask=rng.random(400) < 0.05).cast(pa.string())
    return sharding.events(400, 60, seed, item=items).set_column(1, "time", pa.array(np.arange(400)))


@pytest.mark.parametrize("minimums", [{"key": 4, "item": 4}, {"item": 7}, {"key": 3, "item": 2, "word": 40}])
def test_min_rows_keeps_the_core_of_what_passes_where(device, minimums):
    rows = ratings().to_pylist()
    passing = [row if row["amount"] > -1 else dict.fromkeys(row) for row in rows]
    stay = core(passing, minimums)
    assert 0 < len(stay) < sum(row["amount"] is not None for row in passing) - 20
    table = {"time_unit": "ticks", "where": [["amount", ">", -1]], "min_rows": minimums}
    found = histories(ratings(), {"key": np.arange(60), "time": [999] * 60}, device, table=table)
    assert found == [[number for number in stay if rows[number]["key"] == key] for key in range(60)]


def test_min_rows_chooses_the_samples_is_named_by_the_audit_and_leaves_requests_alone():
    spec = sharding.spec_of(
        tables={"events": TICKS | {"min_rows": {"key": 5, "item": 5}}}, samples={"table": "events", "every": "event"}
    )
    tables = {"events": ratings()}
    data = eb.prepare(spec, tables=tables, device="cpu")
    stay = core(ratings().to_pylist(), {"key": 5, "item": 5})
    assert data.column("sample_index").to_pylist() == stay
    assert data.left_out["events"]["filtered"] == 400 - len(stay)

    result = eb.audit(spec, tables=tables, count=3, device="cpu")
    assert not result.leaks
    assert [suspect.partition(":")[0] for suspect in result.suspects] == ["tables.events.min_rows"]

    request = [{"key": 1, "time": 1, "word": "a", "amount": 0.5}]
    batch = data.fitted.encode(tables={"events": request}, samples=[{"key": 1, "time": 2}])
    assert batch.inputs["history"]["lengths"].tolist() == [2]


def test_min_rows_that_keeps_nothing_is_refused():
    spec = sharding.spec_of(tables={"events": TICKS | {"min_rows": {"key": 999}}})
    with refused("tables.events.min_rows: keeps no row"):
        eb.prepare(spec, tables={"events": ratings()}, samples=sharding.samples(), device="cpu")


def test_shards_apply_the_protocols_or_say_what_they_need(tmp_path):
    given = {"tables": {"events": ratings()}, "samples": sharding.samples()}
    spec = sharding.spec_of(tables={"events": TICKS | {"min_rows": {"key": 7}}}, inputs_until=60)
    sharding.compared(spec, tmp_path, **given)
    spec = sharding.spec_of(tables={"events": TICKS | {"min_rows": {"item": 7}}})
    with refused("tables.events.min_rows: counts rows across entities, so it cannot be sharded"):
        eb.prepare(spec, cache=tmp_path, memory_limit="40KB", device="cpu", **given)


def test_fitting_on_several_splits_equals_fitting_on_their_union(device):
    three = small_shop.SAMPLES | {"split": ["train", "valid", "valid", "test", "test", "test"]}
    both = small_shop.shop(device, spec=small_shop.spec_with(("fit_split", ["valid", "train"])), samples=three)
    assert both.fitted.fingerprints["inputs"] == small_shop.shop(device).fitted.fingerprints["inputs"]
    assert both.fitted.fingerprints["inputs"] != small_shop.shop(device, samples=three).fitted.fingerprints["inputs"]
    with refused("fit_split: no sample is in the split 'valid'"):
        small_shop.shop(device, spec=both.spec)
    with refused("fit_split: expected a split's name, or a list of some, got \\[\\]"):
        eb.Spec.load(small_shop.spec_with(("fit_split", [])))


def split_files(folder, **more):
    """The test file lacks the label, as a benchmark's does."""
    pq.write_table(sharding.samples(20, seed=1, label=np.arange(20)), folder / "train.parquet")
    pyarrow.csv.write_csv(sharding.samples(6, seed=2, label=np.arange(6)), folder / "val.csv")
    pq.write_table(sharding.samples(4, seed=3, **more), folder / "test.parquet")
    paths = {"train": "train.parquet", "valid": "val.csv", "test": "test.parquet"}
    targets = {"label": {"kind": "label", "column": "label"}}
    spec = sharding.spec_of(samples=TICKS | {"path": paths}, fit_split="train", targets=targets)
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder / "spec.json"


def test_samples_come_from_one_file_for_each_split(tmp_path, device):
    spec, tables = split_files(tmp_path), {"events": sharding.events()}
    data = sharding.compared(spec, tmp_path / "cache", device, tables=tables)
    in_memory = eb.prepare(spec, tables=tables, device=device)
    rows = {split: whole(in_memory, split).metadata["sample_index"].tolist() for split in data.splits}
    assert rows == {"train": list(range(20)), "valid": list(range(20, 26)), "test": list(range(26, 30))}
    assert whole(in_memory, "valid").targets["label"]["values"].tolist() == list(range(6))
    assert not whole(in_memory, "test").targets["label"]["present"].any()

    scored = eb.prepare(spec, tables=tables, fitted=data.fitted, inference=True, device=device)
    assert plain(whole(scored, "test").inputs) == plain(whole(in_memory, "test").inputs)
    served = data.fitted.encode(tables=tables, samples=sharding.samples(4, seed=3), device=device)
    assert plain(served.inputs) == plain(whole(in_memory, "test").inputs)
    assert not eb.audit(spec, tables=tables, count=2, device=device).leaks


def test_the_files_of_splits_are_saved_with_the_spec_and_known_to_the_cache(tmp_path):
    spec, tables = eb.Spec.load(split_files(tmp_path)), {"events": sharding.events()}
    spec.save(tmp_path / "saved.yaml")
    assert eb.Spec.load(tmp_path / "saved.yaml") == spec

    swapped = spec.to_dict()
    swapped["samples"]["path"] = dict(zip(["train", "test", "valid"], spec.samples.path.values(), strict=True))
    sizes = [
        len(whole(eb.prepare(each, tables=tables, cache=tmp_path / "cache"), "test").metadata["entity_id"])
        for each in (spec, swapped)
    ]
    assert sizes == [4, 6]


def test_the_files_of_splits_leave_no_room_for_another_split(tmp_path):
    spec = eb.Spec.load(split_files(tmp_path, split=np.arange(4))).to_dict()
    with refused("samples.path.test: test.parquet has a column 'split' already. Give `split` another name"):
        eb.prepare(spec, tables={"events": sharding.events()}, device="cpu")
    spec["samples"]["split"] = "part"
    assert len(eb.prepare(spec, tables={"events": sharding.events()}, device="cpu").splits) == 3
    spec["samples"]["split"] = {"kind": "hash", "shares": {"train": 1}}
    with refused("samples.split: the files under `path` are the splits"):
        eb.Spec.load(spec)

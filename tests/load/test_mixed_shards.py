"""A loader over shards behaves as one over a dataset in memory."""

import json
import os
import threading
import weakref
from functools import partial

import numpy as np
import pytest
import torch

import eventbatch as eb
from eventbatch._dataset_state import store_of
from eventbatch.join.source_tables import WholeTable
from eventbatch.load import merged_stores, mixed_planner
from tests.support.random_cases import random_case
from tests.support.random_cases.sampling import sampling_case
from tests.support.sharding import described, each_batch, events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, refused, rows_of

COUNT = 400
SEEDS = range(int(os.environ.get("ORACLE_SEEDS", "3")))
"""`ORACLE_SEEDS=100 pytest tests/load/test_mixed_shards.py` tries more specs."""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens one dataset on any device: in shards, which are built once, or in memory. Two entities are positive."""
    spec = spec_of(samples=TICKS | {"passthrough": ["weight"]})
    spec["targets"]["rare"] = {"kind": "label", "column": "rare"}
    table = samples(COUNT, 100, weight=np.arange(COUNT) % 3)
    table = table.append_column("rare", [(table["key"].to_numpy() < 2).astype(int)])
    given = {"tables": {"events": events(1200, 100)}, "samples": table, "cache": tmp_path_factory.mktemp("cache")}

    def open_dataset(device="cpu", memory_limit="70KB"):
        return eb.prepare(spec, device=device, memory_limit=memory_limit, **given)

    assert shard_count(open_dataset()) >= 8
    return open_dataset


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr(mixed_planner, "_FEWEST_ROUND_BYTES", 1)


def homes_of(data):
    return {row: n for n, shard in enumerate(store_of(data).members) for row in shard.samples.numbers.tolist()}


def flat(batches):
    return [row for rows in batches for row in rows]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 48},
        {"batch_size": 48, "in_order": True, "drop_last": True, "lanes": 2},
        {"max_tokens": 900, "max_samples": 130},
        {"batch_size": 48, "shuffle": True, "weights": "weight"},
        {"batch_size": 48, "shuffle": True, "balance": "rare", "max_samples": 200},
        {"batch_size": 48, "weights": np.arange(COUNT) % 7, "bucket": True},
        {"max_tokens": 900, "shuffle": True, "bucket": True, "resident_shards": 99},
        {"batch_size": 48, "layouts": {"history": {"kind": "rows", "width": 64}}, "rank": 1, "world_size": 2},
    ],
    ids=str,
)
def test_these_options_give_the_very_batches_of_memory(opened, options, device, caplog):
    expected = each_batch(opened(memory_limit=None), **options)
    caplog.clear()
    assert each_batch(opened(device), prefetch=1, **options) == expected
    assert "order" not in caplog.text


def test_every_balanced_batch_has_both_classes(opened):
    for batch in opened().loader(batch_size=40, shuffle=True, balance="rare", resident_shards=1):
        assert 8 <= batch.targets["rare"]["values"].sum() <= 32


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 32, "shuffle": True},
        {"batch_size": 256, "shuffle": True, "drop_last": True},
        {"batch_size": 32, "shuffle": True, "drop_last": True, "bucket": True},
        {"batch_size": 8, "shuffle": True, "bucket": True, "even_ranks": 6},
        {"batch_size": 32, "shuffle": True, "max_samples": 70},
        {"batch_size": 32, "in_order": False},
        {"batch_size": 32, "bucket": True},
    ],
    ids=str,
)
def test_a_free_order_has_the_samples_and_the_number_of_batches_of_memory(opened, options, lanes):
    expected = rows_of(opened(memory_limit=None).loader(**options))
    batches = rows_of(opened().loader(lanes=lanes, resident_shards=2, **options))
    assert sorted(flat(batches)) == sorted(flat(expected))
    assert sorted(map(len, batches)) == sorted(map(len, expected))


def test_shuffled_samples_have_the_tensors_of_memory(opened, device):
    def by_sample(data):
        found = {}
        for batch in data.loader(batch_size=50, shuffle=True, resident_shards=2):
            history = batch.inputs["history"]
            for index, row in enumerate(batch.metadata["sample_index"].tolist()):
                ids = history["ids"][index][history["valid"][index]].tolist()
                found[row] = ids, batch.metadata["entity_id"][index], batch.metadata["passthrough"]["weight"][index]
        return found

    assert by_sample(opened(device)) == by_sample(opened(memory_limit=None))


@pytest.mark.parametrize("more", [{}, {"bucket": True}, {"bucket": True, "even_ranks": 4, "lanes": 2}], ids=str)
def test_a_token_budget_gives_each_sample_once_in_equally_long_epochs(opened, more):
    loader = opened().loader(max_tokens=500, shuffle=True, resident_shards=2, **more)
    for epoch in (0, 1, 50):
        loader.set_epoch(epoch)
        batches = list(loader)
        assert sorted(flat(rows_of(batches))) == list(range(COUNT))
        assert len(batches) == len(loader)
        assert max(batch.inputs["history"]["ids"].numel() for batch in batches) <= 500


def test_a_batch_mixes_the_resident_shards_and_each_epoch_meets_others(opened):
    data = opened()
    homes = homes_of(data)
    loader = data.loader(batch_size=40, shuffle=True, resident_shards=3)
    epochs = [[{homes[row] for row in rows} for rows in rows_of(loader)] for _ in range(3)]
    assert all(2 <= len(shards) <= 5 for batches in epochs for shards in batches)
    assert len({frozenset(batches[0]) for batches in epochs}) == 3


def test_ranks_take_equal_steps_and_each_needs_only_its_lane(opened):
    data, options = opened(), {"batch_size": 10, "shuffle": True, "lanes": 4, "resident_shards": 1}
    ranks = [rows_of(data.loader(rank=rank, world_size=4, **options)) for rank in range(4)]
    assert [rows for step in zip(*ranks, strict=True) for rows in step] == rows_of(data.loader(**options))
    homes = homes_of(data)
    assert all(len({homes[row] for row in flat(batches)}) < shard_count(data) * 0.7 for batches in ranks)


@pytest.mark.parametrize("options", [{"max_tokens": 2000, "shuffle": True, "lanes": 2}, {"batch_size": 70}], ids=str)
def test_resuming_at_any_step_gives_the_remaining_batches(opened, options):
    data = opened()
    loader = data.loader(resident_shards=2, **options)
    batches, states = zip(*[(described(batch), json.dumps(loader.state_dict())) for batch in loader], strict=True)
    for step, state in enumerate(states):
        resumed = data.loader(resident_shards=2, **options)
        resumed.load_state_dict(json.loads(state))
        assert tuple(map(described, resumed)) == batches[step + 1 :]


def test_a_state_of_unmixed_shards_resumes_in_its_own_order(opened):
    options = {"batch_size": 16, "shuffle": True}
    unmixed = opened().loader(mix_shards=False, **options)
    batches, states = zip(*[(rows_of([batch])[0], unmixed.state_dict()) for batch in unmixed], strict=True)
    loader = opened().loader(**options)
    with refused(r"mix_shards=True \(now None\)"):
        unmixed.load_state_dict(loader.state_dict())
    loader.load_state_dict(states[4])
    assert tuple(rows_of(loader)) == batches[5:]


def test_the_device_holds_one_merged_store_and_the_next_shards(opened, monkeypatch):
    stores, sent, held = [], [], []
    data = opened("emulated")
    backend = store_of(data).backend
    sent_beside_a_store = threading.Event()

    def send_aside(arrays, send=backend.send_aside):
        # The uploader's own thread counts, so the counts do not depend on which thread runs first.
        uploaded = send(arrays)
        sent.append(weakref.ref(max(uploaded, key=torch.numel)))
        held.append(sum(each() is not None for each in sent))
        if stores:
            sent_beside_a_store.set()
        return uploaded

    def merge_stores(parts, rows, on, merge=merged_stores.merge_stores):
        merged = merge(parts, rows, on)
        if on is backend:
            assert all(each() is None for each in stores)
            stores.append(weakref.ref(merged.parts["history"].tokens.ids))
        return merged

    monkeypatch.setattr(backend, "send_aside", send_aside)
    monkeypatch.setattr(merged_stores, "merge_stores", merge_stores)
    batches = []
    for batch in data.loader(batch_size=20, shuffle=True, resident_shards=2):
        batches.append(batch)
        assert sent_beside_a_store.wait(timeout=120), "the next shards are not sent while the first are in use"
    assert len(stores) >= 4
    assert 2 <= max(held) <= 4
    assert all(each() is None for each in stores + sent)


@pytest.mark.parametrize("make_case", [random_case, sampling_case])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_specs_give_the_batches_of_memory(make_case, seed, device, tmp_path, monkeypatch):
    case = make_case(seed + 100).with_one_input(seed)
    whole = case.prepare("cpu")
    monkeypatch.setattr(eb, "prepare", partial(eb.prepare, memory_limit="30KB", cache=tmp_path))
    sharded = case.prepare("cpu")
    sharded.save(tmp_path / "saved")
    on_device = eb.Dataset.load(tmp_path / "saved", device=device)
    whole.save(tmp_path / "whole")
    whole = eb.Dataset.load(tmp_path / "whole", device=device)
    for evaluate in (False, True):
        expected = each_batch(whole, batch_size=5, evaluate=evaluate)
        for resident_shards in (1, 1000):
            assert each_batch(on_device, batch_size=5, evaluate=evaluate, resident_shards=resident_shards) == expected


@pytest.mark.parametrize("memory_limit", [None, "70KB"])
def test_an_epoch_with_no_batch_says_why(opened, memory_limit):
    data = opened(memory_limit=memory_limit)
    with refused("no batch: `drop_last` drops a batch that is short of 500 samples, and an epoch has 400"):
        list(data.loader(batch_size=500, drop_last=True))
    with refused(r"no batch: it has fewer batches \(2\) than ranks \(3\)"):
        list(data.loader(batch_size=200, drop_last=True, rank=0, world_size=3))
    with refused("no batch: the dataset has no samples"):
        list(data.filter_by.length(min=10_000).loader(batch_size=4))


def with_one_late_link(kind, device, cache):
    """The shop 1 opens at 50, and only the entity 0 has paid there, at 10."""
    spec = {
        "tables": {"events": TICKS | {"links": {"shop": "shops"}}, "shops": {"key": "shop"} | TICKS | {"entity": None}},
        "samples": TICKS,
        "inputs": {"history": {"kind": kind, "events": {"events": {"shop.city": "vocabulary"}}, "max_events": 1}},
    }
    rows = np.arange(400)
    tables = {
        "events": {"key": rows % 40, "time": np.where(rows, 5, 10), "shop": (rows == 0).astype(int)},
        "shops": {"shop": [0, 1], "time": [0, 50], "city": ["Bern", "Oslo"]},
    }
    cutoffs = {"key": [0, *range(40)], "time": [20] + [60] * 40}
    data = eb.prepare(spec, tables=tables, samples=cutoffs, device=device, cache=cache, memory_limit="30KB")
    assert shard_count(data) > 1
    return data


def cities_of(batch):
    history = batch.inputs["history"]
    return (history["ids"] if "ids" in history else history["values"]["shop.city"]).flatten().tolist()


MISSING, BERN, OSLO = 2, 4, 5


@pytest.mark.parametrize("kind", ["tokens", "columns"])
def test_shards_mix_where_only_one_has_a_link_to_a_later_row(device, tmp_path, kind):
    (batch,) = with_one_late_link(kind, device, tmp_path).loader(batch_size=41)
    assert cities_of(batch) == [MISSING, OSLO] + [BERN] * 39


@pytest.mark.parametrize("kind", ["tokens", "columns"])
def test_such_shards_of_the_first_release_load_unmixed(tmp_path, kind, monkeypatch, caplog):
    """In that release, each shard chose for itself whether a field has versions."""
    monkeypatch.setattr(WholeTable, "_alike_in_all_partitions", lambda self, name, linked: linked)
    found = {}
    for batch in with_one_late_link(kind, "cpu", tmp_path).loader(batch_size=41, shuffle=True):
        found |= zip(batch.metadata["sample_index"].tolist(), cities_of(batch), strict=True)
    assert found == dict(enumerate([MISSING, OSLO] + [BERN] * 39))
    assert "cannot be mixed, so each batch has the samples of one" in caplog.text

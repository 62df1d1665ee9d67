"""Loading from a store in shards that are not mixed, so that each batch has the samples of one shard."""

import json
import weakref
from collections import Counter

import numpy as np
import pytest
import torch

import eventbatch as eb
from eventbatch._dataset_state import store_of
from eventbatch.gpu.emulator import torch_cuda
from eventbatch.load.lanes import order_batches
from eventbatch.load.options import Sharding
from tests.stored.make_format_1 import FOLDER
from tests.support.sharding import events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, plain, refused, rows_of

COUNT = 60


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens one store, which is built once, on any device."""
    spec = spec_of(samples=TICKS | {"passthrough": ["weight"]})
    spec["targets"]["rare"] = {"kind": "label", "column": "rare"}
    table = samples(COUNT, 60, weight=np.arange(COUNT) % 2, rare=(np.arange(COUNT) < 6).astype(int))
    given = {"tables": {"events": events(500, 60)}, "samples": table, "cache": tmp_path_factory.mktemp("cache")}
    eb.prepare(spec, device="cpu", memory_limit="30KB", **given)
    return lambda device="cpu": eb.prepare(spec, device=device, memory_limit="30KB", **given)


def shards_of(data, batches):
    homes = {row: n for n, shard in enumerate(store_of(data).members) for row in shard.samples.numbers.tolist()}
    return [homes[rows[0]] for rows in rows_of(batches)]


def most_resident(visits):
    return max(len(set(visits[: step + 1]) & set(visits[step:])) for step in range(len(visits)))


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"max_tokens": 60, "bucket": True}])
def test_each_sample_comes_once_in_an_order_that_the_options_decide(opened, device, options):
    loader = opened(device).loader(mix_shards=False, shuffle=True, resident_shards=2, prefetch=2, **options)
    first, second = rows_of(loader), rows_of(loader)
    assert sorted(row for rows in first for row in rows) == list(range(COUNT))
    assert first != second
    assert len(first) == len(second) == len(loader)
    assert first == rows_of(opened().loader(mix_shards=False, shuffle=True, resident_shards=2, **options))


def test_the_order_of_the_table_is_never_given_up_in_silence(opened, caplog, device):
    data, config = opened(device), {"kind": "device", "batch_size": 4, "lanes": 2, "mix_shards": False}
    with refused(r"is in \d+ shards .* not in the order of their table. Give `in_order=False`"):
        data.loader(mix_shards=False, batch_size=4, in_order=True)
    batches = rows_of(data.loader(mix_shards=False, batch_size=4, lanes=2, in_order=False))
    assert sorted(row for rows in batches for row in rows) == list(range(COUNT))
    assert rows_of(eb.loaders.create(config | {"in_order": False}, [data])) == batches
    assert "shard by shard" not in caplog.text
    assert rows_of(data.loader(mix_shards=False, batch_size=4, lanes=2)) == batches
    assert caplog.text.count("shard by shard") == 1


def test_shards_are_shuffled_and_the_resident_ones_mixed(opened):
    data = opened()
    assert shard_count(data) >= 6
    for resident in (1, 3):
        loader = data.loader(mix_shards=False, batch_size=1, shuffle=True, resident_shards=resident)
        epochs = [shards_of(data, loader) for _ in range(3)]
        assert max(map(most_resident, epochs)) == resident
        assert len({tuple(dict.fromkeys(visits)) for visits in epochs}) == 3


@pytest.mark.parametrize("lanes", [1, 2, 3, 8, 100])
def test_lanes_take_turns_and_share_only_the_shards_at_their_ends(lanes):
    counts = np.array([5, 0, 9, 1, 7, 7, 3, 12])
    shards, numbers = order_batches(counts, Sharding(lanes=lanes, resident_shards=2), np.uint64(7))
    assert sorted(zip(shards, numbers, strict=True)) == [(s, n) for s, count in enumerate(counts) for n in range(count)]
    own = [shards[lane::lanes].tolist() for lane in range(min(lanes, len(shards)))]
    assert sum(len(set(visits)) for visits in own) <= 7 + lanes - 1
    assert max(map(most_resident, own)) <= 2


def test_ranks_take_equal_steps_and_each_needs_only_its_lane(opened):
    data, options = opened(), {"batch_size": 4, "shuffle": True, "lanes": 3}
    ranks = [list(data.loader(mix_shards=False, rank=rank, world_size=3, **options)) for rank in range(3)]
    assert {len(batches) for batches in ranks} == {len(data.loader(mix_shards=False, rank=0, world_size=3, **options))}
    real = [batch for step in zip(*ranks, strict=True) for batch in step if not batch.metadata["is_filler"].any()]
    assert rows_of(real) == rows_of(data.loader(mix_shards=False, **options))
    assert sum(len(set(shards_of(data, batches))) for batches in ranks) <= shard_count(data) + 2


def test_resuming_at_any_step_gives_the_remaining_batches(opened):
    data, options = opened(), {"max_tokens": 120, "shuffle": True, "lanes": 2, "resident_shards": 2}
    loader = data.loader(mix_shards=False, prefetch=1, **options)
    batches, states = zip(*[(plain(batch), json.dumps(loader.state_dict())) for batch in loader], strict=True)
    for step, state in enumerate(states):
        resumed = data.loader(mix_shards=False, **options)
        resumed.load_state_dict(json.loads(state))
        assert tuple(map(plain, resumed)) == batches[step + 1 :]
    second = opened().loader(mix_shards=False, rank=1, world_size=2, **options)
    second.load_state_dict(json.loads(states[2]))
    assert plain(next(iter(second))) == batches[4]
    with refused(r"lanes=2 \(now 1\)"):
        data.loader(mix_shards=False, **options | {"lanes": 1}).load_state_dict(json.loads(states[0]))


def test_weights_hold_across_shards(opened):
    def drawn(**options):
        return Counter(
            row
            for rows in rows_of(opened().loader(mix_shards=False, batch_size=500, in_order=False, **options))
            for row in rows
        )

    assert set(drawn(weights="weight", max_samples=2000)) == set(range(1, COUNT, 2))
    assert drawn(weights=np.arange(COUNT) == 17) == {17: COUNT}
    balanced = drawn(balance="rare", max_samples=2000)
    assert balanced.total() == 2000
    assert 900 < sum(balanced[row] for row in range(6)) < 1100
    assert list(drawn(max_samples=25, shuffle=True).values()) == [1] * 25


def test_the_saved_shards_of_format_1_still_open(device):
    data = eb.Dataset.load(FOLDER / "shards_1", device=device)
    found = {}
    for batch in data.loader(mix_shards=False, batch_size=1, in_order=False):
        words = [token.value for token in data.decode("history", batch.inputs["history"]["ids"][0])]
        found[batch.metadata["sample_index"].item()] = batch.metadata["entity_id"][0], "".join(words)
    assert (found, shard_count(data)) == ({0: (3, "d"), 1: (2, "cd"), 2: (1, "bc"), 3: (0, "ab")}, 2)


def test_shards_stay_in_their_files(opened):
    for array in store_of(opened()).arrays():
        assert not array.flags.owndata
        assert not array.flags.writeable


def test_the_device_holds_the_resident_shards_and_the_next(opened, monkeypatch):
    data, alive, most = opened("emulated"), [], 0
    backend = store_of(data).backend

    def send_aside(arrays, send=backend.send_aside):
        alive.append(weakref.ref(max(sent := send(arrays), key=torch.numel)))
        return sent

    monkeypatch.setattr(backend, "send_aside", send_aside)
    for _ in data.loader(mix_shards=False, batch_size=3, shuffle=True, resident_shards=2):
        most = max(most, sum(each() is not None for each in alive))
    assert len(alive) == shard_count(data)
    assert 2 <= most <= 3
    assert all(each() is None for each in alive)


def test_running_out_of_device_memory_names_the_sizes_and_the_option(opened, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    loader = opened("emulated").loader(mix_shards=False, batch_size=3, shuffle=True)
    monkeypatch.setattr(torch_cuda, "empty", full)
    with refused(r"no room for a shard of \d.*Lower `resident_shards` \(now 4\)"):
        next(iter(loader))


def test_a_closed_dataset_gives_no_more_batches(opened):
    with opened() as data:
        next(batches := iter(data.loader(mix_shards=False, batch_size=3, shuffle=True)))
    with refused("closed"):
        next(batches)

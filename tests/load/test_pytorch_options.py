"""The `pytorch` kind passes torch's options on, and deals its pass among ranks."""

import itertools
import json
import os
import time

import pytest
import torch

import eventbatch as eb
from tests.support.small_datasets import refused


def create(dataset, finalizer=None, **config):
    return eb.loaders.create({"kind": "pytorch", **config}, [dataset], finalizer=finalizer)


def on_ranks(world_size, make_dataset, **config):
    return [create(make_dataset(), rank=rank, world_size=world_size, **config) for rank in range(world_size)]


@pytest.mark.parametrize(
    ("rows", "options", "shares"),
    [
        (6, {}, [[0, 3], [1, 4], [2, 5]]),
        (7, {}, [[0, 3, 6], [1, 4, 0], [2, 5, 1]]),
        (7, {"fill_last": False}, [[0, 3, 6], [1, 4], [2, 5]]),
        (7, {"drop_last": True}, [[0, 3], [1, 4], [2, 5]]),
        (1, {}, [[0], [0], [0]]),
        (0, {}, [[], [], []]),
        (99, {"max_samples": 3}, [[0], [1], [2]]),
        (11, {"batch_size": 2, "drop_last": True, "collate_fn": list}, [[[0, 3]], [[1, 4]], [[2, 5]]]),
    ],
)
def test_ranks_take_every_wth_item(rows, options, shares):
    loaders = on_ranks(3, lambda: range(rows), **options)
    assert [list(loader) for loader in loaders] == shares
    assert [len(loader) for loader in loaders] == [len(share) for share in shares]
    assert [list(loader) for loader in on_ranks(3, lambda: iter(range(rows)), **options)] == shares


def test_ranks_share_one_shuffle_in_each_epoch():
    alone, ranks = create(range(20), shuffle=True), on_ranks(2, lambda: range(20), shuffle=True)
    for _ in range(2):
        assert [row for step in zip(*ranks, strict=True) for row in step] == list(alone)


def test_an_endless_stream_is_shared():
    assert list(itertools.islice(create(itertools.count(), rank=1, world_size=4), 3)) == [1, 5, 9]


def test_each_ranks_workers_have_their_own_seeds():
    loaders = on_ranks(2, lambda: range(4), num_workers=2, finalizer=lambda _: torch.initial_seed())
    assert len({seed for loader in loaders for seed in loader}) == 4


def test_torchs_options_reach_the_data_loader_and_the_info():
    options = {"pin_memory": True, "timeout": 2.5, "in_order": False, "persistent_workers": True, "prefetch_factor": 5}
    loader = create(range(3), num_workers=1, multiprocessing_context="spawn", worker_init_fn=print, **options)
    assert {name: getattr(loader, name) for name in options} == options
    assert loader.multiprocessing_context.get_start_method() == "spawn"
    assert loader.worker_init_fn is print
    assert json.loads(json.dumps(loader.info))["config"]["worker_init_fn"] == "print"


def test_options_for_workers_do_nothing_where_there_are_none():
    assert list(create(range(2), timeout=1, persistent_workers=True, multiprocessing_context="spawn")) == [0, 1]


class Dated:
    epoch = None

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 2

    def __getitem__(self, row):
        return self.epoch, os.getpid()


def test_workers_that_persist_learn_of_each_epoch():
    loader = create(Dated(), num_workers=1, persistent_workers=True)
    epochs, processes = zip(*loader, *loader, strict=True)
    assert epochs == (0, 0, 1, 1)
    assert len(set(processes)) == 1


def test_a_worker_that_takes_too_long_raises():
    with pytest.raises(RuntimeError, match="timed out"):
        list(create([1], finalizer=time.sleep, num_workers=1, timeout=0.05))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank: must be below world_size=2"),
        ({"collate_fn": "mean"}, "collate_fn: "),
        ({"timeout": -1}, "timeout: "),
        ({"world_size": 2}, "Give both, or neither"),
    ],
)
def test_bad_options_are_refused_by_name(config, message):
    with refused(message):
        list(create(range(3), **config))

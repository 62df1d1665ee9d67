"""Loaders made from configuration."""

import itertools
import json
import tracemalloc

import pyarrow as pa
import pytest
import torch

import eventbatch as eb
from eventbatch.load.configured import registry
from tests.support.small_datasets import masked, plain, prepare_lengths, refused, rows_of, varied_lengths


def create(datasets, *, preprocessors=(), finalizer=None, seed=0, **config):
    config = {"kind": "pytorch", **config}
    return eb.loaders.create(config, datasets, preprocessors=preprocessors, finalizer=finalizer, seed=seed)


class Stream(torch.utils.data.IterableDataset):
    """Shards itself among workers, as many streaming datasets do."""

    def __init__(self, rows):
        self.rows, self.epochs = rows, []

    def set_epoch(self, epoch):
        self.epochs.append(epoch)

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return iter(self.rows[worker.id :: worker.num_workers] if worker else self.rows)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("source", [list, Stream, iter])
def test_no_row_is_lost_or_repeated_with_any_number_of_workers(workers, source):
    loader = create([source(range(11))], num_workers=workers, prefetch_factor=3)
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert list(loader) == list(range(11))


@pytest.mark.parametrize("source", [list, Stream])
def test_shuffling_follows_the_seed_and_epoch_and_not_the_workers(source):
    def epochs(**options):
        loader = create([source(range(50))], shuffle=True, shuffle_buffer=8, **options)
        return [list(loader), list(loader)]

    first, second = epochs()
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert epochs(num_workers=2) == [first, second] != epochs(seed=1)


def test_zipping_keeps_rows_together_and_chaining_keeps_them_all():
    assert list(create([[1, 2, 3], Stream("ab")])) == [(1, "a"), (2, "b")]
    assert sorted(create([[1, 2, 3], "abc"], shuffle=True)) == [(1, "a"), (2, "b"), (3, "c")]
    assert list(create([[1, 2], Stream("ab")], combine="chain")) == [1, 2, "a", "b"]
    assert [batch.tolist() for batch in create([[1, 2], [3]], combine="chain", batch_size=2)] == [[1, 2], [3]]


def test_mixing_follows_the_weights_and_ends_with_every_row():
    loader = create([range(4000), range(-4000, 0)], combine="mix", mix_weights=[3, 1])
    rows = list(loader)
    assert sum(row >= 0 for row in rows[:4000]) == pytest.approx(3000, abs=100)
    assert [row for row in rows if row < 0] + [row for row in rows if row >= 0] == list(range(-4000, 4000))
    assert len(loader) == 8000


def test_preprocessors_run_in_order_after_one_look_at_the_datasets():
    class Centre:
        looks = 0

        def setup(self, datasets):
            self.looks, self.mean = self.looks + 1, sum(datasets[0]) // len(datasets[0])

        def __call__(self, row):
            return row - self.mean

    centre = Centre()
    loader = create([[1, 2, 6]], preprocessors=[centre, abs], finalizer=str, seed=7)
    assert [list(loader), list(loader), centre.looks] == [["2", "1", "3"], ["2", "1", "3"], 1]
    info = json.loads(json.dumps(loader.info))
    assert info.pop("config")["kind"] == "pytorch"
    assert info == {"datasets": ["list"], "preprocessors": ["Centre", "abs"], "finalizer": "str", "seed": 7}


def test_each_pass_advances_the_datasets_epoch():
    stream = Stream([1, 2])
    loader = create([stream])
    for _ in range(3):
        next(iter(loader))
    loader.set_epoch(9)
    list(loader)
    assert stream.epochs == [0, 1, 2, 9]


def test_a_loader_is_infinite_only_when_a_pass_would_not_end():
    assert create([itertools.count()]).is_infinite()
    assert create([[1], itertools.count()], combine="mix").is_infinite()
    assert not create([[1], itertools.count()]).is_infinite()
    assert not create([Stream([1])]).is_infinite()
    capped = create([itertools.count()], max_samples=3, num_workers=2)
    assert (capped.is_infinite(), list(capped)) == (False, [0, 1, 2])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("raised", "seen"), [(IndexError, IndexError), (StopIteration, RuntimeError)])
def test_a_failing_row_raises(workers, raised, seen):
    class Faulty(list):
        def __getitem__(self, row):
            if row == 1:
                raise raised
            return row

    with pytest.raises(seen):
        list(create([Faulty([0, 0, 0])], num_workers=workers))


@pytest.mark.parametrize(
    ("datasets", "config", "message"),
    [
        ([[1]], {"kind": "pytroch"}, r"unknown loader kind 'pytroch' \(there are: device, pytorch.*Did you mean"),
        ([[1]], {"workers": 2}, "pytorch loader: workers: unknown key.*Did you mean 'num_workers'"),
        ([[1]], {"combine": "mix", "mix_weights": [1, 2]}, "there are 2, for 1 datasets"),
        ([[1]], {"kind": "device", "batch_size": 1}, "takes datasets from prepare"),
        ([[1]], {"seed": None}, "seed: expected a whole number"),
        ([[1]], {"preprocessors": abs}, "preprocessors: "),
        ([pa.table({"x": [1]})], {}, "indexed by column"),
        ([5], {}, "has no rows"),
        ([], {}, "at least one dataset"),
    ],
)
def test_a_wrong_configuration_is_refused(datasets, config, message):
    with refused(message):
        create(datasets, **config)


def test_users_register_their_own_kind(monkeypatch):
    monkeypatch.setattr(registry, "_KINDS", dict(registry._KINDS))

    @eb.loaders.register("backwards")
    class Backwards(eb.loaders.ConfiguredLoader):
        def __iter__(self):
            return map(self.process, reversed(self.datasets[0]))

    assert list(create([[1, 2]], kind="backwards", finalizer=str)) == ["2", "1"]
    with refused("'device' is taken"):
        eb.loaders.register("device")(Backwards)


def test_the_device_kind_is_the_datasets_own_loader(device):
    data = prepare_lengths(varied_lengths(30), device, target=masked())
    options = {"max_tokens": 64, "shuffle": True, "bucket": True}
    made, direct = create([data], kind="device", finalizer=plain, seed=3, **options), data.loader(seed=3, **options)
    for _ in range(2):
        assert len(made) == len(direct)
        assert list(made) == [plain(batch) for batch in direct]
    assert not made.is_infinite()


@pytest.mark.parametrize("combine", ["zip", "chain", "mix"])
def test_combined_datasets_resume_at_every_step(device, combine):
    datasets = [prepare_lengths(varied_lengths(count), device, target=masked()) for count in (5, 9)]

    def make():
        finalizer = (lambda batches: list(map(plain, batches))) if combine == "zip" else plain
        return create(datasets, kind="device", combine=combine, batch_size=2, shuffle=True, finalizer=finalizer)

    def two_epochs(loader):
        while loader.epoch < 2:
            yield from loader

    loader = make()
    steps = [(item, json.dumps(loader.state_dict())) for item in two_epochs(loader)]
    assert len(steps) == (6 if combine == "zip" else 16)
    for done, (_, state) in enumerate(steps, start=1):
        resumed = make()
        resumed.load_state_dict(json.loads(state))
        assert list(two_epochs(resumed)) == [item for item, _ in steps[done:]]


def test_an_abandoned_resumed_pass_starts_again_in_every_dataset():
    datasets = [prepare_lengths([1] * 6, "cpu")] * 2
    loader, resumed = (create(datasets, kind="device", combine="mix", batch_size=1) for _ in range(2))
    list(itertools.islice(loader, 7))
    resumed.load_state_dict(loader.state_dict())
    next(iter(resumed))
    assert rows_of(resumed) == rows_of(loader)


@pytest.mark.parametrize(("taken", "next_epoch"), [(2, 0), (4, 1)])
def test_the_end_of_an_epoch_is_known_after_the_world_size_changes(taken, next_epoch):
    datasets = [prepare_lengths([1] * 13, "cpu")]
    alone, paired = (create(datasets, kind="device", batch_size=1, rank=0, world_size=size) for size in (1, 2))
    list(itertools.islice(alone, 5))
    paired.load_state_dict(alone.state_dict())
    list(itertools.islice(paired, taken))
    assert next(iter(paired)).metadata["epoch"] == next_epoch


def test_a_second_pass_over_a_used_up_iterator_is_refused():
    loader = create([iter([1, 2])])
    assert list(loader) == [1, 2]
    with refused("an earlier pass used it up"):
        list(loader)


def test_shuffling_holds_no_python_object_for_each_row():
    loader = eb.loaders.create({"kind": "pytorch", "shuffle": True}, [range(500_000)], seed=0)
    tracemalloc.start()
    next(iter(loader))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * 500_000

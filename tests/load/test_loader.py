"""Passes, epochs, and what a batch is."""

import logging
import pickle
import subprocess
import sys

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import eventbatch as eb
from tests.support.small_datasets import TICKS, masked, plain, prepare_lengths, refused, rows_of, whole


def test_samples_come_in_the_order_of_their_table(device):
    data = prepare_lengths([3, 1, 4, 1, 5], device)
    assert rows_of(data.loader(batch_size=2)) == [[0, 1], [2, 3], [4]]
    assert rows_of(data.loader(batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    assert len(data.loader(batch_size=9, drop_last=True)) == 0
    assert (len(data), len(data.loader(batch_size=2)), len(data.loader(batch_size=2, drop_last=True))) == (5, 3, 2)


def test_a_loader_and_its_batch_describe_themselves():
    loader = prepare_lengths([3, 1, 4], "cpu").loader(batch_size=2)
    batch = next(iter(loader))
    assert repr(loader) == "Loader(batch_size=2; in epoch 0, at batch 1)"
    assert ".ids: int64 [2, 3] on cpu\n" in repr(batch)


def shuffling(device, **options):
    return prepare_lengths([8] * 30, device, target=masked()).loader(batch_size=4, shuffle=True, **options)


def test_a_finished_pass_moves_on_and_an_abandoned_one_starts_again(device):
    loader = shuffling(device)
    first, second = [plain(b) for b in loader], [plain(b) for b in loader]
    assert first != second
    assert sorted(row for batch in second for row in batch["rows"]) == list(range(30))
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert [plain(next(iter(loader))) for _ in range(2)] == [second[0]] * 2


def test_a_pass_is_finished_once_its_last_batch_is_taken(device):
    loader = shuffling(device)
    batches = iter(loader)
    assert {next(batches).metadata["epoch"] for _ in range(len(loader))} == {0}
    assert next(iter(loader)).metadata["epoch"] == 1


def test_a_pinned_epoch_repeats_exactly(device):
    pinned, free = shuffling(device, epoch=3), shuffling(device)
    free.set_epoch(3)
    pinned.set_epoch(9)
    expected = [plain(batch) for batch in free]
    assert [[plain(batch) for batch in pinned] for _ in range(2)] == [expected] * 2


def test_every_order_is_about_equally_likely():
    data = prepare_lengths([1, 1, 1], "cpu")
    orders = [tuple(rows_of(data.loader(batch_size=3, shuffle=True, seed=seed))[0]) for seed in range(600)]
    assert sorted(70 < orders.count(order) < 130 for order in set(orders)) == [True] * 6


def test_a_delivered_batch_belongs_to_the_caller(device):
    loader = shuffling(device, epoch=0, prefetch=2)
    expected = [plain(batch) for batch in loader]
    kept = list(loader)
    for batch in loader:
        for tensor in tree_leaves(batch):
            tensor.zero_()
    assert [plain(batch) for batch in kept] == [plain(batch) for batch in loader] == expected


@pytest.mark.parametrize("layout", ["padded", "packed", {"kind": "rows", "width": 70_000}])
def test_keys_dtypes_and_ranks_do_not_depend_on_the_data(device, layout):
    history = {"events": {"events": {"time": "vocabulary"}}, "layout": layout}
    spec = {
        "tables": {"events": TICKS},
        "samples": {"entity": "key"},
        "inputs": {
            "tokens": {"kind": "tokens", **history},
            "columns": {"kind": "columns", "id_dtype": "int32", **history},
        },
        "targets": {"loss": {"input": "tokens", **masked()}},
    }
    events = {"key": [1] * 70_000, "time": range(70_000)}
    empty, large = eb.prepare(spec, tables={"events": events}, samples={"key": [8, 9, 1]}, device=device).loader(
        batch_size=2
    )
    assert large.inputs["columns"]["values"]["time"].max() > 70_000
    assert [(t.dtype, t.ndim) for t in tree_leaves(empty)] == [(t.dtype, t.ndim) for t in tree_leaves(large)]
    assert large.inputs["tokens"]["ids"].dtype == large.targets["loss"]["labels"].dtype == torch.int64
    assert large.inputs["tokens"].get("cu_seqlens", large.inputs["columns"]["values"]["time"]).dtype == torch.int32


def test_more_columns_than_one_launch_takes(device):
    fields = {f"x{n}": {"kind": "raw", "column": "time"} for n in range(40)}
    inputs = {
        "history": {"kind": "columns", "events": {"events": fields}},
        "own": {"kind": "columns", "sample": fields},
    }
    spec = {"tables": {"events": TICKS}, "samples": TICKS, "inputs": inputs}
    batch = whole(
        eb.prepare(spec, tables={"events": {"key": [1], "time": [4]}}, samples={"key": [1], "time": [5]}, device=device)
    )
    assert plain(batch.inputs["history"]["values"]) == {name: [[4]] for name in fields}
    assert plain(batch.inputs["own"]["values"]) == {name: [5] for name in fields}


def with_splits(device):
    spec = {
        "samples": TICKS | {"split": "split", "id": "name", "passthrough": ["tags"], "offset": 1},
        "fit_split": "train",
        "inputs": {"own": {"kind": "columns", "sample": {"time": "raw"}}},
    }
    samples = {"key": ["b", "a", "c"], "time": [7, 8, 9], "split": ["test", "train", "test"]}
    return eb.prepare(spec, samples=samples | {"name": ["x", "y", "z"], "tags": [[1], [], None]}, device=device)


def test_metadata(device):
    data = with_splits(device)
    metadata = plain(dict(whole(data, "test").metadata))
    assert metadata.pop("fingerprints")["fitted"] == data.fitted.fingerprint
    assert metadata == {
        "sample_index": [0, 2],
        "is_filler": [False, False],
        "sample_id": ["x", "z"],
        "entity_id": ["b", "c"],
        "cutoff": [8, 10],
        "time_unit": "ticks",
        "split": "test",
        "epoch": 0,
        "step": 0,
        "passthrough": {"tags": [[1], None]},
    }


def test_a_batch_is_a_pytree_that_moves_and_pickles(device):
    batch = whole(prepare_lengths([2, 3], device, target=masked(), layout="packed"))
    assert tree_map(lambda tensor: tensor * 2, batch).inputs["history"]["lengths"].tolist() == [4, 6]
    moved = batch.to("meta")
    assert {tensor.device.type for tensor in [*tree_leaves(moved), moved.metadata["is_filler"]]} == {"meta"}
    assert (moved.inputs["history"]["max_seqlen"], moved.metadata["entity_id"]) == (3, [0, 1])
    copied = pickle.loads(pickle.dumps(batch))
    assert (plain(copied), plain(dict(copied.metadata))) == (plain(batch), plain(dict(batch.metadata)))


def test_a_compiled_function_takes_batches_without_compiling_again():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    total = torch.compile(lambda batch: batch.inputs["history"]["ids"].sum(), backend=backend, fullgraph=True)
    for batch in prepare_lengths([1, 2, 3, 4], "cpu", layout={"kind": "padded", "width": 4}).loader(batch_size=1):
        assert total(batch) == batch.inputs["history"]["ids"].sum()
    assert len(graphs) == 1


def test_a_closed_dataset_says_so_and_its_batches_live_on(device):
    with prepare_lengths([1, 2], device) as data:
        loader = data.loader(batch_size=1)
        batches = iter(loader)
        batch = next(batches)
    for use in (lambda: next(batches), lambda: list(loader), lambda: data.loader(batch_size=1)):
        with refused("this dataset is closed"):
            use()
    assert batch.inputs["history"]["ids"].tolist() == [[4]]
    assert batch.metadata["entity_id"] == [0]


def test_the_profile_says_where_the_last_batch_spent_its_time(device):
    loader = shuffling(device)
    assert loader.last_batch_profile is None
    first, second, *_ = [loader.last_batch_profile for _ in loader]
    assert list(second.assemble) == ["inputs.history", "samples"]
    assert first.plan > second.plan == 0
    assert second.wait >= sum(second.assemble.values()) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": None}, "these samples have splits, so name one .*test, train"),
        ({"split": "tset"}, "Did you mean 'test'"),
        ({"batch_size": None}, "give `batch_size`, `max_tokens`, or both"),
        ({"batch_size": 0}, "batch_size: .*greater than or equal to 1"),
        ({"max_tokens": 9}, "length_input: name the input of events"),
        ({"layouts": {"own": "packed"}}, "layouts: 'own' is no input of events"),
        ({"rank": 2, "world_size": 2}, "rank: must be below"),
        ({"world_size": 2}, "Give both, or neither"),
        ({"layouts": "packed"}, "layouts: expected a mapping"),
        ({"finalizer": 3}, "finalizer: expected a function"),
        ({"epoch": -1}, "epoch: "),
    ],
)
def test_wrong_options_are_named(options, message):
    with refused(message):
        len(with_splits("cpu").loader(**{"split": "test", "batch_size": 1, **options}))


def test_a_loader_in_a_dataloader_worker_is_refused(device):
    loader = shuffling(device)

    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            with refused("cannot run inside a DataLoader worker"):
                next(iter(loader))
            yield "refused"

    in_worker = torch.utils.data.DataLoader(Wrapper(), batch_size=None, num_workers=1, multiprocessing_context="fork")
    assert list(in_worker) == ["refused"]


def test_auto_logs_what_it_chose(caplog):
    with caplog.at_level(logging.INFO, "eventbatch"):
        data = prepare_lengths([1], "auto")
    assert f"device='auto' chose {data.device}: " in caplog.text


def test_importing_loads_no_heavy_library():
    code = "import sys, eventbatch as eb; eb.Spec; print({'torch', 'cupy', 'cudf', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

"""Dumping, finding, loading and replaying."""

import os
import pickle
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import eventbatch as eb
from eventbatch.load.dumps import files
from eventbatch.tools.demo.model import SmallTransformer
from tests.support.paths import STORED
from tests.support.small_datasets import masked, plain, prepare_lengths, refused, varied_lengths, whole

ONE = torch.ones(1)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor(2.5, requires_grad=True),
        torch.arange(6).view(2, 3).T,
        torch.arange(3).expand(2, 3),
        torch.ones(0, 4),
        torch.tensor([True, False]),
        torch.tensor([1.5, float("nan")]).bfloat16(),
        torch.tensor([2**63 + 1], dtype=torch.uint64),
    ],
)
def test_a_tensor_comes_back_as_it_was(tmp_path, tensor):
    eb.dumps.Dumper(tmp_path).dump("x", tensor)
    torch.testing.assert_close(eb.dumps.open(tmp_path).load("x"), tensor, rtol=0, atol=0, equal_nan=True)


def test_a_batch_comes_back_with_its_metadata(device, tmp_path):
    columns = {"id": [b"\xff", b"a"], "price": [Decimal("1.10"), None], "day": [date(2024, 1, 1)] * 2}
    sample = {"id": "id", "passthrough": ["price", "day"]}
    batch = whole(prepare_lengths([2, 3], device, target=masked(), layout="packed", columns=columns, sample=sample))
    eb.dumps.Dumper(tmp_path).dump("mine", batch)
    loaded = eb.dumps.open(tmp_path).load("mine")
    assert (plain(loaded), plain(dict(loaded.metadata))) == (plain(batch), plain(dict(batch.metadata)))


def prepare(device="cpu"):
    return prepare_lengths(varied_lengths(12) + 1, device, targets={"mlm": {"input": "history", **masked()}})


def test_a_loader_dumps_its_batches_and_they_iterate_like_it(device, tmp_path):
    loader = prepare(device).loader(batch_size=2, shuffle=True, rank=1, world_size=2, dumper=eb.dumps.Dumper(tmp_path))
    seen = [plain(batch) for _ in range(2) for batch in loader]
    dumps = eb.dumps.open(tmp_path)
    assert dumps.table.select(["step", "rank"]).to_pydict() == {"step": [0, 1, 2, 3, 4, 5], "rank": [1] * 6}
    assert len(dumps.batches()) == 6
    assert [plain(batch) for batch in dumps.batches(rank=1)] == seen


def test_a_resumed_loader_dumps_under_the_same_steps(tmp_path):
    loader = prepare().loader(batch_size=4, dumper=eb.dumps.Dumper(tmp_path))
    loader.skip(1).set_epoch(2)
    list(loader)
    assert eb.dumps.open(tmp_path).table["step"].to_pylist() == [7, 8]


def test_the_environment_turns_dumping_on_and_off_it_touches_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    list(prepare().loader(batch_size=4))
    eb.dumps.default_dumper().dump(None, "not even a tensor", tag=object())
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setenv("EVENTBATCH_DUMP_DIR", "dumps")
    for _ in prepare().loader(batch_size=6):
        eb.dumps.default_dumper().dump("loss", ONE)
    found = eb.dumps.open("dumps").table.select(["name", "step", "dump_index"]).to_pydict()
    assert found == {"name": ["batch", "loss"] * 2, "step": [0, 0, 1, 1], "dump_index": [0, 1, 2, 3]}


@pytest.mark.parametrize(
    "text",
    ["../../up", "/root", "a___b=c", "_", "__", "x_", "%41", "", ".", "a\\b\n\0", "é☃", "7", "1.5", "None", "True"],
)
def test_no_name_or_tag_leaves_the_folder_or_is_misread(tmp_path, text):
    folder = tmp_path / "a" / "b"
    eb.dumps.Dumper(folder).dump(text, ONE, **{f"k{text}": text, "after": 1})
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [folder]
    (row,) = eb.dumps.open(folder).table.to_pylist()
    assert (row["name"], row[f"k{text}"], row["after"]) == (text, text, 1)
    assert eb.dumps.open(folder).load(text, **{f"k{text}": text}) == 1


def test_repeats_are_numbered_in_the_order_of_dumping_across_dumpers(tmp_path):
    for number in range(12):
        eb.dumps.Dumper(tmp_path).dump("x", ONE * number, layer=np.int64(number % 2))
    dumps = eb.dumps.open(tmp_path)
    assert dumps.table["duplicate_index"].to_pylist() == [number // 2 for number in range(12)]
    assert dumps.load("x", layer=0, duplicate_index=5) == 10


def test_a_later_run_overwrites_nothing(tmp_path):
    eb.dumps.Dumper(tmp_path / "earlier").dump("x", ONE)
    (tmp_path / "earlier").rename(tmp_path / "same")
    eb.dumps.Dumper(tmp_path / "same").dump("x", ONE * 2)
    assert [eb.dumps.open(tmp_path / "same").load("x", duplicate_index=n).item() for n in range(2)] == [1, 2]


def test_forked_workers_lose_no_dump(tmp_path):
    dumper = eb.dumps.Dumper(tmp_path)
    dumper.dump("item", -ONE)
    options = {"num_workers": 2, "multiprocessing_context": "fork", "batch_size": None}
    list(torch.utils.data.DataLoader(range(8), collate_fn=lambda n: dumper.dump("item", ONE * n), **options))
    dumps = eb.dumps.open(tmp_path)
    assert sorted(dumps.load("item", duplicate_index=n).item() for n in range(len(dumps))) == list(range(-1, 8))


def test_values_get_their_loaders_step_and_rank_even_after_a_validation_inside_it(tmp_path):
    data, dumper = prepare(), eb.dumps.Dumper(tmp_path)
    for _ in data.loader(batch_size=2, rank=1, world_size=2, dumper=dumper):
        list(data.loader(batch_size=12, dumper=dumper))
        dumper.dump("loss", ONE)
    rows = eb.dumps.open(tmp_path).table.to_pylist()
    assert [(row["step"], row["rank"]) for row in rows if row["name"] == "loss"] == [(0, 1), (1, 1), (2, 1)]


def test_metadata_that_has_no_arrow_type_is_kept_as_text(tmp_path):
    columns = {"big": pa.array([2**63], pa.uint64()), "small": [1]}
    batch = whole(prepare_lengths([1], "cpu", columns=columns, sample={"passthrough": list(columns)}))
    eb.dumps.Dumper(tmp_path).dump("x", batch)
    assert eb.dumps.open(tmp_path).load("x").metadata["passthrough"] == {"big": [str(2**63)], "small": [1]}


def test_replay_takes_no_dump_that_has_other_tags(tmp_path):
    eb.dumps.Dumper(tmp_path).dump("noise", ONE, layer=3)
    with refused("no dump matches"):
        eb.dumps.Dumper(replay_from=tmp_path).replay("noise", lambda: ONE)


@pytest.fixture
def sglang(tmp_path):
    for number, name in enumerate(
        [
            "forward_pass_id=1___rank=0___name=hidden___dump_index=2___layer_id=0___scale=1___mode=7",
            "forward_pass_id=1___rank=0___name=hidden___dump_index=10___layer_id=1___scale=0.5___mode=decode",
            "step=2___rank=0___dump_index=11___name=hidden___layer_id=None___is_last=True",
            "step=2___rank=1___dump_index=3___name=q_proj____expr=a=b",
        ]
    ):
        value = torch.tensor([number])
        torch.save({"value": value, "meta": {"dims": "t"}} if number % 2 else value, tmp_path / f"{name}.pt")
    return tmp_path


def test_an_sglang_folder_with_mixed_tags(sglang):
    dumps = eb.dumps.open(sglang)
    kinds = [dumps.table.schema.field(key).type for key in ("step", "layer_id", "scale", "mode", "is_last")]
    assert kinds == [pa.int64(), pa.int64(), pa.float64(), pa.string(), pa.bool_()]
    queries = [{"mode": 7}, {"layer_id": "1"}, {"layer_id": None}, {"scale": "1"}, {"is_last": "true"}]
    assert [dumps.load("hidden", **query).item() for query in queries] == [0, 1, 2, 0, 2]
    assert dumps.load("q_proj_", forward_pass_id=2, expr="a=b").item() == 3


@pytest.mark.parametrize("written", ["step", "curr_step", "forward_pass_id"])
def test_each_of_sglang_s_names_for_the_step_is_read(tmp_path, written):
    for step in (1, 2):
        content = {"value": torch.tensor(step * 10), "meta": {}}
        torch.save(content, tmp_path / f"{written}={step}___rank=0___dump_index={step}___name=hidden.pt")
    dumps = eb.dumps.open(tmp_path)
    assert dumps.table["step"].to_pylist() == [1, 2]
    assert [dumps.load("hidden", **{asked: 2}).item() for asked in ("step", written)] == [20, 20]


@pytest.mark.parametrize(
    ("name", "tags", "message"),
    [
        ("hidden", {"step": 1}, r"2 dumps match 'hidden' \(step=1\). Give layer_id or mode or scale too"),
        ("hidden", {"step": 3}, r"no dump matches .*nearest are:\n  'hidden' \(step=2"),
        ("hidden", {"layer_id": 0.5}, "no dump matches"),
        ("hidden", {"is_last": "False"}, "no dump matches"),
        ("qproj", {}, r"nearest are:\n  'q_proj_'"),
        (
            "hidden",
            {"layer": 1},
            r"no dump has the tag 'layer'.*Did you mean 'layer_id'\? The nearest are:\n  'hidden'",
        ),
    ],
)
def test_a_failed_search_lists_the_nearest_dumps(sglang, name, tags, message):
    with refused(message):
        eb.dumps.open(sglang).load(name, **tags)


@pytest.mark.parametrize("name", ["model", "name=x___rank=0___step=1", "name=x___rank=a___step=1___dump_index=0"])
def test_a_malformed_name_is_skipped_with_a_warning(sglang, name):
    (sglang / f"{name}.pt").touch()
    with pytest.warns(UserWarning, match=f"skipped '{name}.pt'"):
        assert len(eb.dumps.open(sglang)) == 4


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_file_that_would_run_code_is_refused(tmp_path, save):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save({"value": MakesAFolder(), "meta": {}}, tmp_path / "step=0___rank=0___dump_index=0___name=x.pt")
    with refused(r"name=x\.pt: .*could run code"):
        eb.dumps.open(tmp_path).load("x")
    assert not (tmp_path / "ran").exists()


def test_indexing_reads_no_file(tmp_path):
    # A link to nothing cannot be opened.
    for number in range(50_000):
        (tmp_path / f"step={number // 5}___rank=0___dump_index={number}___name=t{number % 5}.pt").symlink_to("nothing")
    dumps = eb.dumps.open(tmp_path)
    assert dumps.table["dump_index"].to_pylist() == list(range(50_000))
    with refused("dump_index=49999.*cannot be read"):
        dumps.load("t4", step=9999)


def test_damage_to_any_byte_is_found(tmp_path):
    eb.dumps.Dumper(tmp_path).dump("x", torch.arange(4))
    (path,) = tmp_path.iterdir()
    content, dumps = path.read_bytes(), eb.dumps.open(tmp_path)
    flipped = [content[:n] + bytes([content[n] ^ 1]) + content[n + 1 :] for n in range(len(content))]
    for damaged in [*flipped, content[:-1], b""]:
        path.write_bytes(damaged)
        with refused(r"name=x\.safetensors: "):
            dumps.load("x")


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "_VERSION", 2)
        eb.dumps.Dumper(tmp_path).dump("x", ONE)
    with refused("has format 2, newer than 1"):
        eb.dumps.open(tmp_path).load("x")


def test_dumps_of_format_1_keep_opening():
    dumps = eb.dumps.open(STORED / "dumps_1")
    assert dumps.load("a/b", layer=3, note="7").tolist() == [1.5, -2.0]
    (batch,) = dumps.batches()
    assert plain(batch.inputs["history"]) == {
        "ids": [4, 5, 6],
        "lengths": [2, 1],
        "offsets": [0, 2, 3],
        "cu_seqlens": [0, 2, 3],
        "max_seqlen": 2,
    }
    assert batch.metadata["entity_id"] == [0, 1]


@pytest.mark.parametrize(
    ("value", "tags", "message"),
    [
        ([1], {}, "only a tensor or a Batch"),
        (ONE.to_sparse(), {}, "cannot be saved"),
        (ONE, {"shape": (1,)}, "the tag 'shape' is a tuple"),
        (ONE, {"dump_index": 1}, "cannot be a tag"),
        (ONE, {"step": "last"}, "whole numbers"),
        (ONE, {"note": "x" * 300}, "Shorten them"),
    ],
)
def test_what_cannot_be_dumped_is_refused_and_leaves_no_file(tmp_path, value, tags, message):
    with refused(f"dump 'x': .*{message}"):
        eb.dumps.Dumper(tmp_path).dump("x", value, **tags)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_no_file(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with refused("No space left"):
        eb.dumps.Dumper(tmp_path).dump("x", ONE)
    assert list(tmp_path.iterdir()) == []


def test_a_training_step_replays_to_the_same_loss(device, tmp_path, monkeypatch):
    data, model = prepare(device), SmallTransformer(60, 64, 16, 1)

    def loss(batch, dumper):
        noise = [dumper.replay("noise", lambda: torch.randn(16)) for _ in range(2)]
        with model.tokens.register_forward_hook(lambda _module, _ids, states: states * noise[0] + noise[1]):
            return model(batch.to("cpu")).item()

    dumper = eb.dumps.Dumper(tmp_path)
    losses = [loss(batch, dumper) for batch in data.loader(batch_size=3, shuffle=True, dumper=dumper)]
    batch = eb.dumps.open(tmp_path).load("batch", step=2)
    assert loss(batch, eb.dumps.Dumper()) != losses[2]

    monkeypatch.setenv("EVENTBATCH_DUMP_LOADER_DIR", str(tmp_path))
    replaying = eb.dumps.Dumper()
    replaying.step = batch.metadata["step"]
    assert loss(batch, replaying) == losses[2]
    with refused(r"replay 'noise': .*no dump matches 'noise' \(step=2, rank=0, duplicate_index=2\)"):
        loss(batch, replaying)

"""`eb.predict` gives each sample one row, with who it is and what the function returned for it."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import eventbatch as eb
from eventbatch.predictions import outputs
from tests.load.test_training import offline, on_two_ranks  # noqa: F401
from tests.predictions import jobs
from tests.support.sharding import events, samples, shard_count, spec_of
from tests.support.small_datasets import refused

TABLES = {
    "buys": {
        "user": ["ann", "bob", "bob", "cy", "cy", "cy"],
        "time": ["2024-01-01"] * 6,
        "item": ["tea", "jam", "tea", "jam", "tea", "oat"],
        "price": [1, 2, 3, 4, 5, 6],
    },
    "items": {"item": ["oat", "jam", "tea"], "size": [1.0, 2.0, 3.0]},
}
SAMPLES = {
    "user": ["ann", "cy", "bob", "dee"],
    "cutoff": ["2024-02-01", "2024-02-02", "2024-02-03", "2024-02-04"],
    "name": ["a", "b", "c", "d"],
    "part": ["train", "train", "test", "train"],
    "note": [1.5, None, 3.5, 4.5],
    "grade": ["low", "high", "low", "high"],
    "shown": [["jam", "tea"], ["oat"], ["tea", "oat"], []],
}
HISTORY = {"kind": "tokens", "events": {"buys": {"item": "vocabulary", "price": "vocabulary"}}}


def shop(device="cpu", **inputs):
    spec = {
        "tables": {"buys": {"entity": "user", "time": "time"}, "items": {"key": "item"}},
        "samples": {"entity": "user", "time": "cutoff", "id": "name", "split": "part", "passthrough": ["note"]},
        "fit_split": "train",
        "inputs": {"history": HISTORY} | inputs,
        "targets": {"grade": {"kind": "label", "column": "grade", "encoding": "vocabulary"}},
    }
    return eb.prepare(spec, tables=TABLES, samples=SAMPLES, device=device)


def lengths(batch):
    return batch.inputs["history"]["lengths"]


def constant(*values):
    return lambda batch: torch.tensor(values).expand(len(lengths(batch)), -1)


def test_the_table_is_in_the_samples_order_however_the_loader_batches_them(device):
    def model(batch):
        return {"tokens": lengths(batch), "pair": torch.stack([lengths(batch), -lengths(batch)], 1).bfloat16()}

    table = eb.predict(model, shop(device).loader("*", batch_size=3, bucket=True))
    assert table.to_pydict() == {
        "sample_index": [0, 1, 2, 3],
        "sample_id": ["a", "b", "c", "d"],
        "entity_id": ["ann", "cy", "bob", "dee"],
        "cutoff": [datetime(2024, 2, day, tzinfo=UTC) for day in (1, 2, 3, 4)],
        "split": ["train", "train", "test", "train"],
        "note": [1.5, None, 3.5, 4.5],
        "tokens": [2, 6, 4, 0],
        "pair": [[2, -2], [6, -6], [4, -4], [0, 0]],
    }
    assert table["pair"].type == pa.list_(pa.float32(), 2)


def test_a_file_is_written_a_row_group_at_a_time_and_appears_only_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "_ROW_GROUP_BYTES", 1000)
    path = tmp_path / "new" / "scores.parquet"
    loader = jobs.prepared().loader("*", batch_size=2)
    written_before = []

    def model(batch):
        assert not path.exists()
        written_before.append(sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()))
        return jobs.sum_ids(batch)

    assert eb.predict(model, loader, path) is None
    assert written_before[-1] > path.stat().st_size / 3
    assert pq.read_table(path).to_pydict() == eb.predict(jobs.sum_ids, loader).to_pydict()
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_leaves_the_earlier_file_as_it_was(tmp_path):
    path = tmp_path / "scores.parquet"
    path.write_text("earlier")
    with pytest.raises(ZeroDivisionError):
        eb.predict(lambda batch: 1 / 0, shop().loader("train", batch_size=2), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_the_function_gets_what_the_finalizer_makes_and_the_loader_stays_where_it_was():
    loader = shop().loader("train", batch_size=1, finalizer=lengths)
    next(iter(loader))
    state = loader.state_dict()
    buffer = torch.zeros(1, dtype=torch.int64)
    assert eb.predict(buffer.copy_, loader)["prediction"].to_pylist() == [2, 6, 0]
    assert loader.state_dict() == state


def test_each_tile_has_a_row():
    table = eb.predict(lengths, shop(history=HISTORY | {"max_events": 2, "stride": 2}).loader("train", batch_size=3))
    assert [table[name].to_pylist() for name in ("sample_id", "tile")] == [["a", "b", "b", "d"], [0, 0, 1, 0]]


def test_a_loader_of_all_splits_warns_if_its_inputs_are_masked(caplog):
    data = eb.prepare(spec_of(), tables={"events": events()}, samples=samples())
    assert len(eb.predict(lengths, data.loader("*", batch_size=8))) == 30
    assert "loader('*'): its 30 samples come as in training" in caplog.text


def test_a_loader_of_all_splits_says_why_it_has_no_batch():
    with refused("short of 9 samples, and an epoch has 4"):
        list(shop().loader("*", batch_size=9, drop_last=True))


def test_no_samples_give_no_rows(tmp_path):
    data = shop().filter_by.first(2)
    eb.predict(lengths, data.loader("test", batch_size=2), tmp_path / "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 6)


@pytest.mark.parametrize(
    ("meaning", "ids", "keys"),
    [
        ("catalogue", [2, 0, -1], [["tea", "oat", None]] * 3),
        ("slate", [1, 0], [["tea", "jam"], [None, "oat"], [None, None]]),
        # Fitting sees tea twice, and jam and oat once. The id 7 is a price's, and 1 is the unknown id.
        (("history", "buys.item"), [4, 6, 7, 1], [["tea", "oat", None, None]] * 3),
        (("catalogue", "item"), [4, 0], [["jam", None]] * 3),
        ("grade", [1, 0, -100], [["low", "high", None]] * 3),
    ],
)
def test_ids_are_decoded_to_keys(device, meaning, ids, keys):
    catalogue = {"kind": "catalogue", "items": {"items": {"item": "vocabulary"}}}
    data = shop(device, catalogue=catalogue, slate={"kind": "candidates", "given": "shown"})
    table = eb.predict(constant(*ids), data.loader("train", batch_size=2), decode={"prediction": meaning})
    assert table["prediction"].to_pylist() == keys


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "mix_shards": False}])
def test_shards_give_each_sample_its_own_columns(tmp_path, options):
    labels = samples(note=list(range(100, 130)))
    spec = spec_of(targets={})
    spec["samples"] = spec["samples"] | {"passthrough": ["note"]}
    data = eb.prepare(spec, tables={"events": events()}, samples=labels, cache=tmp_path, memory_limit="40KB")
    assert shard_count(data) > 1
    table = eb.predict(lengths, data.loader(batch_size=4, **options))
    assert table["prediction"].to_pylist() == data.lengths().tolist()
    assert (table["note"], table["entity_id"]) == (labels["note"], labels["key"])


@pytest.mark.parametrize("options", [{}, {"shuffle": True}])
def test_shards_decode_their_candidates_and_the_catalogue(tmp_path, options):
    labels = samples(shown=[[f"a{number}", f"b{number}"] for number in range(30)])
    spec = spec_of(targets={})
    spec["tables"]["items"] = {"key": "item"}
    spec["inputs"]["slate"] = {"kind": "candidates", "given": "shown"}
    spec["inputs"]["all"] = {"kind": "catalogue", "items": {"items": {"size": "raw"}}}
    tables = {"events": events(), "items": TABLES["items"]}
    data = eb.prepare(spec, tables=tables, samples=labels, cache=tmp_path, memory_limit="40KB")
    assert shard_count(data) > 1
    loader = data.loader(batch_size=4, length_input="history", **options)
    by_place = eb.predict(constant(1, 0), loader, decode={"prediction": "slate"})["prediction"]
    assert by_place.to_pylist() == [keys[::-1] for keys in labels["shown"].to_pylist()]
    by_row = eb.predict(constant(1, 0), loader, decode={"prediction": "all"})["prediction"]
    assert by_row.to_pylist() == [["jam", "oat"]] * 30


@pytest.mark.parametrize(
    ("function", "decode", "message"),
    [
        (lambda batch: lengths(batch).sum(), None, r"'prediction' has the shape \[\], and its first axis must be the"),
        (lambda batch: {"x": torch.zeros(5, 2)}, None, r"'x' has the shape \[5, 2\].*the batch's 2 samples"),
        (lambda batch: {"x": torch.zeros(len(lengths(batch)), len(lengths(batch)))}, None, "Only its first axis may"),
        (lambda batch: {str(len(lengths(batch))): lengths(batch)}, None, "Return the same names each time"),
        (lambda batch: {"split": lengths(batch)}, None, "'split' is named as a column of the samples"),
        (lambda batch: None, None, "'prediction' is no dense tensor of real numbers, but None"),
        (lengths, {"predictions": "grade"}, "returns no 'predictions'.*Did you mean 'prediction'"),
        (lengths, {"prediction": "grades"}, "decode.prediction: there is no input or target 'grades'"),
        (lengths, {"prediction": "grade"}, "decode.prediction: holds 6, and there are only 2 ids in 'grade'"),
        (lengths, {"prediction": "history"}, "the fields of 'history' differ in type. Name one"),
        (constant(0.5), {"prediction": "grade"}, "ids are integers, and this result is float32"),
    ],
)
def test_a_wrong_result_is_refused_by_name(function, decode, message):
    with refused(message):
        eb.predict(function, shop().loader("train", batch_size=2), decode=decode)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop_last": True}, "`drop_last` would leave samples out"),
        ({"weights": [1, 1, 1, 1]}, "repeat samples"),
        ({"balance": "grade"}, "repeat samples"),
        ({"rank": 0, "world_size": 2}, "rank 0 of 2, and torch.distributed is not running"),
    ],
)
def test_a_loader_that_would_miss_or_repeat_samples_is_refused(options, message):
    with refused(message):
        eb.predict(lengths, shop().loader("train", batch_size=2, **options))


def test_two_ranks_with_bucketing_and_shards_write_each_sample_exactly_once(tmp_path):
    on_two_ranks(jobs.predict_on_ranks, tmp_path)
    data = jobs.prepared()
    expected = eb.predict(jobs.sum_ids, data.loader("*", batch_size=7)).to_pydict()
    assert expected["sample_index"] == list(range(jobs.SAMPLE_COUNT))
    assert expected["prediction"] == [jobs.sum_ids(data[position]).item() for position in range(len(data))]

    assert sum(int(file.read_text()) for file in tmp_path.glob("fillers-*")) == 1
    assert pq.read_table(tmp_path / "written.parquet").sort_by("sample_index").to_pydict() == expected
    for rank in (0, 1):
        assert pq.read_table(tmp_path / f"returned-{rank}.parquet").to_pydict() == expected
    assert (tmp_path / "error-0").read_text().startswith("rank 1 failed with EventbatchError: the result 'prediction'")
    assert not (tmp_path / "failed.parquet").exists()

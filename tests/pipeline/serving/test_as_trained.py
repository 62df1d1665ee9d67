"""A row gives the ids of training, however a request spells its values or leaves them out."""

import csv
import io
import json
import uuid
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

import eventbatch as eb
from eventbatch.fitted import state_of
from tests.support import sharding
from tests.support.small_datasets import MISSING, TICKS, UNKNOWN, plain, prepare_column, refused, whole

HASH = {"kind": "hash", "size": 1000}


def from_csv(tmp_path, text, inputs, table=TICKS, samples=None):
    """Return the dataset of a CSV file of events, and the file's rows as `csv.DictReader` gives them."""
    (tmp_path / "events.csv").write_text(text)
    spec = {"tables": {"events": table | {"path": tmp_path / "events.csv"}}, "inputs": {"own": inputs}}
    data = eb.prepare(spec | ({"samples": samples} if samples else {}), device="cpu")
    return data, list(csv.DictReader(io.StringIO(text), delimiter=table.get("separator", ",")))


def events(**fields):
    return {"kind": "columns", "events": {"events": fields}}


def served(state, values):
    batch = state.encode(samples=[{"key": 1, "x": value} for value in values])
    return batch.inputs["own"]["values"]["x"].tolist()


@pytest.mark.parametrize("declared", [{}, {"types": {"x": "text"}}])
@pytest.mark.parametrize("encoding", ["vocabulary", HASH])
def test_an_empty_cell_is_missing_in_every_form(tmp_path, device, encoding, declared):
    data, _ = from_csv(tmp_path, "key,time,x\n1,1,tea\n1,2,\n", events(x=encoding), TICKS | declared)
    expected = plain(whole(data).inputs)
    assert expected["own"]["values"]["x"][0][1] == MISSING
    first = {"key": 1, "time": 1, "x": "tea"}
    for second in ({"x": ""}, {"x": None}, {"x": float("nan")}, {"x": pd.NA}, {}):
        rows = [first, {"key": 1, "time": 2} | second]
        for given in (rows, pd.DataFrame(rows)):
            assert plain(data.fitted.encode(tables={"events": given}, device=device).inputs) == expected


@pytest.mark.parametrize("in_shards", [False, True])
def test_inference_reads_a_frame_as_encode_does(tmp_path, device, in_shards):
    data, rows = from_csv(tmp_path, "key,time,x,y\n1,1,tea,2.5\n1,2,,\n", events(x="vocabulary", y="zscore"))
    options = {"cache": tmp_path / "cache", "memory_limit": "1MB"} if in_shards else {}
    given = {"tables": {"events": pa.Table.from_pylist(rows)}, "fitted": data.fitted, "device": device}
    assert plain(whole(eb.prepare(data.spec, inference=True, **given, **options)).inputs) == plain(whole(data).inputs)


@pytest.mark.parametrize("cells", [["1, 1, tea ", "1, 2, tea", "1, 3, "], ['1,1," tea"', "1,2,tea"]])
def test_spaces_around_a_cell_count_only_if_some_did_in_training(tmp_path, cells):
    data, rows = from_csv(tmp_path, "\n".join(["key,time,x", *cells]), events(x="vocabulary"))
    assert plain(data.fitted.encode(tables={"events": rows}).inputs) == plain(whole(data).inputs)


def test_empty_text_stays_a_value_where_training_held_it():
    state = prepare_column(["", "a", None], "vocabulary", "cpu").fitted
    assert served(state, ["", "a", None]) == [4, 5, MISSING]


def test_where_typed_text_never_held_it_only_a_list_of_dicts_takes_it_for_missing():
    state = prepare_column(["a", None], "vocabulary", "cpu").fitted
    assert served(state, [""]) == [MISSING]
    assert state.encode(samples={"key": [1], "x": [""]}).inputs["own"]["values"]["x"].tolist() == [UNKNOWN]


@pytest.mark.parametrize(
    ("trained", "encoding", "spelled"),
    [
        ([2.5, None, 7.0, None], "zscore", ["2.5", "", 7, "NA"]),
        ([2.5, 0.1], HASH, ["2.50", "1e-1"]),
        (pa.array([0.1, 0.5], pa.float32()), HASH, ["0.1", 0.5]),
        ([7, None, 8], "vocabulary", ["7", "NULL", "8.0"]),
        ([7, None], HASH, ["7", "NA"]),
        ([True, False, None], HASH, [1, 0, None]),
        ([True, False, None], "vocabulary", ["True", "false", ""]),
        ([datetime(2024, 1, 31, 9), None], HASH, ["2024-01-31T09:00:00", ""]),
        ([[1.5, None], None], "raw", [["1.5", None], ""]),
    ],
)
def test_values_take_the_type_of_training(trained, encoding, spelled):
    data = prepare_column(trained, encoding, "cpu")
    assert served(data.fitted, spelled) == whole(data).inputs["own"]["values"]["x"].tolist()


def test_a_column_that_no_row_has_is_missing_and_a_near_name_is_warned_of_once(caplog):
    spec = {"samples": {"entity": "key"}, "inputs": {"own": {"kind": "columns", "sample": {"colour": "vocabulary"}}}}
    state = eb.prepare(spec, samples={"key": [1], "colour": ["red"]}, device="cpu").fitted
    for row, expected in [({}, MISSING), ({"Colour": "red"}, 4), ({"color": "red"}, MISSING), ({"color": 1}, MISSING)]:
        assert state.encode(samples=[{"key": 1} | row]).inputs["own"]["values"]["colour"].tolist() == [expected]
    assert caplog.text.count("no row has 'colour', so it is missing in all. Did you mean 'color'?") == 1


@pytest.mark.parametrize(("others", "count"), [("7", 0), ("tea", 1)])
def test_a_few_cells_are_read_as_their_whole_column_was(tmp_path, others, count):
    """`NA` is missing among integers, and a word among words."""
    counted = {"kind": "columns", "entity": {"events": {"n": {"kind": "raw", "aggregate": "count", "column": "x"}}}}
    data, rows = from_csv(tmp_path, f"key,time,x\n1,1,NA\n1,2,\n2,1,{others}\n", counted)
    assert data[0].inputs["own"]["values"]["n"].tolist() == [count]
    assert data.fitted.encode(tables={"events": rows[:2]}).inputs["own"]["values"]["n"].tolist() == [count]


def test_keys_that_were_text_are_not_taken_for_numbers(tmp_path):
    data, rows = from_csv(tmp_path, "key,time,x\n7.0,1,1\n7,1,2\nA,1,3\n", events(x="raw"))
    batch = data.fitted.encode(tables={"events": rows[:2]})
    assert (batch.metadata["entity_id"], batch.inputs["own"]["values"]["x"].tolist()) == (["7", "7.0"], [[2], [1]])


@pytest.mark.parametrize(("settling", "month"), [("13/04/2024", 4), ("04/13/2024", 3)])
def test_a_date_has_its_day_where_those_of_training_had_it(tmp_path, settling, month):
    inputs, table = events(month={"kind": "raw", "time": "month"}), {"entity": "key", "time": "time"}
    data, rows = from_csv(tmp_path, f"key,time\n1,03/04/2024\n2,{settling}\n", inputs, table)
    expected = plain(data[0].inputs)
    assert plain(data.fitted.encode(tables={"events": rows[:1]}).inputs) == expected
    iso = [{"key": 1, "time": f"2024-{month:02}-15"}]
    assert plain(data.fitted.encode(tables={"events": iso}).inputs) == expected


def test_a_decimal_comma_and_declared_nulls_apply_to_a_dict_reader(tmp_path):
    table = TICKS | {"separator": ";", "decimal_mark": ",", "null_spellings": ["?"]}
    data, rows = from_csv(tmp_path, "key;time;x\n1;1;1,250\n1;2;?\n", events(x="raw"), table)
    assert data.fitted.encode(tables={"events": rows}).inputs["own"]["values"]["x"].tolist() == [[1.25, 0]]


def test_uuids_match_as_bytes_objects_and_text():
    key = uuid.UUID(int=7)
    spec = {"tables": {"events": TICKS}, "samples": {"entity": "key"}, "inputs": {"own": events(key=HASH)}}
    keys = pa.array([key.bytes], pa.uuid())
    data = eb.prepare(spec, tables={"events": {"key": keys, "time": [1]}}, samples={"key": keys}, device="cpu")
    for in_events, in_samples in [(key, str(key)), (str(key), key.bytes)]:
        batch = data.fitted.encode(tables={"events": [{"key": in_events, "time": 1}]}, samples=[{"key": in_samples}])
        assert plain(batch.inputs) == plain(whole(data).inputs)


def test_nested_json_gives_the_parts_that_training_read():
    rows = [{"key": 1, "time": 1, "body": {"size": 2.5}}, {"key": 1, "time": 2, "body": None}]
    spec = {"tables": {"events": TICKS}, "inputs": {"own": events(**{"body.size": "raw"})}}
    state = eb.prepare(spec, tables={"events": pa.Table.from_pylist(rows)}, device="cpu").fitted
    assert state.encode(tables={"events": rows}).inputs["own"]["values"]["body.size"].tolist() == [[2.5, 0]]
    with refused("column 'body.size': '{.*}' has no 'size', since it is no dict"):
        state.encode(tables={"events": [rows[0] | {"body": json.dumps(rows[0]["body"])}]})


def test_times_keep_their_zones():
    spec = {"tables": {"events": {"entity": "key", "time": "time", "timezone": "Europe/Paris"}}}
    spec["inputs"] = {"own": events(hour={"kind": "raw", "time": "hour"})}
    data = eb.prepare(
        spec, tables={"events": {"key": [1], "time": [datetime(2024, 1, 1, 8, tzinfo=UTC)]}}, device="cpu"
    )
    for time in (datetime(2024, 1, 1, 9), "2024-01-01 09:00", "2024-01-01T08:00Z"):
        assert plain(data.fitted.encode(tables={"events": [{"key": 1, "time": time}]}).inputs) == plain(data[0].inputs)


def test_shards_record_what_memory_does(tmp_path):
    spec = sharding.spec_of()
    spec["inputs"]["own"] = {"kind": "columns", "events": {"events": {"note": HASH}}}
    given = {"tables": {"events": sharding.events(note=["a"] * 399 + [""])}, "samples": sharding.samples()}
    in_shards = eb.prepare(spec, device="cpu", cache=tmp_path, memory_limit="40KB", **given)
    record = state_of(in_shards.fitted).read
    assert sharding.shard_count(in_shards) > 1
    assert record == state_of(eb.prepare(spec, device="cpu", **given).fitted).read
    assert record["tables.events"]["note"].empty_text == "value"


def test_a_state_with_no_record_of_reading_goes_by_its_encoders(tmp_path):
    data, rows = from_csv(tmp_path, "key,time,x,y\n1,1,tea,2.5\n1,2,,\n", events(x="vocabulary", y="zscore"))
    state_of(data.fitted).read.clear()
    assert plain(data.fitted.encode(tables={"events": rows}).inputs) == plain(whole(data).inputs)

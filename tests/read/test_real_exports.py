"""What real programs write, read for what it means."""

import json
import re
import uuid

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from tests.support.exports import histories, prepared, values_of, warnings_in, written
from tests.support.reading import read
from tests.support.trace_cases import word_level

HEADER = "user,time,value\n"
YMD = {"time_unit": None, "time_format": "%y%m%d"}


@pytest.fixture(params=["memory", "shards"])
def where(request, tmp_path):
    return {"cache": tmp_path / "cache", "memory_limit": "1MB"} if request.param == "shards" else {}


def test_a_day_that_pandas_wrote_with_a_null_joins_the_other_days(tmp_path, device, where):
    folder = tmp_path / "days"
    folder.mkdir()
    pd.DataFrame({"user": [1, 2], "time": [1, 1], "value": [7, 8]}).to_csv(folder / "day1.csv", index=False)
    pd.DataFrame({"user": [1, None], "time": [2, 2], "value": [7, None]}).to_csv(folder / "day2.csv", index=False)
    assert "1.0,2,7.0" in (folder / "day2.csv").read_text()
    assert histories(folder, [1, 2], encoding="vocabulary", device=device, **where) == [[4, 4], [5]]


@pytest.mark.parametrize("users", [[100000, 12000000], [100000.0, 12000000.0], ["100000", "12000000"]])
def test_the_exponents_of_r_and_java_match_the_whole_number(tmp_path, users, device, where):
    folder = written(tmp_path / "r", events=HEADER + "1e+05,1,5\n1.2E7,1,6\n100000,2,7\n")
    assert histories(folder, users, device=device, **where) == [[5, 7], [6]]


@pytest.mark.parametrize("ids_in_parquet", [True, False])
def test_a_uuid_matches_its_text(tmp_path, ids_in_parquet, device, where):
    ids = [uuid.UUID(int=number * 2**100 + 171) for number in (1, 2)]
    path = tmp_path / ("events.parquet" if ids_in_parquet else "events.csv")
    duckdb.sql(f"COPY (FROM (VALUES ('{ids[1]}'::UUID, 1, 5)) t(\"user\", time, value)) TO '{path}'")
    users = list(map(str, ids)) if ids_in_parquet else pa.array([each.bytes for each in ids], pa.uuid())
    assert histories(path, users, device=device, **where) == [[], [5]]


@pytest.mark.parametrize("key", ["4.11111E+15", "1.23457e+17", "4.11111E+11"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path, key, where):
    folder = written(tmp_path / "excel", cards=HEADER + f"{key},1,5\n{key},2,6\n")
    with pytest.raises(eb.EventbatchError, match=rf"column 'user'.*{re.escape(key)}.*digits are lost.*`types`"):
        prepared(folder, [key], **where)
    assert histories(folder, [key], table={"types": {"user": "text"}}, **where) == [[5, 6]]


def test_ids_that_only_look_like_numbers_stay_apart(tmp_path):
    folder = written(tmp_path / "ids", events=HEADER + "12e6,1,1\n12000000,1,2\n007,1,3\n7,1,4\nNA,1,5\n")
    assert histories(folder, ["12e6", "12000000", "007", "7", "NA"]) == [[1], [2], [3], [4], [5]]


def test_na_among_numbers_is_a_key_that_another_table_may_have(tmp_path, where):
    folder = written(tmp_path / "r", events=HEADER + "1e+05,1,1\nNA,1,2\n")
    assert histories(folder, ["100000", "NA", "DE"], **where) == [[1], [2], []]
    assert histories(folder, [100000], **where) == [[1]]


@pytest.mark.parametrize("as_csv", [False, True])
def test_dates_that_lost_their_leading_zero_keep_their_decade(tmp_path, as_csv, device):
    rows = pd.DataFrame({"user": 1, "time": [10112, 50115, 90203, 991231]})
    rows.to_csv(tmp_path / "dates.csv", index=False)
    spec = {
        "tables": {"events": {"entity": "user", "time": "time", "time_format": "%y%m%d"}},
        "samples": {"table": "events"},
        "inputs": {"history": {"kind": "columns", "events": {"events": {"user": "raw"}}}},
    }
    data = eb.prepare(spec, tables={"events": tmp_path / "dates.csv" if as_csv else rows}, device=device)
    cutoffs = next(iter(data.loader(batch_size=4))).metadata["cutoff"]
    dates = [str(pd.Timestamp(cutoff, unit="us").date()) for cutoff in cutoffs]
    assert dates == ["2001-01-12", "2005-01-15", "2009-02-03", "1999-12-31"]


def test_a_date_with_too_few_digits_is_not_guessed():
    with pytest.raises(eb.EventbatchError, match=r"'2024111'.*too few digits"):
        prepared({"user": [1], "time": [2024111], "value": [1]}, [1], table=YMD | {"time_format": "%Y%m%d"})


@pytest.mark.parametrize("user", [1, "ann"])
def test_a_databases_null_is_no_key(tmp_path, user, device, where):
    folder = written(tmp_path / "copy", events=f"user\ttime\tvalue\n{user}\t1\t5\n\\N\t2\t6\n")
    data = prepared(folder, [user], device=device, **where)
    assert values_of(data) == [[5]]
    assert data.left_out["events"]["no_key"] == 1


def test_a_databases_null_in_a_category_brings_advice_that_works(tmp_path, caplog, where):
    folder = written(tmp_path / "copy", events=HEADER + "1,1,tea\n1,2,\\N\n")
    prepared(folder, [1], encoding="vocabulary", **where)
    assert "`null_spellings: ['\\N']`" in "".join(warnings_in(caplog))
    caplog.clear()
    assert histories(folder, [1], encoding="vocabulary", table={"null_spellings": ["\\N"]}, **where) == [[4, 2]]
    assert not warnings_in(caplog)


def test_two_spellings_of_a_number_among_text_bring_a_warning(tmp_path, caplog):
    folder = written(tmp_path / "codes", events=HEADER + "1,1,7\n1,2,7.0\n1,3,V7\n")
    prepared(folder, [1], encoding="vocabulary")
    assert "has both '7' and '7.0'" in "".join(warnings_in(caplog))
    caplog.clear()
    prepared(folder, [1], encoding="vocabulary", table={"types": {"value": "text"}})
    assert not warnings_in(caplog)


@pytest.mark.parametrize("types", [{}, {"value": "boolean"}])
def test_postgres_booleans_are_read(tmp_path, types, device):
    folder = written(tmp_path / "copy", events=HEADER + "1,1,t\n1,2,f\n")
    assert histories(folder, [1], table={"types": types}, device=device) == [[True, False]]


def test_sparks_escaped_quotes_are_read_with_the_option_that_the_error_names(tmp_path):
    folder = written(tmp_path / "spark", items='id,name\n1,"27\\" screen"\n2,"a, \\\\"\n3,C:\\temp\n')
    with pytest.raises(eb.EventbatchError, match=re.escape("Give `escape: '\\'`")):
        read(folder)
    assert read(folder, escape="\\")["name"] == ['27" screen', "a, \\", "C:\\temp"]


def test_short_rows_are_padded_with_the_option_that_the_error_names(tmp_path):
    folder = written(tmp_path / "short", events='id,name,note\n1,"a,b",x\n2,"c\nd"\n3\n4,e,y\n')
    with pytest.raises(eb.EventbatchError, match="`pad_rows: true`"):
        read(folder, names=["id"])
    expected = {"id": ["1", "2", "3", "4"], "name": ["a,b", "c\nd", None, "e"], "note": ["x", None, None, "y"]}
    assert read(folder, pad_rows=True) == expected


@pytest.mark.parametrize("pad_rows", [False, True])
def test_a_last_line_that_is_cut_off_is_never_padded_unasked(tmp_path, pad_rows):
    folder = written(tmp_path / "cut", events=HEADER + "1,1,5\n1,2,6\n1,3")
    with pytest.raises(eb.EventbatchError, match=r"line 4 .*`footer_rows: 1`.*`footer_rows: 0`"):
        read(folder, pad_rows=pad_rows)
    assert read(folder, pad_rows=pad_rows, footer_rows=1)["time"] == ["1", "2"]
    assert read(folder, pad_rows=True, footer_rows=0)["value"] == ["5", "6", None]


@pytest.mark.parametrize("form", ["parquet", "arrow table"])
def test_an_index_that_pandas_saved_as_a_range_is_a_column(tmp_path, form, device, where):
    frame = pd.DataFrame({"time": 1, "value": [5, 6, 7]}, index=pd.RangeIndex(1, 4, name="user"))
    rows = pa.Table.from_pandas(frame)
    assert "user" not in rows.column_names
    if form == "parquet":
        rows = tmp_path / "events.parquet"
        frame.to_parquet(rows)
    assert histories(rows, [3, 1], device=device, **where) == [[7], [5]]


def test_an_index_that_describes_other_rows_is_not_used():
    frame = pd.DataFrame({"time": 1, "value": [5, 6, 7]}, index=pd.RangeIndex(1, 4, name="user"))
    with pytest.raises(eb.EventbatchError, match="no column 'user'"):
        prepared(pa.Table.from_pandas(frame)[1:], [1])


@pytest.mark.parametrize("column", ["user", "time", "value"])
def test_an_extension_that_arrow_does_not_know_is_not_taken_for_its_numbers(tmp_path, column, device, where):
    metadata = {"ARROW:extension:name": "example.months"}
    fields = [
        pa.field(name, pa.int64(), metadata=metadata if name == column else None) for name in HEADER[:-1].split(",")
    ]
    pq.write_table(pa.table([[1], [1], [1]], schema=pa.schema(fields)), tmp_path / "events.parquet")
    with pytest.raises(eb.EventbatchError, match=f"column '{column}'.*example.months"):
        prepared(tmp_path / "events.parquet", [1], device=device, **where)


def test_a_pandas_period_is_refused_with_advice_that_works():
    frame = pd.DataFrame({"user": [1], "time": pd.PeriodIndex(["2024-03"], freq="M"), "value": [5]})
    with pytest.raises(eb.EventbatchError, match=r"pandas.period.*to_timestamp"):
        prepared(frame, [1], table={"time_unit": None})
    assert histories(frame.assign(time=frame["time"].dt.to_timestamp()), [1], table={"time_unit": None}) == [[5]]


def test_a_column_that_the_spec_does_not_name_may_hold_anything():
    columns = {"user": [1], "time": [1], "value": [5]}
    lazy = pl.LazyFrame(columns).with_columns(wide=pl.lit(2**100, pl.Int128))
    assert histories(lazy, [1]) == [[5]]
    assert histories(columns | {"odd": [object()]}, [1]) == [[5]]
    assert histories(lazy.with_columns(pl.col("user").cast(pl.Int128)), [1]) == [[5]]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_a_table(tmp_path, indent, where):
    records = [{"user": number % 2, "time": number, "value": number, "note": "}, {" * 50} for number in range(400)]
    (tmp_path / "events.json").write_text(json.dumps(records, indent=indent))
    assert histories(tmp_path / "events.json", [1], **where) == [list(range(1, 400, 2))]


@pytest.mark.parametrize("text", ['[{"a": 1}, {"a": 2}', '[{"a": 1}, 2]', '[{"a": 1}] [{"a": 2}]', '[{"a": 1},]'])
def test_a_broken_json_array_is_refused(tmp_path, text):
    (tmp_path / "events.json").write_text(text)
    with pytest.raises(eb.EventbatchError, match=r"events.json.*not one JSON array of objects"):
        read(tmp_path / "events.json")


def test_a_trace_may_be_a_json_array(tmp_path):
    requests = [{"timestamp": 500 * n, "input_length": 4 + n, "output_length": 2, "hash_ids": [n]} for n in range(3)]
    (tmp_path / "array.json").write_text(json.dumps(requests))
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, requests)))
    from_array, from_lines = (
        eb.traces.open(tmp_path / name, tokenizer=word_level(30)) for name in ("array.json", "lines.jsonl")
    )
    assert len(from_array) == 3
    assert list(from_array) == list(from_lines)


def test_a_missing_time_unit_is_shown_with_a_real_value(tmp_path, device):
    pq.write_table(pa.table({"user": [1, 1], "time": [1700000000, None], "value": [5, 6]}), tmp_path / "e.parquet")
    with pytest.raises(eb.EventbatchError, match="1700000000 would be 2023-11-14"):
        prepared(tmp_path / "e.parquet", [1], table={"time_unit": None}, device=device)


def test_text_that_hardly_repeats_gives_what_typed_columns_give(tmp_path, device):
    """Such text is not hashed as it is read, so its dictionary has some values twice."""
    numbers = [*range(40_000), 5, 5, 7]
    frame = pd.DataFrame({"user": numbers, "time": pd.to_datetime(numbers, unit="s"), "value": numbers})
    frame.to_csv(tmp_path / "events.csv", index=False)
    options = {"encoding": "vocabulary", "table": {"time_unit": None}, "device": device}
    assert histories(tmp_path / "events.csv", [5, 7, 0], **options) == [[4, 4, 4], [5, 5], [6]]

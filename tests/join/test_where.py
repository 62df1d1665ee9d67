"""Filters keep the rows that pyarrow's `filters` would."""

from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from tests.support.small_datasets import TICKS, histories, refused, whole

ROWS = pa.table(
    {
        "n": pa.array([-3, 0, 2, None, 127], pa.int8()),
        "big": pa.array([0, 2**53, 2**53 + 1, 2**64 - 1, None], pa.uint64()),
        "x": pa.array([0.1, -0.0, None, 2.5, float("inf")], pa.float32()),
        "word": ["b", "", "é", None, "B"],
        "flag": [True, False, None, True, False],
        "day": [date(2024, 1, n) for n in (1, 2, 3, 4)] + [None],
        "nothing": pa.nulls(5),
        "tags": [[1]] * 5,
    }
)


def kept(where, device, rows=ROWS):
    events = {"key": [1] * len(rows), "time": np.arange(len(rows))} | dict(
        zip(rows.column_names, rows.columns, strict=True)
    )
    return histories(events, {"key": [1], "time": [99]}, device, table={"time_unit": "ticks", "where": where})[0]


@pytest.mark.parametrize(
    "where",
    [
        [("n", "=", 2)],
        [("n", "!=", 2)],
        [("n", ">", -0.5), ("n", "<=", 2.5)],
        [("n", "in", [0, 127])],
        [("n", "not in", [0, 127])],
        [("word", "in", ["", None])],
        [("word", "not in", ["b", None])],
        [("word", ">=", "b")],
        [("x", "==", 0)],
        [("day", "<", date(2024, 1, 3))],
        [[("flag", "==", True), ("x", ">", 1)], [("word", "==", "B")]],
    ],
    ids=str,
)
def test_a_filter_agrees_with_pyarrow(where, device):
    numbered = ROWS.append_column("row", pa.array(range(5)))
    assert kept(where, device) == numbered.filter(pq.filters_to_expression(where))["row"].to_pylist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["big", ">", 2**53], [2, 3]),
        (["big", "in", [-1, 0.5, 2**64 - 1]], [3]),
        (["n", "<", 2**70], [0, 1, 2, 4]),
        (["x", "in", [0.1, 0, 1e300]], [0, 1]),
        (["day", ">", "2024-01-02T00:00:00.5"], [2, 3]),
        (["nothing", "not in", ["a"]], [0, 1, 2, 3, 4]),
    ],
    ids=str,
)
def test_values_compare_exactly(where, expected, device):
    assert kept(where, device) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["amount", ">", 9], [1]),
        (["code", "==", "007"], [0]),
        (["code", "==", 7], [0, 1]),
        (["ok", "==", True], [0, 2]),
        (["due", ">=", "2024-03-01T09:00"], [1, 2]),
        (["at", "<", datetime(2024, 2, 1, 0, 30)], [0, 1]),
    ],
    ids=str,
)
def test_a_csv_column_is_read_as_what_it_is_compared_with(where, expected, tmp_path):
    (tmp_path / "events.csv").write_text(
        "key,row,at,amount,code,ok,due\n1,0,02/01/2024 00:00,9,007,TRUE,NA\n"
        "1,1,01/02/2024 00:00,10.5,7,false,2024-03-01 10:00\n1,2,01/02/2024 01:00,NA,8,true,2024-03-02 00:00\n"
    )
    times = {"time": "at", "time_format": "%d/%m/%Y %H:%M", "timezone": "Asia/Tokyo"}
    tables = {"events": {"path": tmp_path / "events.csv", "entity": "key", "where": where, **times}}
    data = eb.prepare({"tables": tables, "inputs": {"x": {"kind": "columns", "events": {"events": {"row": "raw"}}}}})
    assert whole(data).inputs["x"]["values"]["row"].tolist() == [expected]
    assert data.left_out["events"]["filtered"] == 3 - len(expected)


def test_a_dropped_row_makes_no_sample_and_no_word(device):
    tables = {"events": TICKS | {"where": [["word", "!=", "spam"]]}}
    spec = {"tables": tables, "inputs": {"x": {"kind": "tokens", "events": {"events": {"word": "vocabulary"}}}}}
    events = {"key": [1, 2, 2], "time": [1, 2, 3], "word": ["spam", "ham", "spam"]}
    data = eb.prepare(spec, tables={"events": events}, device=device)
    assert (len(data), data.vocab_size("x")) == (1, 5)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (5, "events.where: expected a condition such as"),
        ([], "events.where: expected a condition such as"),
        ([[["n", ">", 0]], []], "leave none empty"),
        ([["n", "=>", 0]], "unknown operator '=>'"),
        ([["n", "==", None]], "Use `in` or `not in` with \\[null\\]"),
        ([["n", "in", 3]], "`in` takes a list"),
        ([["n", "in", [1, "a"]]], "several types"),
        ([["n", "==", "2"]], "events.where: column 'n': holds int8, which does not compare with '2'"),
        ([["word", "==", False]], "column 'word': holds text, which does not compare with False"),
        ([["day", ">", "soon"]], "column 'day': .*'soon'"),
        ([["tags", "==", 1]], "column 'tags': a filter needs one fixed value"),
    ],
)
def test_a_wrong_filter_is_named(where, message):
    with refused(message):
        kept(where, "cpu")

"""`Fitted.to_rows`: ids back to events."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.sharding import compared, events, samples, spec_of
from tests.support.small_datasets import FIRST, MASK, MISSING, PAD, TICKS, UNKNOWN, refused, whole

LABS = {
    "key": [1] * 8,
    "time": [0, 0, 10, 10, 30, 30, 130, 130],
    "code": ["na", "k"] * 4,
    "value": [130.0, 3.0, 131.0, 3.5, 140.0, 4.0, 150.0, 9.0],
}
VISITS = {"key": [1, 1], "time": [0, 131], "ward": ["er", "icu"]}
BY_CODE = {"kind": "buckets", "bins": 2, "by": "code", "min_group_rows": 1, "medians": True}
FIELDS = {"visits": {"ward": "vocabulary"}, "labs": {"code": "vocabulary", "value": BY_CODE}}


def hospital(device="cpu", *, labs=LABS, **options):
    stream = {"kind": "tokens", "events": FIELDS, "gap_token": {"min_gap": 5, "boundaries": [50]}, **options}
    spec = {"tables": {"labs": TICKS, "visits": TICKS}, "inputs": {"stream": stream}}
    return eb.prepare(spec, tables={"labs": labs, "visits": VISITS}, device=device)


def ids_of(data):
    return whole(data).inputs["stream"]["ids"]


@pytest.mark.parametrize(
    "options",
    [{}, {"kind": "composite"}, {"markers": {"before": "bos", "between": "sep", "after": "eos"}}, {"missing": "omit"}],
)
def test_a_history_comes_back_with_each_groups_medians_and_the_median_gaps(options, device):
    data = hospital(device, **options)
    rows = data.fitted.to_rows("stream", ids_of(data), start=1000).drop_columns("position")
    assert rows.to_pydict() == {
        "sequence": [0] * 10,
        "table": ["visits", *["labs"] * 8, "visits"],
        "time": [1000, 1000, 1000, 1010, 1010, 1020, 1020, 1120, 1120, 1120],
        "ward": ["er", *[None] * 8, "icu"],
        "code": [None, *LABS["code"], None],
        "value": [None, 130, 3, 130, 3, 140, 4, 140, 4, None],
        "problem": [None] * 10,
    }


def test_what_does_not_parse_is_flagged_and_reading_goes_on():
    data = hospital(markers={"after": "eos"})
    gap, ward, code, value = (data.id_range("stream", name)[0] for name in ("gap", "ward", "code", "value"))
    eos = data.role_id("stream", "eos")
    lone_gap, incomplete, stray = (
        "a gap token with no event after it",
        "an incomplete row",
        "a token that starts no row",
    )
    cases = [
        ([PAD, gap, code, value, PAD], [None]),
        ([ward, eos, value], [None]),
        ([UNKNOWN, ward], [None, None]),
        ([code, UNKNOWN], [None]),
        ([code, ward], [incomplete, None]),
        ([code, gap, value], [incomplete, lone_gap, stray]),
        ([gap, gap, ward, gap], [lone_gap, None, lone_gap]),
        ([ward, MASK, PAD, ward], [None, stray, stray, None]),
        ([UNKNOWN, UNKNOWN], ["tokens that can be read in several ways"]),
        ([], []),
    ]
    rows = data.fitted.to_rows("stream", [ids for ids, _ in cases]).to_pylist()
    assert [[row["problem"] for row in rows if row["sequence"] == n] for n in range(len(cases))] == [
        p for _, p in cases
    ]
    assert all(row["table"] is row["code"] is None for row in rows if row["problem"])
    assert (rows[0]["position"], rows[0]["time"]) == (2, 10)


def test_a_bucket_means_nothing_in_a_group_that_lacks_it_or_is_unknown():
    data = hospital(labs=LABS | {"value": [130.0, 3.0, 131.0, 3.0, 140.0, 3.0, 150.0, 3.0]})
    (potassium, sodium), (_, high) = data.id_range("stream", "code"), data.id_range("stream", "value")
    rows = data.fitted.to_rows("stream", [[sodium, high], [potassium, high], [sodium, MISSING], [UNKNOWN, high]])
    assert rows["value"].to_pylist() == [140, None, None, None]
    assert rows["problem"].to_pylist() == [None, "a bucket that the row's group does not have", None, None]


def one_table(fields, columns, *, table=TICKS, fitted=None, **options):
    spec = {"tables": {"t": table}, "inputs": {"stream": {"kind": "tokens", "events": {"t": fields}, **options}}}
    count = len(next(iter(columns.values())))
    rows = {"key": [1] * count, "time": list(range(count))} | columns
    return eb.prepare(spec, tables={"t": rows}, fitted=fitted, device="cpu")


@pytest.mark.parametrize("kind", [pa.int64(), pa.float32(), pa.float64()])
@pytest.mark.parametrize("medians", [False, True])
@pytest.mark.parametrize("options", [{"bins": 7}, {"bins": 7, "separate_zero": True}, {"boundaries": [0.5, 2, 900]}])
def test_each_buckets_typical_value_gets_that_buckets_id(kind, medians, options):
    fields = {"x": {"kind": "buckets", "medians": medians, **options}}
    data = one_table(fields, {"x": pa.array(np.random.default_rng(0).integers(-9, 30, 99)).cast(kind)})
    ids = list(data.id_range("stream", "x"))
    values = data.fitted.to_rows("stream", ids)["x"]
    assert values.type == kind
    assert ids_of(one_table(fields, {"x": values}, fitted=data.fitted)).tolist() == [ids]


def test_times_are_dates_from_a_start_and_durations_without_one():
    first = datetime(2024, 1, 1, tzinfo=UTC)
    columns = {"time": [first + timedelta(minutes=n) for n in (0, 2, 62)], "code": list("abc")}
    dates = {"entity": "key", "time": "time"}
    data = one_table({"code": "vocabulary"}, columns, table=dates, gap_token={"min_gap": "5m"})
    hour, ids = timedelta(hours=1), ids_of(data)
    assert data.fitted.to_rows("stream", ids)["time"].to_pylist() == [hour * 0, hour * 0, hour]
    rows = data.fitted.to_rows("stream", ids.repeat(2, 1), start=[first, first + hour])
    assert rows["time"].to_pylist() == [first + hour * n for n in (0, 0, 1, 1, 1, 2)]
    assert data.fitted.to_rows("stream", ids, start=0)["time"][-1].value == 3600 * 10**6


def test_lists_come_back_as_lists_and_a_gap_field_gives_times():
    fields = {"wait": {"kind": "buckets", "time": "gap", "medians": True}, "table": "vocabulary"}
    columns = {"time": [5, 7, 17], "table": [["a", "b"], [], None]}
    data = one_table(fields, columns, markers={"after_each": "sep"})
    rows = data.fitted.to_rows("stream", ids_of(data))
    assert rows["t.table"].to_pylist() == columns["table"]
    assert rows["time"].to_pylist() == [0, 2, 12]


def test_medians_are_the_same_in_shards_and_survive_pinning(tmp_path):
    by_word = {"kind": "buckets", "bins": 3, "by": "word", "medians": True, "separate_zero": True}
    given = {"kind": "buckets", "column": "amount", "boundaries": [-1, 0, 50], "medians": True}
    spec = spec_of({"word": "vocabulary", "amount": by_word, "given": given}, history={"gap_token": {"bins": 3}})
    frames = {"tables": {"events": events()}, "samples": samples()}
    data = compared(spec, tmp_path, **frames)
    assert eb.prepare(data.fitted.pinned_spec(), **frames, device="cpu").fitted == data.fitted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "nothing", "ids": []}, "'nothing' is no input with one stream of `events`"),
        ({"ids": [999]}, "there is no id 999"),
        ({"ids": [[0.5]]}, "expected integers"),
        ({"ids": np.zeros((1, 1, 1), int)}, "expected integers"),
        ({"ids": 4}, "expected one sequence of ids or several"),
        ({"ids": [FIRST], "start": [1, 2]}, "has 2 times for 1 sequences"),
        ({"ids": [FIRST], "start": "soon"}, "start: expected datetimes"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with refused(message):
        hospital().fitted.to_rows(**{"name": "stream"} | arguments)

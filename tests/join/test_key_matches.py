"""Keys that fail to match are counted, and bring a warning where new customers do not explain it."""

import pytest

import eventbatch as eb
from eventbatch._dataset_state import store_of
from tests.support.exports import prepared, warnings_in, written

USERS = [f"user{number}" for number in range(3000)]


def day(users):
    return "user,time,value\n" + "".join(f"{user},1,1\n" for user in users)


@pytest.fixture(params=["memory", "shards"])
def where(request, tmp_path):
    return {"cache": tmp_path / "cache", "memory_limit": "300KB"} if request.param == "shards" else {}


def test_matches_are_counted_by_table_and_file(tmp_path, device, where, caplog):
    folder = written(tmp_path / "days", day1=day([*USERS, ""]), day2=day([*USERS[:2000], "eve", "eve"]))
    data = prepared(folder, [*USERS[10:], "new", "new"], device=device, **where)
    files = {"day1.csv": {"rows": 3000, "unmatched_rows": 10}, "day2.csv": {"rows": 2002, "unmatched_rows": 12}}
    expected = {"events": {"rows": 5002, "unmatched_rows": 22, "samples_without_rows": 2, "files": files}}
    assert data.key_matches == expected
    assert (len(store_of(data).members) > 1) == bool(where)
    assert [message for message in warnings_in(caplog) if "with no key" not in message] == []
    data.save(tmp_path / "saved")
    assert eb.Dataset.load(tmp_path / "saved", device="cpu").key_matches == expected


@pytest.mark.parametrize("samples", [USERS, USERS[::10]])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_file_that_stands_out_is_named_with_a_key_of_each_side(tmp_path, samples, is_fitted, device, where, caplog):
    fitted = prepared({"user": ["a"], "time": [1], "value": [1]}, ["a"]).fitted if is_fitted else None
    folder = written(tmp_path / "days", day1=day(USERS), day2=day(f"crm:{user}" for user in USERS), day3=day(USERS))
    prepared(folder, samples, fitted=fitted, device=device, **where)
    (message,) = warnings_in(caplog)
    assert "0 of the 3000 rows of day2.csv" in message
    assert "keys like 'crm:user" in message
    assert "the samples 'user" in message


@pytest.mark.parametrize(
    ("sample_keys", "row_keys"),
    [
        (USERS, [user.upper() for user in USERS]),
        (USERS, [f"{user} " for user in USERS]),
        (list(range(1, 3000)), [f"{number:08}" for number in range(1, 3000)]),
        ([100000], ["100,000"]),
        (["0A1B-2C"], ["{0a1b2c}"]),
    ],
)
def test_another_spelling_brings_a_warning_with_a_fitted_state_too(sample_keys, row_keys, device, where, caplog):
    fitted = prepared({"user": ["a"], "time": [1], "value": [1]}, ["a"]).fitted
    rows = {"user": row_keys, "time": [1] * len(row_keys), "value": [1] * len(row_keys)}
    prepared(rows, sample_keys, fitted=fitted, device=device, **where)
    (message,) = warnings_in(caplog)
    pairs = zip(row_keys, sample_keys, strict=True)
    assert any(f"such as {row!r} and {str(sample)!r}" in message for row, sample in pairs)


def test_tables_that_spell_one_entity_differently_bring_a_warning(caplog):
    table = {"entity": "user", "time": "time", "time_unit": "s"}
    events = {"a": {"time": "raw"}, "b": {"time": "raw"}}
    spec = {"tables": {"a": table, "b": table}, "inputs": {"history": {"kind": "columns", "events": events}}}
    eb.prepare(spec, tables={"a": {"user": ["Ann"], "time": [1]}, "b": {"user": ["ann"], "time": [1]}}, device="cpu")
    assert "such as 'ann' and 'Ann'" in warnings_in(caplog)[0]


@pytest.mark.parametrize("samples", [["new"], ["user7"], ["user7", "new", "newer"]])
def test_new_customers_and_a_few_samples_bring_no_warning(tmp_path, samples, where, caplog):
    fitted = prepared({"user": ["a"], "time": [1], "value": [1]}, ["a"]).fitted
    folder = written(tmp_path / "parts", part1=day(USERS[:1000] * 9), part2=day(USERS[1000:] * 9))
    prepared(folder, samples, fitted=fitted, **where)
    assert not warnings_in(caplog)


def test_a_table_of_shops_beside_samples_of_users_brings_a_warning(caplog):
    spec = {
        "tables": {"sales": {"entity": "shop", "time": "time", "time_unit": "s"}},
        "samples": {"entity": "user"},
        "inputs": {"history": {"kind": "columns", "events": {"sales": {"time": "raw"}}}},
    }
    tables = {"sales": {"shop": [1, 2], "time": [1, 2]}}
    eb.prepare(spec, tables=tables, samples={"user": [1]}, device="cpu")
    assert not warnings_in(caplog)
    eb.prepare(spec, tables=tables, samples={"user": [1], "shop": [2]}, device="cpu")
    assert "its 'shop' is matched with the samples' entity, 'user'" in warnings_in(caplog)[0]


def test_rows_that_where_excludes_need_no_key_and_no_time(device, caplog):
    rows = {"user": [1, 1, None, 1], "time": [1, None, 3, None], "value": [1, 0, 0, 1]}
    options = {"table": {"where": [["value", "==", 1]]}, "device": device}
    data = prepared({name: values[:3] for name, values in rows.items()}, [1], **options)
    assert data.left_out == {"events": {"no_key": 0, "no_time": 0, "filtered": 2}}
    assert not warnings_in(caplog)
    assert prepared(rows, [1], **options).left_out["events"]["no_time"] == 1
    assert "1 with no time" in warnings_in(caplog)[0]

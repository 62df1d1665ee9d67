"""Derived columns in requests: their sources are fetched, read as in training, and kept apart."""

from datetime import time

import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.requests import FORMS, csv_text, inputs_of, required_tables
from tests.support.small_datasets import TICKS

TABLES = {
    "buys": pa.table({"key": [1, 1, 1, 2], "time": [1, 2, 3, 1], "shop": [7, 8, 9, 7], "price": [7, 15, 13, 23]}),
    "shops": pa.table({"id": [7, 8, 9, 6], "fee": [1, 2, 0, 9], "owner": [0, 0, 1, 1]}),
}
SAMPLES = pa.table({"key": [1, 2], "time": [9, 9], "note": ["a", "b"]})
BUYS = TICKS | {"links": {"shop": "shops"}, "derive": {"net": "price // 2 - shop.fee"}}
CHANGES = {
    "a field": ({}, [[5, 6], [10]], 2),
    "a filter": ({"where": "shop.fee > 0"}, [[2, 5], [10]], 3),
    "a time": ({"time": "back", "derive": BUYS["derive"] | {"back": "5 - time"}}, [[5, 2], [10]], 3),
    "an entity": ({"entity": "who", "derive": BUYS["derive"] | {"who": "3 - key"}}, [[10], [5, 6]], 4),
    "a linked entity": ({"entity": "who", "derive": BUYS["derive"] | {"who": "shop.owner + 1"}}, [[10, 5], [6]], 4),
    "a link": (
        {"links": {"shop": {"table": "shops", "columns": "other"}}, "derive": BUYS["derive"] | {"other": "shop - 1"}},
        [[6, 4], [2]],
        2,
    ),
}


def prepared(change, tables=TABLES, **samples):
    spec = {
        "tables": {"buys": BUYS | change, "shops": {"key": "id"}},
        "samples": TICKS | samples,
        "inputs": {"own": {"kind": "columns", "events": {"buys": {"net": "raw"}}, "max_events": 2, "layout": "packed"}},
    }
    return eb.prepare(spec, tables=tables, samples=SAMPLES, device="cpu")


@pytest.mark.parametrize(("change", "values", "fetched"), CHANGES.values(), ids=CHANGES)
def test_required_rows_in_one_call_give_the_bits_of_training(change, values, fetched, device):
    data = prepared(change)
    needs = data.fitted.requirements()
    assert set(needs.tables["buys"].columns) <= set(TABLES["buys"].column_names)
    requests = [
        {"tables": required_tables(needs, TABLES, sample, "time"), "samples": [sample]}
        for sample in SAMPLES.to_pylist()
    ]
    assert len(requests[0]["tables"]["buys"]) == fetched

    batch = data.fitted.encode_many(requests * 2, device=device)
    assert batch.inputs["own"]["values"]["net"].tolist() == [value for own in values * 2 for value in own]
    assert batch.metadata["entity_id"] == [1, 2, 1, 2]
    assert data.fitted.check_requests(requests, tables=TABLES) is None


@pytest.mark.parametrize("source", ["csv", "arrow"])
def test_an_expression_means_the_same_in_every_form(source, tmp_path):
    for name, table in TABLES.items():
        (tmp_path / f"{name}.csv").write_text(csv_text(table))
    data = prepared({}, {name: tmp_path / f"{name}.csv" for name in TABLES} if source == "csv" else TABLES)
    for name, form in FORMS.items():
        batch = data.fitted.encode(tables={key: form(rows) for key, rows in TABLES.items()}, samples=form(SAMPLES[:1]))
        assert inputs_of(batch) == inputs_of(data[0]), name


def test_derived_metadata_comes_if_its_sources_do():
    state = prepared({}, derive={"loud": "upper(note)"}, id="loud").fitted
    assert state.encode(tables=TABLES, samples=SAMPLES).metadata["sample_id"] == ["A", "B"]
    assert state.encode(tables=TABLES, samples=SAMPLES.drop_columns("note")).metadata["sample_id"] == [0, 1]


def test_a_time_of_day_comes_as_an_object_or_as_text():
    spec = {
        "samples": {"entity": "key", "derive": {"late": "clock > TIME '12:00:00'"}},
        "inputs": {"own": {"kind": "columns", "sample": {"late": "raw"}}},
    }
    state = eb.prepare(spec, samples={"key": [1], "clock": [time(9)]}, device="cpu").fitted
    for clock in (time(13, 30), "13:30:00"):
        assert state.encode(samples=[{"key": 1, "clock": clock}]).inputs["own"]["values"]["late"].tolist() == [True]

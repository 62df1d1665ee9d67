"""A struct's field and a map's value are read as columns."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from tests.support.small_datasets import refused, whole

RECORDS = [
    {"key": 0, "load": {"user": {"id": 7}}, "tags": {"a.b": 1.5}},
    {"key": 1, "load": None, "tags": {}},
    {"key": 2, "load": {"user": {"id": 9}, "size": 3}, "tags": {"c": 2.5}},
]


def read(samples, *names, device="cpu"):
    spec = {"samples": {"entity": "key"}, "inputs": {"own": {"kind": "columns", "sample": dict.fromkeys(names, "raw")}}}
    own = whole(eb.prepare(spec, samples=samples, device=device)).inputs["own"]
    columns = [zip(own["values"][name].tolist(), own["present"][name].tolist(), strict=True) for name in names]
    return [[value if is_present else None for value, is_present in column] for column in columns]


def written(form, folder):
    table = pa.Table.from_pylist(RECORDS)
    maps = pa.array([list(record["tags"].items()) for record in RECORDS], pa.map_(pa.string(), pa.float64()))
    path = folder / f"rows.{form}"
    if form == "parquet":
        pq.write_table(table.set_column(2, "tags", maps), path)
    elif form == "jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    elif form == "json":
        path.write_text(json.dumps(RECORDS))
    return {"arrow": table, "dict": table.to_pydict(), "pandas": table.to_pandas()}.get(form, path)


@pytest.mark.parametrize("form", ["parquet", "jsonl", "json", "arrow", "dict", "pandas"])
def test_parts_of_nested_columns_are_columns(form, tmp_path, device):
    rows = written(form, tmp_path)
    found = read(rows, "load.user.id", "load.size", "tags['a.b']", "tags['no']", device=device)
    assert found == [[7, None, 9], [None, None, 3], [1.5, None, None], [None] * 3]
    with refused("has no column 'load.user.di'"):
        read(rows, "load.user.di")


def test_a_field_that_first_shows_far_down_is_found_whatever_its_siblings_hold(tmp_path):
    records = [{"key": n, "load": {"n": n, "any": [n, "text", {}][n % 3]}} for n in range(4000)]
    records[-1]["load"]["late"] = 5
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert read(path, "load.n") == [list(range(4000))]
    assert read(path, "load.late") == [[None] * 3999 + [5]]

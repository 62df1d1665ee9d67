"""Random expressions over random tables with nulls equal DuckDB on the same text."""

import random
from functools import cache

import duckdb
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from tests.support import sharding
from tests.support.derived import derived, spec_of, values_of, with_keys
from tests.support.random_expressions import by_duckdb, comparable, connect, random_expression, random_table
from tests.support.small_datasets import refused


@cache
def case(seed, count):
    """Return a table, and for each expression DuckDB's values, or None where it has an error in some row."""
    rng = random.Random(seed)
    rows, connection = random_table(rng, 40), connect()
    expected = {}
    for number in range(count):
        text = random_expression(rng, depth=1 + number % 3)
        try:
            expected[text] = by_duckdb(connection, rows, text)
        except (duckdb.OutOfRangeException, duckdb.ConversionException):
            expected[text] = None
    return rows, expected


@pytest.mark.parametrize("seed", range(4))
def test_every_value_equals_duckdbs(seed, device):
    rows, expected = case(seed, 120)
    assert sum(values is None for values in expected.values()) < 5
    for text, values in expected.items():
        if values is None:
            with refused("overflows|out of the range"):
                derived(text, rows, device)
        else:
            assert list(map(comparable, derived(text, rows, device))) == values, text


def as_numbers(text, values, rows, connection):
    """Return expressions whose values a tensor shows as they are. A text is compared with each of DuckDB's."""
    connection.register("given", rows)
    kind = str(connection.sql(f"SELECT {text} FROM given").types[0])
    if kind == "VARCHAR":
        distinct = [value.replace("'", "''") for value in dict.fromkeys(values) if value is not None]
        branches = " ".join(f"WHEN '{value}' THEN {number}" for number, value in enumerate(distinct))
        return f"CASE {text} {branches} END" if distinct else f"length({text})"
    return f"date_diff('microsecond', DATE '1970-01-01', {text})" if kind in ("DATE", "TIMESTAMP") else text


@pytest.mark.parametrize("seed", [10, 11])
def test_tensors_equal_duckdbs_values_in_shards_and_through_encode(seed, device, tmp_path):
    rows, drawn = case(seed, 30)
    connection = connect()
    texts = [as_numbers(text, values, rows, connection) for text, values in drawn.items() if values is not None]
    expected = [by_duckdb(connection, rows, text) for text in texts]
    pq.write_table(with_keys(rows), tmp_path / "rows.parquet")
    spec = spec_of(texts, path=tmp_path / "rows.parquet")

    data = eb.prepare(spec, device=device, cache=tmp_path / "cache", memory_limit="40KB")
    assert sharding.shard_count(data) > 1
    found = [[None] * len(rows) for _ in texts]
    for batch in data.loader(batch_size=len(rows), in_order=False):
        for number, column in enumerate(found):
            for row, value in zip(batch.metadata["sample_index"].tolist(), values_of(batch, f"d{number}"), strict=True):
                column[row] = value
    assert dict(zip(texts, found, strict=True)) == dict(zip(texts, expected, strict=True))

    # A request has Python's values, and a single row has no type at all where it is missing.
    records = with_keys(rows).to_pylist()
    for record in records:
        record["m"] = (record["m"] and dict(record["m"])) or None
    for part in (slice(0, 1), slice(1, 2), slice(2, None)):
        batch = data.fitted.encode(samples=records[part], device=device)
        for number, text in enumerate(texts):
            assert values_of(batch, f"d{number}") == expected[number][part], text

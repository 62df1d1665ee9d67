"""Requests in each form that a service might hold them in, and the rows that `requirements()` asks for."""

import csv
import io
import json
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv

from eventbatch.batch import leaves_of


def csv_text(table):
    pyarrow.csv.write_csv(table, sink := io.BytesIO())
    return sink.getvalue().decode()


def _as_json(table, *, omits):
    rows = json.loads(json.dumps(table.to_pylist(), default=datetime.isoformat))
    if not omits:
        return rows
    # A row's key and time are never left out.
    return [
        {name: value for name, value in row.items() if value is not None or name in ("key", "time")} for row in rows
    ]


FORMS = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "polars": pl.from_arrow,
    "columns": pa.Table.to_pydict,
    "records": pa.Table.to_pylist,
    "json": lambda table: _as_json(table, omits=False),
    "sparse json": lambda table: _as_json(table, omits=True),
    "dict reader": lambda table: list(csv.DictReader(io.StringIO(csv_text(table)))),
}


def inputs_of(batch):
    """Each input tensor's dtype and values, by its path."""
    leaves = {".".join(key[1:]): leaf for key, leaf in leaves_of(batch)[0].items() if key[0] == "inputs"}
    return {name: leaf if isinstance(leaf, int) else (leaf.dtype, leaf.tolist()) for name, leaf in leaves.items()}


def _keys(rows, columns):
    """A column of lists holds several keys."""
    keys = {tuple(row[name] for name in columns) for row in rows if not isinstance(row[columns[0]], list)}
    keys |= {(key,) for row in rows if isinstance(row[columns[0]], list) for key in row[columns[0]]}
    return {key for key in keys if None not in key}


def _count(duration):
    return duration // timedelta(microseconds=1) if isinstance(duration, timedelta) else duration or 0


def _recent(numbered, fetch, cutoff):
    numbered = [(number, row) for number, row in numbered if row[fetch.time] is not None and row[fetch.time] <= cutoff]
    earlier = sorted(row[fetch.time] for _, row in numbered if row[fetch.time] < cutoff)
    since = min([cutoff - _count(fetch.window), *(earlier[-fetch.rows :] if fetch.rows else ())])
    return [(number, row) for number, row in numbered if row[fetch.time] >= since]


def required_rows(needs, tables, sample, time):
    """Run the fetches on lists of rows, whose times are integers. Return the numbers of the rows found, by table."""
    found = {name: set() for name in needs.tables}
    cutoff = float("inf") if time is None else sample[time] + _count(needs.offset)
    for fetch in needs.fetches:
        rows = tables[fetch.table]
        if not fetch.key:
            found[fetch.table] = set(range(len(rows)))
            continue
        sources = [sample] if fetch.source is None else [tables[fetch.source][row] for row in found[fetch.source]]
        for key in _keys(sources, fetch.values or ("key",)):
            own = [(number, row) for number, row in enumerate(rows) if tuple(row[name] for name in fetch.key) == key]
            found[fetch.table] |= {number for number, _ in (_recent(own, fetch, cutoff) if fetch.time else own)}
    return {name: sorted(numbers) for name, numbers in found.items()}


def required_tables(needs, tables, sample, time):
    """Cut Arrow tables down to the rows and the columns that a sample's request must bring."""
    rows = {name: _with_integer_times(table).to_pylist() for name, table in tables.items()}
    found = required_rows(needs, rows, sample, time)
    return {
        name: tables[name].select(list(table.columns)).take(pa.array(found[name], pa.int64()))
        for name, table in needs.tables.items()
    }


def _with_integer_times(table):
    return table.cast(
        pa.schema((f.name, pa.int64() if pa.types.is_timestamp(f.type) else f.type) for f in table.schema)
    )

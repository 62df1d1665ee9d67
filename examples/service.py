"""Score the demo bank's customers over HTTP, with rows from SQLite that `requirements()` chooses.

    python -m examples.service
    curl 'http://127.0.0.1:8000/score?user_id=ID&cutoff=2025-01-01'

The model is not trained. A real one would come from `state.load_weights`.
"""

import sqlite3
import tempfile
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import flask
import pyarrow as pa
import torch
from eventbatch.demo.bank import Bank

import eventbatch as eb

Row = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_ROWS = 10_000


def write_database(tables: Mapping[str, pa.Table], state: eb.Fitted, path: Path) -> None:
    """Store the columns that requests need, with an index for each fetch. SQLite keeps timestamps as ISO 8601 text."""
    with closing(sqlite3.connect(path)) as database, database:
        for name, needs in state.requirements().tables.items():
            rows = [list(map(_stored, row.values())) for row in tables[name].select(list(needs.columns)).to_pylist()]
            database.execute(f'CREATE TABLE "{name}" ({_listed(needs.columns)})')
            database.executemany(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(needs.columns))})', rows)
            for number, fetch in enumerate(needs.fetches):
                if fetch.key:
                    indexed = [*fetch.key, fetch.time] if fetch.time else fetch.key
                    database.execute(f'CREATE INDEX "{name}_{number}" ON "{name}" ({_listed(indexed)})')


def _listed(columns: Any) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _stored(value: object) -> object:
    if not isinstance(value, datetime):
        return value
    return value.replace(tzinfo=None).isoformat(timespec="microseconds")


class Store:
    """Runs a state's fetches. Column names come from the spec, and a request's values are only ever parameters."""

    def __init__(self, path: Path, state: eb.Fitted) -> None:
        self._path, self._spec, self._needs = path, state.spec, state.requirements()

    def rows_for(self, sample: Row, time: datetime) -> dict[str, list[Row]]:
        """Return each table's rows, once each and in the table's own order."""
        found: dict[str, dict[int, Row]] = {name: {} for name in self._needs.tables}
        with closing(sqlite3.connect(self._path)) as database:
            for fetch in self._needs.fetches:
                sources = [sample] if fetch.source is None else list(found[fetch.source].values())
                keys = {tuple(row[name] for name in fetch.values) for row in sources} if fetch.key else {()}
                for key in keys:
                    found[fetch.table] |= self._run(database, fetch, key, time + self._needs.offset)
        return {name: [rows[number] for number in sorted(rows)] for name, rows in found.items()}

    def _run(self, database: sqlite3.Connection, fetch: Any, key: tuple[Any, ...], cutoff: datetime) -> dict[int, Row]:
        matching = " AND ".join(["1", *(f'"{name}" = ?' for name in fetch.key)])
        rows, parameters = f'FROM "{fetch.table}" WHERE {matching}', list(key)
        if fetch.time:
            until = self._as_stored(fetch.table, cutoff)
            since = self._as_stored(fetch.table, cutoff - (fetch.window or timedelta()))
            newest = f'SELECT "{fetch.time}" {rows} AND "{fetch.time}" < ? ORDER BY 1 DESC LIMIT ?'
            since = min([since, *(time for (time,) in database.execute(newest, [*key, until, fetch.rows or 0]))])
            rows += f' AND "{fetch.time}" BETWEEN ? AND ?'
            parameters += [since, until]
        columns = self._needs.tables[fetch.table].columns
        cursor = database.execute(f"SELECT rowid, {_listed(columns)} {rows}", parameters)
        return {number: dict(zip(columns, values, strict=True)) for number, *values in cursor}

    def _as_stored(self, table: str, time: datetime) -> object:
        """The bank's clicks count milliseconds, and its payments have timestamps."""
        if self._spec.tables[table].time_unit == "ms":
            return (time - _EPOCH) / timedelta(milliseconds=1)
        return _stored(time)


class Model(torch.nn.Module):
    def __init__(self, state: eb.Fitted) -> None:
        super().__init__()
        self.tokens = torch.nn.Embedding(state.vocab_size("history"), 1, padding_idx=0)

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        total = self.tokens(batch.inputs["history"]["ids"]).sum((1, 2))
        return torch.sigmoid(total / 10 + batch.inputs["profile"]["values"]["age"])


def make_app(state: eb.Fitted, model: torch.nn.Module, store: Store) -> flask.Flask:
    app = flask.Flask(__name__)

    @app.get("/score")
    def score() -> Any:
        query = flask.request.args
        try:
            cutoff = datetime.fromisoformat(query["cutoff"])
            cutoff = cutoff.astimezone(UTC) if cutoff.tzinfo else cutoff.replace(tzinfo=UTC)
            sample = {"user_id": query["user_id"], "cutoff": _stored(cutoff)}
            batch = state.encode(tables=store.rows_for(sample, cutoff), samples=[sample], max_rows=_MOST_ROWS)
        except (ValueError, OverflowError, eb.EventbatchError) as error:
            return {"error": str(error)}, 400
        with torch.inference_mode():
            return {"score": model(batch).item()}

    return app


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bank, path = Bank.from_config({}), Path(scratch) / "bank.sqlite"
        state = eb.prepare(bank.write(Path(scratch)), device="cpu").fitted
        write_database(bank.data, state, path)
        print(f"One customer is {bank.data['users']['user_id'][0]}.")
        make_app(state, Model(state), Store(path, state)).run(port=8000)


if __name__ == "__main__":
    main()

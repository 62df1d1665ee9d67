"""All tables joined to the samples' entities, on one clock."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import AnyColumn
from eventbatch.backend.groups import run_starts, take_rows, with_missing_row
from eventbatch.backend.picks import NEVER
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.read.clock import Clock, on_clock
from eventbatch.read.keys import positions_in
from eventbatch.read.tables import RawTable

_log = logging.getLogger("eventbatch")

SAMPLES = None
"""Stands for the samples table where a table's name is expected."""


@dataclass(frozen=True)
class Rows:
    """A table of events, the samples, or a keyed table, which has one row for each entity in their order."""

    columns: dict[str, AnyColumn]
    entities: Array
    """Each row's entity, or -1 if it is left out or belongs to no sample."""
    times: Array | None
    """For the samples, the cut-offs."""
    known: Array | None = None
    """When each event became visible, where some did so after their time. Never before it."""
    order: Array | None = None
    """The rows in the order that settles ties, where that is not the source's. A group's rows stand together."""
    leaders: Array | None = None
    """Where rows are grouped into events: a number that the rows of one event share, and no others."""
    sources: Array | None = None
    """Each row's number in its source, or -1 for none, where that is not its own."""

    def __len__(self) -> int:
        return len(self.entities)


@dataclass(frozen=True)
class Database:
    backend: Backend
    tables: dict[str | None, Rows]
    entity_count: int
    clock: Clock
    horizons: Array
    """The last time that each sample can see."""
    sample_keys: Array
    tiles: Array | None = None

    @property
    def samples(self) -> Rows:
        return self.tables[SAMPLES]

    def latest_of_each_entity(self, sample_rows: Array) -> Array:
        entities = self.samples.entities
        order = sample_rows[self.backend.argsort(entities[sample_rows], self.horizons[sample_rows])][::-1]
        return order[run_starts(entities[order], backend=self.backend)]

    def horizons_of_rows(self, table: str | None, sample_rows: Array) -> Array:
        """Give each row of a table the latest horizon that its entity has among `sample_rows`, or NEVER."""
        xp = self.backend.xp
        if table is SAMPLES:
            horizons = xp.full(len(self.samples), NEVER, np.int64)
            horizons[sample_rows] = self.horizons[sample_rows]
            return horizons
        latest = self.latest_of_each_entity(sample_rows)
        # Element 0 serves the rows whose entity is -1.
        horizons = xp.full(self.entity_count + 1, NEVER, np.int64)
        horizons[self.samples.entities[latest] + 1] = self.horizons[latest]
        return horizons[self.tables[table].entities + 1]

    def visible_to(self, table: str | None, sample_rows: Array) -> Array:
        """Flag the rows of a table that one of `sample_rows` can see."""
        rows, horizons = self.tables[table], self.horizons_of_rows(table, sample_rows)
        if table is SAMPLES or rows.times is None:
            return horizons != NEVER
        return (rows.times if rows.known is None else rows.known) <= horizons

    def with_samples(self, rows: Array) -> "Database":
        """Keep, or repeat, some of the samples."""
        old = self.samples
        columns = {name: take_rows(column, rows, self.backend) for name, column in old.columns.items()}
        sources = rows if old.sources is None else old.sources[rows]
        samples = Rows(columns, old.entities[rows], None if old.times is None else old.times[rows], sources=sources)
        tables = self.tables | {SAMPLES: samples}
        return replace(self, tables=tables, horizons=self.horizons[rows], sample_keys=self.sample_keys[rows])


def refuse_duplicate_keys(table: RawTable, backend: Backend) -> None:
    keys, counts = table.keys.value_counts(backend)
    if (counts > 1).any():
        repeated = keys.filter(counts > 1).sort()
        raise EventbatchError(
            f"{table.place}.key: {len(repeated):,} key(s) have several rows, such as {repeated[0].as_py()!r}. "
            "Keep one row for each key, or declare a table of events, with `entity` and `time`."
        )


def join(table: RawTable, entity_keys: pa.Array, clock: Clock, backend: Backend) -> Rows:
    entities = table.keys.look_up(positions_in(entity_keys, table.keys.dictionary), backend)
    if table.times is None:
        return _by_entity(table.columns, entities, len(entity_keys), backend)
    with at(f"{table.place}.time"):
        times = on_clock(table.times, clock)
    return Rows(table.columns, backend.xp.where(table.times.present, entities, np.int32(-1)), times)


def _by_entity(columns: Mapping[str, AnyColumn], entities: Array, count: int, backend: Backend) -> Rows:
    xp = backend.xp
    matched, sources = xp.flatnonzero(entities >= 0), xp.full(count, -1, np.int64)
    sources[entities[matched]] = matched
    rows = xp.where(sources < 0, len(entities), sources)
    taken = {name: take_rows(with_missing_row(column, backend), rows, backend) for name, column in columns.items()}
    return Rows(taken, xp.arange(count, dtype=np.int32), None, sources=sources)


def count_left_out(table: RawTable, backend: Backend) -> dict[str, int]:
    """Count the rows with no key and, of the others, those with no time."""
    no_key = ~table.keys.is_present(backend)
    no_time = int((~no_key & ~table.times.present).sum()) if table.times else 0
    counts = {"no_key": int(no_key.sum()), "no_time": no_time}
    if any(counts.values()):
        _log.warning("%s: left out %d row(s) with no key and %d with no time", table.place, *counts.values())
    return counts


def check_keys_match(raw: Mapping[str, RawTable], joined: Mapping[str, Rows], entity_keys: pa.Array) -> None:
    """When fitting, keys that match nothing mean a wrong column or spelling far more often than new customers."""
    matches = {name: rows.entities if rows.sources is None else rows.sources for name, rows in joined.items()}
    unmatched = [table for name, table in raw.items() if not bool((matches[name] >= 0).any())]
    for table in unmatched:
        message = (
            f"{table.place}: no row has a sample's key. Samples have keys like {entity_keys[:3].to_pylist()}, and this "
            f"table has {table.keys.dictionary.drop_null()[:3].to_pylist()}. Check the key columns and their spelling."
        )
        if len(unmatched) == len(raw):
            raise EventbatchError(message)
        _log.warning(message)

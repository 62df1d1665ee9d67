"""All tables joined to the samples' entities, on one clock."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.read.clock import Clock, on_clock
from eventbatch.read.keys import positions_in
from eventbatch.read.tables import RawTable
from eventbatch.store.timeline import Timeline, merge

_log = logging.getLogger("eventbatch")

SAMPLES = None
"""Stands for the samples table where a table's name is expected."""

NEVER, ALWAYS = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@dataclass(frozen=True)
class Rows:
    columns: dict[str, Column]
    entities: Array
    """Each row's entity, or -1 if it is left out or belongs to no sample."""
    times: Array | None
    """For the samples, the horizon: the last time that each one can see."""


@dataclass(frozen=True)
class Database:
    backend: Backend
    tables: dict[str | None, Rows]
    entity_count: int
    sample_keys: Array
    _timelines: dict[tuple[str, ...], Timeline] = field(default_factory=dict)

    def timeline(self, names: Sequence[str]) -> Timeline:
        if (key := tuple(names)) not in self._timelines:
            tables, samples = [self.tables[name] for name in names], self.tables[SAMPLES]
            entities, times = [table.entities for table in tables], [table.times for table in tables]
            self._timelines[key] = merge(entities, times, samples.entities, samples.times, self.backend)
        return self._timelines[key]

    def rows_of_samples(self, name: str) -> Array:
        """Return each sample's row in a keyed table, or the table's length where it has none."""
        xp, entities = self.backend.xp, self.tables[name].entities
        matched = xp.flatnonzero(entities >= 0)
        rows = xp.full(self.entity_count, len(entities), np.int64)
        rows[entities[matched]] = matched
        return rows[self.tables[SAMPLES].entities]

    def visible_to(self, sample_rows: Array) -> dict[str | None, Array]:
        """Flag, in each table, the rows that their entity's latest sample among `sample_rows` can see."""
        xp, samples = self.backend.xp, self.tables[SAMPLES]
        assert samples.times is not None
        order = sample_rows[self.backend.argsort(samples.entities[sample_rows], samples.times[sample_rows])]
        who = samples.entities[order]
        is_last = xp.full(len(order), True, np.bool_)
        is_last[:-1] = who[1:] != who[:-1]
        # Element 0 serves the rows whose entity is -1.
        horizons = xp.full(self.entity_count + 1, NEVER, np.int64)
        horizons[who[is_last] + 1] = samples.times[order[is_last]]

        visible: dict[str | None, Array] = {SAMPLES: xp.zeros(len(samples.entities), np.bool_)}
        visible[SAMPLES][sample_rows] = True
        for name, table in self.tables.items():
            if name is not SAMPLES:
                horizon = horizons[table.entities + 1]
                visible[name] = horizon != NEVER if table.times is None else table.times <= horizon
        return visible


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
        return Rows(table.columns, entities, None)
    with at(f"{table.place}.time"):
        times = on_clock(table.times, clock)
    return Rows(table.columns, backend.xp.where(table.times.present, entities, np.int32(-1)), times)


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
    unmatched = [table for name, table in raw.items() if not bool((joined[name].entities >= 0).any())]
    for table in unmatched:
        message = (
            f"{table.place}: no row has a sample's key. Samples have keys like {entity_keys[:3].to_pylist()}, and this "
            f"table has {table.keys.dictionary.drop_null()[:3].to_pylist()}. Check the key columns and their spelling."
        )
        if len(unmatched) == len(raw):
            raise EventbatchError(message)
        _log.warning(message)

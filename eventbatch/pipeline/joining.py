"""Read the tables, and join them to the samples."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.picks import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.pipeline.opening import Readers
from eventbatch.read.clock import Clock, check_zones, choose_clock, on_clock
from eventbatch.read.keys import positions_in, sorted_distinct
from eventbatch.read.tables import RawTable
from eventbatch.spec import Spec
from eventbatch.store import database as db
from eventbatch.store.samples import SampleIndex, check_complete, read_splits, sample_keys
from eventbatch.store.ties import settle_ties


@dataclass(frozen=True)
class Joined:
    database: db.Database
    samples: SampleIndex
    left_out: dict[str, dict[str, int]]


def join_tables(spec: Spec, readers: Readers, fitted_clock: Clock | None, backend: Backend) -> Joined:
    """With no `fitted_clock`, this data is about to be fitted on."""
    # Small tables come first, so that their faults show before the events are read.
    samples = splits = None
    if spec.samples:
        samples = readers[db.SAMPLES].read(backend)
        check_complete(samples, backend)
        splits = read_splits(samples, spec.samples, backend)
        if not fitted_clock:
            _check_fit_split(spec, len(samples.keys), splits)
    tables = _read_tables(spec, readers, backend)

    times = {f"{table.place}.time": table.times for table in (*tables.values(), samples) if table and table.times}
    check_zones(times)
    clock = fitted_clock or choose_clock(times.values(), counts_ticks=spec.counts_ticks)
    entity_keys = _entity_keys([samples] if samples else tables.values(), backend)
    joined = {name: db.join(table, entity_keys, clock, backend) for name, table in tables.items()}
    if not fitted_clock:
        db.check_keys_match(tables, joined, entity_keys)

    shown = [origin for name in spec.inputs for field in spec.fields()[name] for origin in field.origins]
    for name, rows in joined.items():
        with at(f"tables.{name}"):
            content = {column for origin in shown if origin.table == name for column in origin.columns}
            joined[name] = settle_ties(rows, spec.tables[name], content, entity_keys, clock, backend)

    own = _sample_rows(spec, samples, entity_keys, clock, backend)
    cutoffs = own.times
    horizons = backend.xp.full(len(own), ALWAYS, np.int64) if cutoffs is None else cutoffs - (not spec.include_cutoff)
    keys = sample_keys(entity_keys, own.entities, cutoffs, clock, backend)
    ids, passthrough = _host_columns(spec, readers)
    index = SampleIndex(
        entity_keys=entity_keys,
        entities=backend.download(own.entities),
        cutoffs=None if cutoffs is None else backend.download(cutoffs),
        clock=clock,
        keys=backend.download(keys),
        splits=splits,
        ids=ids,
        passthrough=passthrough,
    )
    every: dict[str | None, db.Rows] = {db.SAMPLES: own}
    every.update(joined.items())
    left_out = {name: db.count_left_out(table, backend) for name, table in tables.items()}
    return Joined(db.Database(backend, every, len(entity_keys), clock, horizons, keys), index, left_out)


def _check_fit_split(spec: Spec, count: int, splits: dict[str, np.ndarray] | None) -> None:
    if not count:
        raise EventbatchError("samples: the table has no rows, so there is nothing to fit on. Add some.")
    if splits is not None and spec.fit_split not in splits:
        raise EventbatchError(
            f"fit_split: no sample is in the split {spec.fit_split!r} {choices(spec.fit_split, splits)}"
        )


def _read_tables(spec: Spec, readers: Readers, backend: Backend) -> dict[str, RawTable]:
    tables = {}
    for name in sorted((name for name in readers if name is not None), key=lambda name: spec.tables[name].key is None):
        tables[name] = readers[name].read(backend)
        if spec.tables[name].key is not None:
            db.refuse_duplicate_keys(tables[name], backend)
    return tables


def _entity_keys(tables: Iterable[RawTable], backend: Backend) -> pa.Array:
    """Sort the keys, so that entities have the same numbers whichever reader coded them."""
    usable = [table.keys.select(table.times.present) if table.times else table.keys for table in tables]
    return sorted_distinct([keys.value_counts(backend)[0] for keys in usable])


def _sample_rows(
    spec: Spec, samples: RawTable | None, entity_keys: pa.Array, clock: Clock, backend: Backend
) -> db.Rows:
    xp = backend.xp
    if samples is None or spec.samples is None:
        columns, entities = {}, xp.arange(len(entity_keys), dtype=np.int32)
    else:
        columns = samples.columns
        entities = samples.keys.look_up(positions_in(entity_keys, samples.keys.dictionary), backend)
        if samples.times:
            with at("samples.time"):
                cutoffs = on_clock(replace(samples.times, whole=samples.times.whole + spec.samples.shift), clock)
            return db.Rows(columns, entities, cutoffs)
    return db.Rows(columns, entities, None)


def _host_columns(spec: Spec, readers: Readers) -> tuple[pa.ChunkedArray | None, dict[str, pa.ChunkedArray]]:
    """Read the samples' ids and pass-through columns."""
    if spec.samples is None:
        return None, {}
    id_name, passthrough = spec.samples.id, spec.samples.passthrough
    names = dict.fromkeys(name for name in (id_name, *passthrough) if name is not None)
    columns = readers[db.SAMPLES].source.read_on_host(list(names))
    return None if id_name is None else columns[id_name], {name: columns[name] for name in passthrough}

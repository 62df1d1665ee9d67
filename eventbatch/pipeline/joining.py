"""Read the tables, and join them to the samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from eventbatch.backend.protocol import Backend
from eventbatch.errors import at
from eventbatch.pipeline.opening import Readers
from eventbatch.pipeline.samples import add_samples, read_samples
from eventbatch.pipeline.windows import ends_of_labels, with_windows
from eventbatch.read.clock import Clock, check_zones, choose_clock
from eventbatch.read.keys import sorted_distinct
from eventbatch.read.tables import RawTable
from eventbatch.relations.ties import settle_ties
from eventbatch.spec import Spec
from eventbatch.store import database as db
from eventbatch.store.samples import SampleIndex
from eventbatch.windows.columns import Bounds


@dataclass(frozen=True)
class Joined:
    database: db.Database
    samples: SampleIndex
    left_out: dict[str, dict[str, int]]


def join_tables(
    spec: Spec, readers: Readers, fitted_clock: Clock | None, backend: Backend, *, will_fit: bool = False
) -> Joined:
    """With no `fitted_clock`, this data is about to be fitted on. With `will_fit`, so it is beside a pinned state."""
    will_fit = will_fit or not fitted_clock
    # Small tables come first, so that their faults show before the events are read.
    samples, splits = read_samples(spec, readers.get(db.SAMPLES), backend, will_fit=will_fit)
    tables = _read_tables(spec, readers, backend)

    times = {f"{table.place}.time": table.times for table in (*tables.values(), samples) if table and table.times}
    check_zones(times)
    clock = fitted_clock or choose_clock(times.values(), counts_ticks=spec.counts_ticks)
    entity_keys = _entity_keys([samples] if samples else tables.values(), backend)
    joined = {name: db.join(table, entity_keys, clock, backend) for name, table in tables.items()}
    if will_fit:
        db.check_keys_match(tables, joined, entity_keys)

    shown = [origin for name in spec.inputs for field in spec.fields()[name] for origin in field.origins]
    for name, rows in joined.items():
        with at(f"tables.{name}"):
            content = {column for origin in shown if origin.table == name for column in origin.columns}
            joined[name] = settle_ties(rows, spec.tables[name], content, entity_keys, clock, backend)

    left_out = {name: db.count_left_out(table, backend) for name, table in tables.items()}
    database, index = add_samples(spec, readers.get(db.SAMPLES), samples, splits, joined, entity_keys, clock, backend)
    bounds = Bounds(ends_of_labels(spec, tables, database), backend.xp.full(len(index), 2**63 - 1, "int64"))
    database = with_windows(spec, database, bounds)
    return Joined(database, index, left_out)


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

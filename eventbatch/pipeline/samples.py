"""Open and read the samples, and put them beside the joined tables."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.picks import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.read.clock import Clock, on_clock
from eventbatch.read.keys import positions_in
from eventbatch.read.tables import RawTable
from eventbatch.relations.readers import TableReader
from eventbatch.relations.whole import WholeTable
from eventbatch.spec import Spec
from eventbatch.store import database as db
from eventbatch.store.samples import SampleIndex, check_complete, read_splits, sample_keys

Splits = dict[str, np.ndarray] | None


def open_samples(spec: Spec, reader: TableReader | None, frame: object | None) -> None:
    if reader is None or spec.samples is None:
        if frame is not None:
            raise EventbatchError(
                "samples: a frame was given, but the spec has no `samples`. Name its `entity` and `time`."
            )
        return
    reader.use(joined=False)
    if spec.samples.split is not None:
        reader.want(spec.samples.split, "samples.split")
    if spec.samples.id is not None:
        reader.source.check(spec.samples.id, "samples.id")
    for column in spec.samples.passthrough:
        reader.source.check(column, "samples.passthrough")


def read_samples(
    spec: Spec, table: WholeTable | None, backend: Backend, *, will_fit: bool
) -> tuple[RawTable | None, Splits]:
    if table is None or spec.samples is None:
        return None, None
    samples = table.raw
    check_complete(samples, backend)
    splits = read_splits(samples, spec.samples.split, backend)
    if will_fit:
        _check_fit_split(spec, len(samples.keys), splits)
    return samples, splits


def add_samples(
    spec: Spec,
    reader: TableReader | None,
    samples: RawTable | None,
    splits: Splits,
    tables: dict[str, db.Rows],
    entity_keys: pa.Array,
    clock: Clock,
    backend: Backend,
) -> tuple[db.Database, SampleIndex]:
    own = _sample_rows(spec, samples, entity_keys, clock, backend)
    cutoffs = own.times
    horizons = backend.xp.full(len(own), ALWAYS, np.int64) if cutoffs is None else cutoffs - (not spec.include_cutoff)
    keys = sample_keys(entity_keys, own.entities, cutoffs, clock, backend)
    ids, passthrough = _host_columns(spec, reader)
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
    every.update(tables.items())
    return db.Database(backend, every, len(entity_keys), clock, horizons, keys), index


def _check_fit_split(spec: Spec, count: int, splits: dict[str, np.ndarray] | None) -> None:
    if not count:
        raise EventbatchError("samples: the table has no rows, so there is nothing to fit on. Add some.")
    if splits is not None and spec.fit_split not in splits:
        raise EventbatchError(
            f"fit_split: no sample is in the split {spec.fit_split!r} {choices(spec.fit_split, splits)}"
        )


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


def _host_columns(spec: Spec, reader: TableReader | None) -> tuple[pa.ChunkedArray | None, dict[str, pa.ChunkedArray]]:
    """Read the samples' ids and pass-through columns."""
    if reader is None or spec.samples is None:
        return None, {}
    id_name, passthrough = spec.samples.id, spec.samples.passthrough
    names = dict.fromkeys(name for name in (id_name, *passthrough) if name is not None)
    columns = reader.source.read_on_host(list(names))
    return None if id_name is None else columns[id_name], {name: columns[name] for name in passthrough}

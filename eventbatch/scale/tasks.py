"""The work on one partition: the ordinary join, and then either its tallies or its shard.

A task may run on any machine, and more than once. It leaves one entry, whose name is a hash of all that decides it.
"""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.protocol import Backend
from eventbatch.backend.trees import map_kept
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.fitting.state import State
from eventbatch.loading.contents import SAMPLE_INDEX
from eventbatch.packing import pack, unpack
from eventbatch.pipeline.building import fit_and_build
from eventbatch.pipeline.joining import join_tables
from eventbatch.pipeline.opening import open_tables
from eventbatch.pipeline.rates import warn_of_late_cutoffs
from eventbatch.pooling import pooling
from eventbatch.progress import shown_on
from eventbatch.read.clock import Clock
from eventbatch.read.frames import NO_ROWS
from eventbatch.saving import Lazy
from eventbatch.scale.needs import table_of_samples
from eventbatch.scale.numbering import numbers_by_entity
from eventbatch.scale.partitions import Partition
from eventbatch.scale.pools import Facts, PartitionPool, StageEnded
from eventbatch.scale.shelf import Shelf, entry_name
from eventbatch.spec import Spec
from eventbatch.store.database import SAMPLES, Database

_WORTH_COLLECTING = 2**24

_held: ContextVar[list[logging.LogRecord] | None] = ContextVar("held", default=None)


def _hold(record: logging.LogRecord) -> bool:
    """A partition's messages wait for the driver, which says each kind once."""
    if (held := _held.get()) is not None:
        held.append(record)
    return held is None


logging.getLogger("eventbatch").addFilter(_hold)


@contextmanager
def holding_messages() -> Iterator[list[logging.LogRecord]]:
    token = _held.set(messages := list[logging.LogRecord]())
    try:
        yield messages
    finally:
        _held.reset(token)


@dataclass(frozen=True)
class Stage:
    """What all tasks of one round share."""

    spec: Spec
    shelf: Shelf
    device: str
    identity: str
    """A hash of the spec, the sources and the options."""
    clock: Clock | None
    may_fit: bool
    state: str = ""
    """The entry that holds what is fitted so far."""
    builds: bool = False
    facts: Facts = field(default_factory=dict)

    def entry(self, partition: Partition) -> str:
        return entry_name(
            "shard" if self.builds else "tally", self.identity, self.state, self.facts, partition.identity
        )


@dataclass(frozen=True)
class Report:
    facts: Facts
    """The partition's own."""
    refusal: str | None = None
    """It stands only if the facts that the task went by turn out to be true."""


def run_task(stage: Stage, partition: Partition) -> Report:
    if (done := stage.shelf.find(name := stage.entry(partition))) is not None:
        return Report(done["facts"])
    backend = open_backend(stage.device)
    pool = PartitionPool(partition.low, partition.high, stage.facts, not stage.builds)
    with holding_messages() as messages, backend.workspace(), pooling(pool), shown_on(None):
        refusal = _work(stage, partition, pool, backend, name, messages)
    pool.tallies.clear()
    if partition.cost > _WORTH_COLLECTING:
        gc.collect()
        pa.default_memory_pool().release_unused()
    return Report(pool.own, refusal)


def _work(
    stage: Stage, partition: Partition, pool: PartitionPool, backend: Backend, name: str, said: list[logging.LogRecord]
) -> str | None:
    """Every working array dies with this call."""
    spec, known = stage.spec, unpack(stage.shelf.get(stage.state)["state"])
    state, read, tree = known.copy(), partition.read(stage.shelf, table_of_samples(spec)), dict[str, Any]()
    rows = {table: numbers for table, (_, numbers) in read.items()}
    frames = {table: read.pop(table, (NO_ROWS,))[0] for table in spec.tables}
    pool.sample_rows = rows.get(table_of_samples(spec))
    if pool.sample_rows is not None and not numbers_by_entity(spec):
        rows[SAMPLES] = pool.sample_rows
    try:
        readers = open_tables(spec, frames, read.pop(SAMPLES, (None,))[0])
        joined = join_tables(spec, readers, state, stage.clock, backend, will_fit=stage.may_fit)
        database, samples = _numbered(joined.database, rows), joined.samples
        tree["left_out"], binding = joined.left_out, pool.own
        # What only a warning asks is worth no second round. The shards get the answers.
        warn_of_late_cutoffs(spec, joined)
        tree["noted"], pool.own = pool.own, binding
        del frames, readers, joined, rows
        with suppress(StageEnded):
            samples, built = fit_and_build(spec, database, samples, state, may_fit=stage.may_fit)
            (numbers,) = (column.data for column in built.columns if column.address == SAMPLE_INDEX)
            samples = replace(samples, numbers=backend.download(numbers))
            tree["stored"] = pack([samples, map_kept(built, lambda array: Lazy(array, backend.download))])
    except EventbatchError as error:
        return str(error)
    added = State(*({k: v for k, v in vars(state)[part].items() if k not in vars(known)[part]} for part in vars(state)))
    # A message's first argument is its place in the spec.
    warnings = [[str((r.msg, *[*(r.args or ())][:1])), r.getMessage()] for r in said if r.levelno >= logging.WARNING]
    tree |= {"facts": pool.own, "tallies": pool.tallies, "added": pack(added), "warnings": warnings}
    stage.shelf.put(name, tree, {"samples": len(samples)})
    return None


def _numbered(database: Database, in_source: dict[str | None, np.ndarray]) -> Database:
    """Give rows the numbers that they have in their whole source."""
    backend, tables = database.backend, dict(database.tables)
    for name in tables.keys() & in_source.keys():
        rows = tables[name]
        if rows.sources is None:
            tables[name] = replace(rows, sources=backend.upload(in_source[name]))
        else:
            tables[name] = replace(rows, sources=backend.upload(np.append(-1, in_source[name]))[rows.sources + 1])
    return replace(database, tables=tables)

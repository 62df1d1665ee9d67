"""The work on one partition: the ordinary join, and then either its partial statistics or its shard.

A task may run on any machine, and more than once. It leaves one entry, whose name is a hash of all that decides it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.devices import open_backend
from eventbatch.encode.fit_data import FitData
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS, RandomCutoffs
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.sample_index import SampleIndex
from eventbatch.join.table_rows import TableRows
from eventbatch.load.store import SAMPLE_INDEX
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.diagnostics import warn_of_late_cutoffs
from eventbatch.pipeline.fit import FitContext, column_pass, select_events, start_fitting, time_delta_pass, tuple_pass
from eventbatch.pipeline.how_read import read_as_trained, record_how_read
from eventbatch.pipeline.join import count_key_matches, join_tables
from eventbatch.pipeline.open import open_tables
from eventbatch.pipeline.serialize import pack, unpack
from eventbatch.pipeline.sharded import partial_fit
from eventbatch.pipeline.sharded.counting import PartialStatistics
from eventbatch.pipeline.sharded.derived_keys import check_derived_keys
from eventbatch.pipeline.sharded.freed_memory import release_freed_memory
from eventbatch.pipeline.sharded.messages import Warnings, holding_messages
from eventbatch.pipeline.sharded.needs import partition_columns, table_of_samples
from eventbatch.pipeline.sharded.numbering import numbers_by_entity
from eventbatch.pipeline.sharded.partition_reducer import GlobalStats, PartitionReducer
from eventbatch.pipeline.sharded.partitions import Partition
from eventbatch.pipeline.sharded.task_store import TaskStore, entry_name
from eventbatch.progress import shown_on
from eventbatch.read.clock import Clock
from eventbatch.read.frames import NO_ROWS
from eventbatch.read.table_slice import TableSlice
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.storage import Lazy

_Name = TypeVar("_Name", bound=str | None)


@dataclass(frozen=True)
class Stage:
    """What all tasks of one round share."""

    spec: ResolvedSpec
    task_store: TaskStore
    device: str
    identity: str
    """A hash of the spec, the sources and the options."""
    clock: Clock | None
    may_fit: bool
    state: str = ""
    """The entry that holds what is fitted so far."""
    builds: bool = False
    global_stats: GlobalStats = field(default_factory=dict)
    redraws: bool = True
    """Whether each epoch draws random cut-offs anew. In inference none does."""

    def entry(self, partition: Partition) -> str:
        kind = "shard" if self.builds else "tally"
        return entry_name(kind, self.identity, self.state, self.global_stats, partition.identity)


@dataclass(frozen=True)
class Report:
    global_stats: GlobalStats
    """The partition's own."""
    error: str | None = None
    """Why the task stopped. It is raised only if the global statistics that the task used turn out to be right."""


def run_task(stage: Stage, partition: Partition) -> Report:
    """Do a stage's work on one partition, unless an earlier run left its entry."""
    done = stage.task_store.find(stage.entry(partition))
    if done is not None:
        return Report(done["facts"])
    backend = open_backend(stage.device)
    reducer = PartitionReducer(partition.low, partition.high, stage.global_stats)
    with holding_messages() as warnings, backend.workspace(), shown_on(None):
        error = _work(stage, partition, reducer, backend, warnings)
    release_freed_memory(partition.cost)
    return Report(reducer.own, error)


def _work(
    stage: Stage, partition: Partition, reducer: PartitionReducer, backend: Backend, warnings: Warnings
) -> str | None:
    """Leave the partition's entry, or return why not. Every working array dies with this call."""
    known = load_state(stage.task_store, stage.state)
    state = known.copy()
    read = partition.read(stage.task_store, table_of_samples(stage.spec))
    try:
        database, samples, random_cutoffs, tree = _join(stage, partition, read, state, reducer, backend)
        release_freed_memory(partition.cost)
        if not stage.builds:
            context = start_fitting(stage.spec, database, samples, state, reducer, may_fit=stage.may_fit)
            tree["tallies"] = _next_partial_statistics(context)
        else:
            samples, feature_store = fit_and_build(stage.spec, database, samples, state, reducer, may_fit=stage.may_fit)
            if random_cutoffs and stage.redraws:
                feature_store.parts[RANDOM_CUTOFFS] = random_cutoffs
            (numbers,) = (column.data for column in feature_store.columns if column.batch_key == SAMPLE_INDEX)
            samples = replace(samples, numbers=backend.fetch(numbers))
            tree["stored"] = pack(
                [samples, map_device_arrays(feature_store, lambda array: Lazy(array, backend.download))]
            )
    except EventbatchError as error:
        return str(error)
    tree |= {"facts": reducer.own, "noted": reducer.noted}
    tree |= {"added": pack(_additions(known, state)), "warnings": warnings}
    stage.task_store.put(stage.entry(partition), tree, {"samples": len(samples)})
    return None


def _next_partial_statistics(context: FitContext) -> dict[str, PartialStatistics]:
    """Run the fitting passes up to the first one that needs all partitions, and return its partial statistics."""
    for fitting_pass in (column_pass, tuple_pass):
        statistics = _partial_statistics(fitting_pass(context), context)
        if statistics:
            return statistics
    context = select_events(context)
    return _partial_statistics(time_delta_pass(context), context)


def _partial_statistics(fitting_pass: Iterator[FitData], context: FitContext) -> dict[str, PartialStatistics]:
    """Reduce the data of each encoder that learns. The others need no other partition, and are fitted here."""
    backend = context.build.database.backend
    statistics = {}
    for data in fitting_pass:
        with at(data.place):
            if data.learns:
                statistics[data.key] = partial_fit.statistics_of(data, backend)
            else:
                context.state.encoders[data.key] = data.fit(backend)
        # Free these values before the pass gathers the next ones.
        del data
    return statistics


def _join(
    stage: Stage,
    partition: Partition,
    read: dict[str | None, tuple[TableSlice, np.ndarray]],
    state: FittedState,
    reducer: PartitionReducer,
    backend: Backend,
) -> tuple[Database, SampleIndex, RandomCutoffs | None, dict[str, Any]]:
    """Join the partition's tables, and count the rows that were left out or not matched.

    This empties `read`, so that the rows on the host are freed before building.
    """
    spec, rows = stage.spec, {table: numbers for table, (_, numbers) in read.items()}
    frames = {table: read.pop(table)[0] for table in rows}
    reducer.sample_rows = rows.get(table_of_samples(spec))
    if reducer.sample_rows is not None and not numbers_by_entity(spec):
        rows[SAMPLES] = reducer.sample_rows
    readers = open_tables(spec, {table: frames.get(table, NO_ROWS) for table in spec.tables}, frames.get(SAMPLES))
    release_freed_memory(partition.cost)
    if not stage.may_fit:
        read_as_trained(readers, state)
    joined = join_tables(spec, readers, state, stage.clock, backend, reducer, will_fit=stage.may_fit)
    check_derived_keys(joined.relations, partition_columns(spec, readers))
    if stage.may_fit:
        record_how_read(spec, joined.relations, state)
    with reducer.without_new_round():
        warn_of_late_cutoffs(spec, joined)

    counts: dict[str, Any] = {"left_out": joined.left_out}
    if stage.builds:
        # The rows of one file are in any order, but all before those of the next file. That is enough to bisect them.
        file_ends = {
            name: rows[name].searchsorted(partition.tables[name].file_ends).tolist() for name in joined.entities
        }
        matches = count_key_matches(spec, joined, file_ends)
        counts["matches"] = {name: vars(own.thinned()) for name, own in matches.items()}
    database = replace(joined.database, tables=_numbered(joined.database.tables, rows, backend))
    random_cutoffs = joined.random_cutoffs
    if random_cutoffs:
        random_cutoffs = replace(random_cutoffs, tables=_numbered(random_cutoffs.tables, rows, backend))
    for reader in readers.values():
        reader.close()
    return database, joined.samples, random_cutoffs, counts


def load_state(task_store: TaskStore, name: str) -> FittedState:
    state: FittedState = unpack(task_store.get(name)["state"])
    return state


def _additions(known: FittedState, state: FittedState) -> FittedState:
    """Return what `state` has gained."""
    pairs = zip(vars(known).values(), vars(state).values(), strict=True)
    return FittedState(*({key: value for key, value in now.items() if key not in before} for before, now in pairs))


def _numbered(
    own_tables: Mapping[_Name, TableRows], in_source: dict[str | None, np.ndarray], backend: Backend
) -> dict[_Name, TableRows]:
    """Give rows the numbers that they have in their whole source."""
    tables = dict(own_tables)
    for name, rows in own_tables.items():
        if name not in in_source:
            continue
        if rows.sources is None:
            tables[name] = replace(rows, sources=backend.upload(in_source[name]))
        else:
            tables[name] = replace(rows, sources=backend.upload(np.append(-1, in_source[name]))[rows.sources + 1])
    return tables

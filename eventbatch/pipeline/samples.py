"""Read the samples, split them, and put them beside the joined tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, LinkedLists, Numbers, Versions
from eventbatch.backend.device_ragged import take_rows
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.windows.random_cutoffs import RandomCutoffs
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.lookup_tables import LookupName, LookupTable
from eventbatch.join.sample_index import SampleIndex, check_no_gaps, read_splits, rows_by_split, sample_keys
from eventbatch.join.source_tables import Relations
from eventbatch.join.splits import Split, Unsplit, next_starts_of
from eventbatch.join.table_rows import TableRows
from eventbatch.pipeline.cutoffs import Chooser, Chosen
from eventbatch.pipeline.inputs_until import as_inputs_see_it, sample_columns
from eventbatch.pipeline.own_rows import find_own_rows, tie_ranks, warn_of_hidden_ties, without_earlier_training_rows
from eventbatch.pipeline.windows import ends_of_labels, reaches_ahead, with_windows
from eventbatch.read.arrow import to_arrow
from eventbatch.read.clock import Clock
from eventbatch.spec.resolved import ResolvedSpec

Splits = dict[str, np.ndarray] | None


@dataclass(frozen=True)
class SampleRows:
    """The rows that samples are made of."""

    rows: Array
    keys: Codes
    """The entities of those rows."""
    split_names: list[str]
    split_numbers: Array | None
    """For every row, if a column names the splits."""


def read_samples(spec: ResolvedSpec, relations: Relations, *, will_fit: bool) -> SampleRows | None:
    """Find the rows that samples are made of. Return None if the spec has no `samples`: then each entity is one."""
    options = spec.samples
    if options is None:
        return None
    table, backend = relations[SAMPLES], relations.backend
    keys, kept = table.entity.keys, table.passes_where()
    has_key = keys.is_present(backend)
    if options.table is None:
        rows = backend.xp.flatnonzero(kept & has_key & table.has_time)
        if len(rows) < len(kept):
            # An event with no key or time can be left out. A sample cannot: each gives exactly one output.
            check_no_gaps(has_key | ~kept, "samples.entity", backend, relations.reducer)
            check_no_gaps(table.has_time | ~kept, "samples.time", backend, relations.reducer)
    else:
        kept = kept & relations[options.table].kept & has_key
        rows = backend.xp.flatnonzero(kept)
    names, numbers = list[str](), None
    if isinstance(options.split, str):
        names, numbers = read_splits(table.columns[options.split], kept, backend, relations.reducer)
    if will_fit:
        has_rows = relations.reducer.largest("has rows", len(rows) > 0)
        _check_fit_split(spec, has_rows, None if numbers is None else names)
    return SampleRows(rows, keys.select(rows), names, numbers)


def add_samples(
    spec: ResolvedSpec,
    relations: Relations,
    source: SampleRows | None,
    tables: dict[str, TableRows],
    lookup_tables: dict[LookupName, LookupTable],
    entity_keys: pa.Array,
    second_keys: Mapping[str, Numbers],
    *,
    will_fit: bool,
    will_draw: bool,
) -> tuple[Database, SampleIndex, RandomCutoffs | None]:
    """Choose the samples' cut-offs and splits, put them beside the tables, and compute their aggregates and labels.

    `second_keys` are more columns of the samples' source, as `SecondKey.column` names them.
    """
    backend, xp, clock = relations.backend, relations.backend.xp, relations.clock
    if source is None or spec.samples is None:
        own = TableRows({}, xp.arange(len(entity_keys), dtype=np.int32), None)
        database = database_of(spec, own, tables, lookup_tables, entity_keys, clock, backend, will_draw=will_draw)
        bounds = Bounds(ends_of_labels(spec, relations, database), database.visible_until)
        return with_windows(spec, database, bounds, relations.compared), _index(database, None), None
    chooser = Chooser(spec.samples, relations, tables, entity_keys)
    chosen, whole = without_earlier_training_rows(chooser, chooser.choose(source.rows)), relations[SAMPLES]
    splits, next_starts = _split(chooser, chosen, source, has_labels=reaches_ahead(spec))
    if will_fit:
        has_samples = relations.reducer.largest("has samples", len(chosen.rows) > 0)
        filled = None
        if splits is not None:
            filled = relations.reducer.union("filled splits", [name for name, rows in splits.items() if len(rows)])
        _check_fit_split(spec, has_samples, filled)

    is_numbered_by_rows = not spec.samples.is_scheduled and len(chosen.rows) < len(whole)
    columns = {**sample_columns(spec, whole), **second_keys}
    if spec.samples.is_scheduled or is_numbered_by_rows:
        columns = {name: take_rows(column, chosen.rows, backend) for name, column in columns.items()}
    own = TableRows(columns, chosen.entities, chosen.cutoffs, sources=chosen.rows if is_numbered_by_rows else None)
    database = database_of(spec, own, tables, lookup_tables, entity_keys, clock, backend, will_draw=will_draw)
    own_rows = find_own_rows(chooser, chosen, splits)
    if own_rows is not None:
        database = replace(database, own_rows=own_rows)
    if will_fit:
        warn_of_hidden_ties(spec, database, splits)
    index = _index(database, splits)
    if spec.samples.id is not None or spec.samples.passthrough:
        index = _with_host_columns(index, chooser, chosen)
    if is_numbered_by_rows:
        index = replace(index, table_rows=backend.download(chosen.rows), table_size=len(whole))

    bounds = Bounds(ends_of_labels(spec, relations, database), next_starts - database.cutoff_margin)
    if spec.samples.are_current_events:
        bounds = replace(bounds, current_table=spec.samples.table, current_rows=chosen.rows)
    random_cutoffs = None
    if chosen.cutoff_sampler:
        random_cutoffs = RandomCutoffs.of(chosen.cutoff_sampler, own, tables, lookup_tables, bounds)
        database = replace(database, furthest=chosen.cutoff_sampler.latest - database.cutoff_margin)
    return as_inputs_see_it(spec, database, bounds, relations.compared), index, random_cutoffs


def database_of(
    spec: ResolvedSpec,
    samples: TableRows,
    tables: dict[str, TableRows],
    lookup_tables: dict[LookupName, LookupTable],
    entity_keys: pa.Array,
    clock: Clock,
    backend: Backend,
    *,
    will_draw: bool = True,
) -> Database:
    """Put the samples beside the tables. Here a cut-off becomes `visible_until`, the last time that a sample sees."""
    cutoffs = samples.times
    cutoff_margin = int(cutoffs is not None and not spec.include_cutoff)
    visible_until = backend.xp.full(len(samples), ALWAYS, np.int64) if cutoffs is None else cutoffs - cutoff_margin
    if will_draw:
        keys = sample_keys(entity_keys, samples.entities, cutoffs, clock, backend)
    else:
        keys = backend.xp.zeros(0, np.uint64)
    every: dict[str | None, TableRows] = {SAMPLES: samples}
    every.update(tables.items())
    return Database(backend, every, lookup_tables, entity_keys, clock, cutoff_margin, visible_until, keys)


def _index(database: Database, splits: Splits) -> SampleIndex:
    download, samples = database.backend.download, database.samples
    cutoffs = None if samples.times is None else download(samples.times)
    keys = download(database.sample_keys)
    entities = download(samples.entities)
    return SampleIndex(database.entity_keys, entities, cutoffs, database.clock, keys, splits, None, {})


def _split(chooser: Chooser, chosen: Chosen, source: SampleRows, *, has_labels: bool) -> tuple[Splits, Array]:
    """Return each split's samples, and for each sample the cut-off with which a later split starts."""
    options, backend = chooser.options, chooser.backend
    if isinstance(options.split, Split):
        samples = Unsplit(backend, chooser.entity_keys, chosen.entities, chosen.cutoffs, chooser.on_clock)
        assigned = options.split.assign(replace(samples, tie_ranks=tie_ranks(chooser, chosen)))
        return rows_by_split(options.split.names, assigned.numbers, backend), assigned.next_starts
    numbers = source.split_numbers
    splits = None if numbers is None else rows_by_split(source.split_names, numbers[chosen.rows], backend)
    if splits is None or chosen.cutoffs is None or options.is_scheduled or not has_labels:
        return splits, backend.xp.full(len(chosen.rows), ALWAYS, np.int64)
    return splits, backend.upload(next_starts_of(splits, backend.download(chosen.cutoffs), chooser.relations.reducer))


def _check_fit_split(spec: ResolvedSpec, has_samples: bool, splits: list[str] | None) -> None:
    if not has_samples:
        is_plain = spec.samples and not (spec.samples.table or spec.samples.where or spec.samples.active)
        raise EventbatchError(
            "samples: the table has no rows, so there is nothing to fit on. Add some."
            if is_plain
            else "samples: there are none, so there is nothing to fit on. Check `where`, `active` and the cut-offs."
        )
    for name in spec.fit_splits:
        if splits is not None and name not in splits:
            raise EventbatchError(f"fit_split: no sample is in the split {name!r} {choices(name, splits)}")


def _with_host_columns(index: SampleIndex, chooser: Chooser, chosen: Chosen) -> SampleIndex:
    """Read the samples' ids and pass-through columns."""
    options = chooser.options
    names = dict.fromkeys(name for name in (options.id, *options.passthrough) if name is not None)
    table = chooser.relations[SAMPLES]
    columns = table.reader.source.read_on_host([name for name in names if name not in options.derive])
    for name in names.keys() & options.derive.keys():
        derived = table.columns[name]
        assert not isinstance(derived, LinkedLists | Versions)
        columns[name] = pa.chunked_array([to_arrow(derived, chooser.backend)])
    if options.is_scheduled and columns:
        rows = chooser.backend.download(chosen.rows)
        columns = {name: column.take(rows) for name, column in columns.items()}
    ids = None if options.id is None else columns[options.id]
    return replace(index, ids=ids, passthrough={name: columns[name] for name in options.passthrough})

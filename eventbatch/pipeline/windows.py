"""What aggregates and computed labels need of the tables: their columns, and where their data ends."""

import logging
from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended
from eventbatch.backend.event_ranges import NEVER
from eventbatch.encode.state import FittedState
from eventbatch.errors import at
from eventbatch.features.targets import TimeToEvent
from eventbatch.features.windows import per_id
from eventbatch.features.windows.columns import with_computed_columns
from eventbatch.features.windows.items import with_item_aggregates
from eventbatch.join.database import Database
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.precision import Precisions
from eventbatch.join.readers import Readers
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.join.table_rows import FilterWaits, TableRows
from eventbatch.read.options import SourceOptions
from eventbatch.read.time_literals import column_on_clock, moment_on_clock
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")


def _label_tables(spec: ResolvedSpec) -> list[str]:
    """List the tables that labels are computed from."""
    return list(dict.fromkeys(aggregate.table for _, aggregate in spec.aggregates if aggregate.is_future))


def reaches_ahead(spec: ResolvedSpec) -> bool:
    """Say whether any label may be settled after its cut-off, and so depends on where later splits start."""
    return bool(_label_tables(spec)) or any(field_source.known_at is not None for field_source in spec.field_sources)


def want_window_columns(spec: ResolvedSpec, readers: Readers) -> None:
    """Tell the readers which tables and columns the aggregates and the computed labels need."""
    places_of_items = {source.place for source in spec.field_sources if source.view is not None}
    for place, aggregate in spec.aggregates:
        reader = readers[aggregate.table]
        reader.use(joined=place not in places_of_items)
        for column in aggregate.columns:
            reader.want(column, place if column == aggregate.column else f"{place}.where")
    for name in _label_tables(spec):
        observed_column = spec.tables[name].observed_column
        if observed_column:
            keyed, column = observed_column
            readers[keyed].use(joined=True)
            readers[keyed].want(column, f"tables.{name}.observed_until")


def with_filters(spec: ResolvedSpec, name: str, table: WholeTable, rows: TableRows) -> TableRows:
    """Add to a table's rows the result of each `where` that its aggregates and labels have."""
    filters = {}
    for place, aggregate in spec.aggregates:
        if aggregate.table == name and aggregate.where is not None and aggregate.filter_name not in filters:
            filters[aggregate.filter_name] = FilterWaits(table.wait_for_where(aggregate.where, f"{place}.where"))
    return replace(rows, filters=filters) if filters else rows


def last_observed(spec: ResolvedSpec, name: str, relations: Relations) -> int:
    """Return the time that a table of events declares to be its end, or else its latest."""
    options, table = spec.tables[name], relations[name]
    if options.observed_until is not None and not options.observed_column:
        with at(f"tables.{name}.observed_until"):
            return moment_on_clock(options.observed_until, options, relations.clock, relations.backend)
    extremes = table.time_range
    return relations.reducer.largest(f"{name} ends", NEVER if extremes is None else extremes[1])


def ends_of_labels(spec: ResolvedSpec, relations: Relations, database: Database) -> dict[str, Array]:
    """For each table that a label reads, find the last time that it observes of each entity."""
    backend, ends = database.backend, {}
    for name in _label_tables(spec):
        options = spec.tables[name]
        ends[name] = backend.xp.full(database.entity_count_of(name), last_observed(spec, name, relations), np.int64)
        if options.observed_column:
            keyed, column = options.observed_column
            with at(f"tables.{name}.observed_until"):
                written = database.tables[keyed].columns[column]
                times, present = column_on_clock(written, options, database.clock, backend, round_up=False)
            ends[name] = backend.xp.where(present, times, ends[name])
        if options.sample_key:
            # Nothing is observed of the samples whose key is missing.
            ends[name] = appended(ends[name][:-1], NEVER, backend)
    return ends


def with_windows(spec: ResolvedSpec, database: Database, bounds: Bounds, fitted: Precisions) -> Database:
    """Add each aggregate and each computed label to the samples, or to the items, as one more column."""
    if database.label_bounds is None:
        tables = {name: database.tables[name] for name in _label_tables(spec)}
        database = replace(database, label_bounds=replace(bounds, tables=tables, censored={}))
    if not spec.computes_columns:
        return database
    times = SourceOptions(time="", time_unit="ticks") if spec.counts_ticks else spec.samples or SourceOptions()
    database = with_computed_columns(database, spec.field_sources, spec.schema, times, fitted)
    return with_item_aggregates(database, spec.field_sources)


def rows_of_fit_labels(spec: ResolvedSpec, database: Database, fit_rows: Array, state: FittedState) -> dict[str, Array]:
    """For each label with a value for each id, by its place: which rows of its table the ids are fitted on."""
    rows = {}
    for name, target in spec.targets.items():
        for field in spec.fields[name]:
            if field.per_id and field.encoding.learns and field.key not in state.encoders:
                of_events = isinstance(target, TimeToEvent)
                rows[field.place] = per_id.rows_to_fit(field.per_id, database, fit_rows, of_events=of_events)
    return rows


def warn_of_own_rows(spec: ResolvedSpec) -> None:
    """A current event is kept out of its label only in its own table, and not in a second one of the same file."""
    samples = spec.samples
    if samples is None or not samples.are_current_events or samples.path is None:
        return
    for source in spec.sources_of(labels=True):
        aggregate = source.windowed
        if aggregate is None or not aggregate.is_future or aggregate.gap is not None:
            continue
        table = spec.tables[aggregate.table]
        if table.sample_key and (table.path, table.time) == (samples.path, samples.time):
            _log.warning(
                "%s: %r reads the file that the samples are made from, so each window starts with the sample's own "
                "row. Leave it out with a `gap` such as 1us, or keep it with `gap: 0s`.",
                *(source.place, aggregate.table),
            )

"""Give the samples a column for each aggregate and each computed label."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from eventbatch.backend.columns import AnyColumn
from eventbatch.backend.device_ragged import spelled_out, take_rows
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import FieldSource
from eventbatch.errors import at
from eventbatch.features.windows.follow_up import bounds_of
from eventbatch.features.windows.labels import label_columns, taken_where
from eventbatch.features.windows.reductions import reduce
from eventbatch.features.windows.sample_windows import SampleWindows
from eventbatch.features.windows.values import as_seen
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.precision import Precisions
from eventbatch.join.schema import Schema
from eventbatch.read.options import SourceOptions as TimeOptions
from eventbatch.read.time_literals import column_on_clock


def with_computed_columns(
    database: Database, field_sources: Iterable[FieldSource], schema: Schema, times: TimeOptions, fitted: Precisions
) -> Database:
    """Return the database with the samples' new columns. `times` says how their columns of times are written."""
    backend = database.backend
    columns = dict(database.samples.columns)
    sample_windows = SampleWindows(database)
    for source in field_sources:
        if source.table is not SAMPLES:
            continue
        aggregate = source.aggregate
        if aggregate and (aggregate.tests or str(aggregate) not in columns):
            with at(f"{source.place}: {aggregate}"):
                columns |= _computed(aggregate, source.place, sample_windows, schema, fitted)
        elif source.known_at is not None and source.column is not None:
            # A label that becomes known only after a later split has started would leak that split.
            with at(f"{source.place}: known_at {source.known_at!r}"):
                written = database.samples.columns[source.known_at]
                known_at, present = column_on_clock(written, times, database.clock, backend, round_up=True)
            is_known = ~present | (known_at <= bounds_of(database).limits)
            all_rows = backend.xp.arange(len(known_at))
            columns[source.column] = taken_where(is_known, columns[source.column], all_rows, backend)
    return replace(database, tables=database.tables | {SAMPLES: replace(database.samples, columns=columns)})


def _computed(
    aggregate: Aggregate, place: str, sample_windows: SampleWindows, schema: Schema, fitted: Precisions
) -> dict[str, AnyColumn]:
    values = _values(aggregate, sample_windows.database, schema)
    source = sample_windows.reduction(aggregate, values, schema.tables[aggregate.table].group)
    if aggregate.is_future:
        return label_columns(aggregate, source, sample_windows, place, fitted)
    column = reduce(aggregate, source, place, fitted).column
    return {str(aggregate): take_rows(column, sample_windows.of(aggregate).of_samples, source.backend)}


def _values(aggregate: Aggregate, database: Database, schema: Schema) -> AnyColumn | None:
    """A label may use a linked row that became known late, unless the link asks for the cut-off's version."""
    if aggregate.column is None:
        return None
    backend = database.backend
    column = spelled_out(database.tables[aggregate.table].columns[aggregate.column], backend)
    hops = schema.hops(aggregate.table, aggregate.column)
    if aggregate.is_future and all(hop.link.as_of != "cutoff" for hop in hops):
        return as_seen(column, backend.xp.full(len(column), ALWAYS - 1, np.int64), backend)
    return column

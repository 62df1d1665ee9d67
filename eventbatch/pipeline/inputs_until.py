"""Apply `inputs_until`: compute the labels from all rows, and then hide the later rows from everything else."""

from dataclasses import replace

from eventbatch.backend.columns import AnyColumn
from eventbatch.backend.protocol import Backend
from eventbatch.errors import at
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.hidden_rows import hidden_after
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.precision import Precisions
from eventbatch.join.source_tables import WholeTable
from eventbatch.pipeline.windows import with_windows
from eventbatch.read.clock import Clock
from eventbatch.read.time_literals import moment_on_clock
from eventbatch.spec.resolved import ResolvedSpec


def end_of_inputs(spec: ResolvedSpec, clock: Clock, backend: Backend) -> int | None:
    """Return the spec's `inputs_until` on the clock. With no zone of its own, it is in that of the samples."""
    if spec.inputs_until is None or spec.samples is None:
        return None
    with at("inputs_until"):
        return moment_on_clock(spec.inputs_until, spec.samples, clock, backend)


def sample_columns(spec: ResolvedSpec, samples: WholeTable) -> dict[str, AnyColumn]:
    """Return the samples' columns. In those that inputs read, no link finds a row after `inputs_until`."""
    columns = dict(samples.columns)
    until = end_of_inputs(spec, samples.relations.clock, samples.backend)
    if until is None:
        return columns
    for source in spec.sources_of(labels=False):
        if source.table is SAMPLES:
            columns |= {name: samples.column_until(name, until) for name in source.columns}
    return columns


def as_inputs_see_it(spec: ResolvedSpec, database: Database, bounds: Bounds, fitted: Precisions) -> Database:
    """Add the labels and the aggregates to the samples, and leave in the tables only what inputs may see."""
    until = end_of_inputs(spec, database.clock, database.backend)
    if until is None:
        return with_windows(spec, database, bounds, fitted)
    database = with_windows(replace(spec, inputs={}), database, bounds, fitted)
    labels = {(source.table, source.column) for source in spec.sources_of(labels=True) if not source.per_id}
    database = hidden_after(database, until, labels)
    return with_windows(replace(spec, targets={}), database, bounds, fitted)

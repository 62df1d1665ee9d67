"""The three passes of fitting. Each needs the encoders of the passes before it.

1. `column_pass`: the encoders of columns.
2. `tuple_pass`: the encoders of tuples, which are made of those columns' ids.
3. `time_delta_pass`: the encoders of ages and gaps. They see only the events that the samples keep, and which those
   are can depend on ids, so `select_events` comes before this pass.

A pass fits nothing itself. It yields the data of each encoder that the state lacks. `build.py` fits that data in
memory, and `sharded/tasks.py` reduces it to partial statistics.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.event_ranges import NEVER
from eventbatch.encode.fields import Field, sources_of
from eventbatch.encode.fit import Fitter, by_key
from eventbatch.encode.fit_data import ColumnFitData, FitData
from eventbatch.encode.state import FittedState
from eventbatch.encode.transform import Encoders
from eventbatch.features.histories.time_deltas import fitted_on, in_units
from eventbatch.features.inputs.base import BuildContext
from eventbatch.features.inputs.events import event_inputs
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupName
from eventbatch.join.sample_index import SampleIndex
from eventbatch.pipeline.shared_labels import labels_to_count
from eventbatch.pipeline.static_rows import static_rows_to_fit
from eventbatch.pipeline.summed_types import settle_summed_types
from eventbatch.pipeline.tiles import tile_samples
from eventbatch.pipeline.windows import rows_of_fit_labels
from eventbatch.progress import tracked
from eventbatch.read import types
from eventbatch.reducer import Reducer
from eventbatch.spec.resolved import ResolvedSpec


@dataclass(frozen=True)
class FitContext:
    """What the passes read: the joined tables, the state so far, and the samples that may be fitted on."""

    spec: ResolvedSpec
    build: BuildContext
    samples: SampleIndex
    may_fit: bool
    """If not, no sample is fitted on: the state holds every encoder that learns."""
    fit_rows: Array
    """The samples of the fit split, of shape [fit samples]."""
    reachable_until: dict[LookupName, Array]
    """For each row of each lookup table, the latest time at which a fit sample can reach it, or NEVER."""

    @property
    def state(self) -> FittedState:
        return self.build.encoders.state


def start_fitting(
    spec: ResolvedSpec, database: Database, samples: SampleIndex, state: FittedState, reducer: Reducer, *, may_fit: bool
) -> FitContext:
    """Find which samples, and which rows of lookup tables, fitting may see."""
    settle_summed_types(spec.field_sources, database, state)
    build = BuildContext(spec.tables, spec.inputs, spec.fields, Encoders(database, state), reducer)
    fit_rows = database.backend.upload(_fit_rows(samples, spec.fit_splits, may_fit=may_fit))
    reachable_until = _find_reachable_until(spec, build, fit_rows, may_fit=may_fit)
    return FitContext(spec, build, samples, may_fit, fit_rows, reachable_until)


def column_pass(context: FitContext) -> Iterator[FitData]:
    """Yield the data of the encoders that read columns, and then that of the ages of lookup tables' rows."""
    fields = context.spec.all_fields
    database = context.build.database
    reachable_until: dict[LookupName | str, Array] = dict(context.reachable_until.items())
    reachable_until.update(rows_of_fit_labels(context.spec, database, context.fit_rows, context.state).items())
    reachable_until.update(labels_to_count(context.spec, database, context.fit_rows).items())
    reachable_until.update(static_rows_to_fit(context.spec, database, context.fit_rows).items())
    fitter = Fitter(database, context.fit_rows, context.state, reachable_until)
    yield from fitter.data_to_fit(fields)
    for key, uses in _unfitted_time_deltas(context).items():
        ages = _ages_of_lookup_rows(uses, context)
        if ages:
            yield _time_delta_data(key, uses, ages, context)


def tuple_pass(context: FitContext) -> Iterator[FitData]:
    """Yield the data of the encoders of tuples."""
    for name, component in context.spec.components.items():
        component.check_before_fitting(name, context.build, context.fit_rows)
        yield from component.tuples_to_fit(name, context.build, context.fit_rows)


def select_events(context: FitContext) -> FitContext:
    """Choose the events that each input keeps for each sample. An input with a `stride` also adds samples."""
    spec, build = context.spec, context.build
    for name, event_input in event_inputs(spec.inputs).items():
        if event_input.stride:
            database, samples = tile_samples(build.database, context.samples, event_input.count_tiles(name, build))
            build = replace(build, encoders=Encoders(database, context.state))
            fit_rows = database.backend.upload(_fit_rows(samples, spec.fit_splits, may_fit=context.may_fit))
            context = replace(context, build=build, samples=samples, fit_rows=fit_rows)

    # An input with a leader takes the leader's events, so it comes after it.
    names = sorted(spec.inputs, key=lambda name: spec.inputs[name].leader is not None)
    for name in tracked(names, "Locating"):
        selection = spec.inputs[name].select(name, build)
        if selection is not None:
            build.selections[name] = selection
    return context


def time_delta_pass(context: FitContext) -> Iterator[FitData]:
    """Yield the data of the encoders of ages and gaps: a value for each event that each fit sample keeps."""
    unfitted = _unfitted_time_deltas(context)
    if not unfitted:
        return
    database, selections = context.build.database, context.build.selections
    is_fitted = database.backend.xp.zeros(len(database.samples), np.bool_)  # [samples]
    is_fitted[context.fit_rows] = True
    owners = {field.place: name for name, fields in context.spec.fields.items() for field in fields}
    for key, uses in unfitted.items():
        columns = [fitted_on(field, selections[owners[field.place]], is_fitted, database) for field in uses]
        yield _time_delta_data(key, uses, columns, context)


def _fit_rows(samples: SampleIndex, fit_splits: Sequence[str], *, may_fit: bool) -> np.ndarray:
    if not may_fit:
        return np.zeros(0, np.int64)
    return reduce(np.union1d, map(samples.rows, fit_splits)) if fit_splits else samples.rows(None)


def _find_reachable_until(
    spec: ResolvedSpec, build: BuildContext, fit_rows: Array, *, may_fit: bool
) -> dict[LookupName, Array]:
    """Give each row of each lookup table the latest time at which any input of a fit sample can reach it."""
    xp = build.database.backend.xp
    latest = {name: xp.full(len(table.rows), NEVER, np.int64) for name, table in build.database.lookup_tables.items()}
    if not may_fit:
        return latest
    for name, feature in spec.inputs.items():
        for lookup_name, times in feature.reachable_until(name, build, fit_rows).items():
            latest[lookup_name] = xp.maximum(latest[lookup_name], times)
    return latest


def _unfitted_time_deltas(context: FitContext) -> dict[str, list[Field]]:
    """Return the ages and gaps whose encoders the state lacks, grouped by encoder."""
    uses_by_key = by_key(field for field in context.spec.all_fields if field.time_delta)
    return {key: uses for key, uses in uses_by_key.items() if key not in context.state.encoders}


def _ages_of_lookup_rows(uses: Sequence[Field], context: FitContext) -> list[Column]:
    """Return a column of ages for each lookup table that these fields read.

    Which rows a sample gets may change with the epoch. So each row counts once, at the latest cut-off that sees it.
    """
    database = context.build.database
    sources = sources_of(uses)
    columns: list[Column] = []
    for lookup_name in dict.fromkeys(source.lookup_name for source in sources if source.lookup_name):
        reachable_until = context.reachable_until[lookup_name]  # [rows]
        times = database.lookup_tables[lookup_name].rows.times
        assert times is not None
        ages = reachable_until + database.cutoff_margin - times
        columns.append(in_units(uses[0], [ages[reachable_until != NEVER]], database))
    return columns


def _time_delta_data(key: str, uses: Sequence[Field], columns: Sequence[Column], context: FitContext) -> FitData:
    values = types.concatenate(columns, context.build.database.backend)
    return ColumnFitData(key, uses[0].place, uses[0].encoding, values)

"""From joined tables to stored features, in memory: fit the encoders, choose the events, and encode."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eventbatch.backend.placement import StoredColumn
from eventbatch.encode.fit_data import FitData
from eventbatch.encode.id_spaces import lay_out_spaces
from eventbatch.encode.state import FittedState
from eventbatch.encode.transform import Encoders
from eventbatch.errors import at
from eventbatch.features.base import FeatureStore
from eventbatch.features.inputs.base import BuildContext
from eventbatch.features.targets.future import SampleTarget
from eventbatch.join.database import Database
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import SAMPLE_INDEX
from eventbatch.pipeline.fit import FitContext, column_pass, select_events, start_fitting, time_delta_pass, tuple_pass
from eventbatch.pipeline.own_rows import without_labels_of_sequences
from eventbatch.pipeline.shared_labels import warn_of_shared_labels
from eventbatch.progress import tracked
from eventbatch.reducer import Reducer
from eventbatch.spec.resolved import ResolvedSpec


def fit_and_build(
    spec: ResolvedSpec, database: Database, samples: SampleIndex, state: FittedState, reducer: Reducer, *, may_fit: bool
) -> tuple[SampleIndex, FeatureStore]:
    """Add to `state` the encoders that it lacks, and build every input and target.

    The samples are returned because a `stride` adds to them. The features still hold working arrays.
    """
    context = start_fitting(spec, database, samples, state, reducer, may_fit=may_fit)
    _fit_encoders(column_pass(context), context)
    _fit_encoders(tuple_pass(context), context)
    context = select_events(context)
    _fit_encoders(time_delta_pass(context), context)
    lay_out_spaces(spec.all_fields, state)
    if may_fit:
        warn_of_shared_labels(spec, context.build.encoders, context.fit_rows)

    features = _build_features(spec, context.build)
    if database.label_bounds is not None:
        features = replace(features, censored=database.label_bounds.censored)
    if not may_fit:
        features = replace(features, unknown=context.build.encoders.count_unknown(spec.all_fields))
    return context.samples, features


def _fit_encoders(fitting_pass: Iterator[FitData], context: FitContext) -> None:
    backend = context.build.database.backend
    for data in fitting_pass:
        with at(data.place):
            context.state.encoders[data.key] = data.fit(backend)
        # Free these values before the pass gathers the next ones.
        del data


def _build_features(spec: ResolvedSpec, context: BuildContext) -> FeatureStore:
    samples = context.database.samples
    sample_numbers = samples.sources
    if sample_numbers is None:
        sample_numbers = context.database.backend.xp.arange(len(samples))
    features = FeatureStore(columns=[StoredColumn(SAMPLE_INDEX, sample_numbers, np.dtype(np.int64))])

    for name, feature in tracked(spec.inputs.items(), "Encoding"):
        features |= feature.build(name, context)

    label_context = context
    label_database = without_labels_of_sequences(spec, context.database)
    if label_database is not None:
        label_context = replace(context, encoders=Encoders(label_database, context.encoders.state))
    # A target that changes its input comes last, so that the other targets see the input as it was built.
    for name in sorted(spec.targets, key=lambda name: spec.targets[name].changes_input):
        target = spec.targets[name]
        features |= target.build(name, label_context if isinstance(target, SampleTarget) else context, features.parts)
    return features

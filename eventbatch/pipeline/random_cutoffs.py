"""Build the samples again at an epoch's own cut-offs, from the joined tables and the fitted state."""

from dataclasses import replace

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.randomness import Purpose, epoch_key
from eventbatch.encode.state import FittedState
from eventbatch.features.base import FeatureStore
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS, RandomCutoffs
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import Store
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.inputs_until import as_inputs_see_it
from eventbatch.pipeline.samples import database_of
from eventbatch.reducer import Reducer
from eventbatch.spec.resolved import ResolvedSpec


def build_for_epoch(
    spec: ResolvedSpec, state: FittedState, store: Store, seed: int, epoch: int, reducer: Reducer
) -> tuple[SampleIndex, FeatureStore]:
    with store.backend.planning():
        return _redrawn(spec, state, store, seed, epoch, reducer)


def _redrawn(
    spec: ResolvedSpec, state: FittedState, store: Store, seed: int, epoch: int, reducer: Reducer
) -> tuple[SampleIndex, FeatureStore]:
    """Every working array dies with this call, so all of their memory is free when the epoch starts."""
    backend, index = store.backend, store.samples
    stored = store.feature_store.parts[RANDOM_CUTOFFS]
    assert isinstance(stored, RandomCutoffs)
    own = map_device_arrays(stored, backend.as_working)
    cutoffs = own.cutoff_sampler.draw(epoch_key(seed, epoch, Purpose.CUTOFF), backend)
    samples = replace(own.samples, times=cutoffs)
    database = database_of(spec, samples, own.tables, own.lookup_tables, index.entity_keys, index.clock, backend)
    state = state.copy()
    database = as_inputs_see_it(spec, database, own.bounds, state.compared)
    index = replace(index, cutoffs=backend.download(cutoffs), keys=backend.download(database.sample_keys))
    index, feature_store = fit_and_build(spec, database, index, state, reducer, may_fit=False)
    return index, map_device_arrays(feature_store, backend.persist)

"""The stages that turn sources into stored features, in their order.

`open_sources` is quick, and finds what is wrong with the spec. `run_stages` does the long work, in memory. `prepare`
calls one after the other, unless a cache has the result or `sharded/` builds it a partition at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import accumulate

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.encode.state import FittedState
from eventbatch.features.base import FeatureStore
from eventbatch.features.windows.random_cutoffs import RANDOM_CUTOFFS
from eventbatch.join.key_matches import KeyMatches
from eventbatch.join.match_warnings import report_matches
from eventbatch.join.readers import Readers, naming_files
from eventbatch.join.sample_index import SampleIndex
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.diagnostics import warn_of_late_cutoffs, warn_of_unknown
from eventbatch.pipeline.how_read import record_how_read
from eventbatch.pipeline.join import LeftOut, count_key_matches, join_tables
from eventbatch.pipeline.open import check_types, open_tables
from eventbatch.pipeline.serving.inference import open_inputs
from eventbatch.read.clock import Clock
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec


class Mode(Enum):
    """What a run of the stages is for."""

    FIT = "fit"
    """Fit the encoders that the state lacks, and build the inputs and the targets."""
    REUSE = "reuse"
    """Build the inputs and the targets with a whole fitted state."""
    INFERENCE = "inference"
    """Build the inputs alone with a whole fitted state. No label is read, and no cut-off changes with the epoch."""

    @property
    def fits(self) -> bool:
        """Whether encoders may learn from the data."""
        return self is Mode.FIT


@dataclass(frozen=True)
class Sources:
    """What is to be built, and an open reader for each table that it needs."""

    mode: Mode
    spec: Spec
    """The caller's spec, or for inference the part of it that the inputs need."""
    resolved: ResolvedSpec
    readers: Readers


@dataclass(frozen=True)
class BuiltDataset:
    """What the stages make. Its device arrays are persistent."""

    samples: SampleIndex
    feature_store: FeatureStore
    state: FittedState
    """The state that was given, with all that was fitted."""
    left_out: LeftOut
    key_matches: KeyMatches


def open_sources(spec: Spec, tables: Mapping[str, object], samples: object | None, mode: Mode) -> Sources:
    """Open the spec's files, or the frames that stand in for them, and check that they have the columns."""
    if mode is Mode.INFERENCE:
        inputs, readers = open_inputs(spec, tables, samples)
        return Sources(mode, inputs.spec, inputs.resolved, readers)
    resolved = resolve(spec)
    return Sources(mode, spec, resolved, open_tables(resolved, tables, samples))


def run_stages(sources: Sources, state: FittedState, fitted_clock: Clock | None, backend: Backend) -> BuiltDataset:
    """Read, join, fit and build, with all data in memory.

    `state` and `fitted_clock` are those of an earlier fit, or else an empty state and None. `state` is not changed.
    """
    with backend.workspace(), naming_files(sources.readers):
        return _run_in_workspace(sources, state.copy(), fitted_clock, backend)


def _run_in_workspace(
    sources: Sources, state: FittedState, fitted_clock: Clock | None, backend: Backend
) -> BuiltDataset:
    """Run the stages in a call of their own, so that no working array is alive when the workspace closes."""
    spec, readers, mode = sources.resolved, sources.readers, sources.mode
    reducer = Reducer()

    # 1. Try the first rows of each table, so that a wrong type shows at once.
    check_types(spec.all_fields, readers, state, backend)

    # 2. Read the tables, choose the samples, and join the two.
    joined = join_tables(spec, readers, state, fitted_clock, backend, reducer, will_fit=mode.fits)
    if mode.fits:
        record_how_read(spec, joined.relations, state)
    file_ends = {name: list(accumulate(readers[name].source.file_sizes)) for name in joined.entities}
    key_matches = report_matches(count_key_matches(spec, joined, file_ends), readers)

    # 3. Fit the encoders, and build each input and target.
    samples, features = fit_and_build(spec, joined.database, joined.samples, state, reducer, may_fit=mode.fits)
    if joined.random_cutoffs and mode is not Mode.INFERENCE:
        features.parts[RANDOM_CUTOFFS] = joined.random_cutoffs

    # 4. Warn of what looks wrong in the data.
    warn_of_unknown(features.unknown, LogOnce())
    warn_of_late_cutoffs(spec, joined)

    # 5. Move the features out of the workspace.
    return BuiltDataset(samples, map_device_arrays(features, backend.persist), state, joined.left_out, key_matches)

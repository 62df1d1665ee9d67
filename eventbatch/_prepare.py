"""`prepare`: open the sources, and then build the dataset in memory or in shards, unless a cache has it.

The stages themselves are listed in `pipeline/stages.py`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from eventbatch import storage
from eventbatch._dataset_state import KIND, DatasetState, dataset_state_of
from eventbatch._version import __version__
from eventbatch.backend.protocol import Backend
from eventbatch.dataset import Dataset
from eventbatch.devices import open_backend
from eventbatch.encode.odd_categories import warn_of_odd_categories
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError
from eventbatch.filters import FILTERS, records_of
from eventbatch.fitted import Fitted, pack_fitted, state_for
from eventbatch.join.key_columns import warn_of_other_keys
from eventbatch.load.store import Store
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.cache_key import cache_of, hash_sources, readable_name
from eventbatch.pipeline.diagnostics import log_rates, warn_of_samples, warn_of_unknown
from eventbatch.pipeline.how_read import read_as_trained
from eventbatch.pipeline.open import check_types
from eventbatch.pipeline.serialize import pack_spec
from eventbatch.pipeline.serving.exporting import add_pinned
from eventbatch.pipeline.serving.pinning import Pinned
from eventbatch.pipeline.sharded.job import Job
from eventbatch.pipeline.sharded.listing import StoredShards
from eventbatch.pipeline.stages import BuiltDataset, Mode, Sources, open_sources, run_stages
from eventbatch.pipeline.windows import warn_of_own_rows
from eventbatch.read.clock import Clock
from eventbatch.spec import Spec

if TYPE_CHECKING:
    import torch


def prepare(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    *,
    tables: Mapping[str, object] | None = None,
    samples: object | None = None,
    fitted: Fitted | Pinned | None = None,
    inference: bool = False,
    filters: Sequence[storage.FilterRecord | Mapping[str, Any]] = (),
    device: str | torch.device = "auto",
    cache: storage.Cache | str | os.PathLike[str] | None = None,
    remote: str | os.PathLike[str] | None = None,
    memory_limit: int | str | None = None,
    client: object | None = None,
) -> Dataset:
    """Do all the work that does not depend on the epoch, and keep the result on the device.

    Args:
        spec: A YAML or JSON file, a dict, or a `Spec`.
        tables: Arrow, pandas, Polars or cuDF frames by table name, in place of their `path`.
        samples: A frame in place of the samples' `path`.
        fitted: A state to use in place of fitting, or a part of one: its `inputs_only()` or `pin(...)`.
        inference: With `fitted`, make the inputs alone: no label is read, and nothing is masked or shifted.
        filters: Another dataset's `.filters`, to replay.
        device: `"cuda"`, `"cuda:N"`, `"cpu"`, `"emulated"`, or `"auto"`, which logs what it chose.
        cache: A folder to look in first, and to keep the result in; or a `Cache`, which can turn each step off.
        remote: An fsspec URL to look at when the folder has no entry.
        memory_limit: Such as `"4GB"`. Work on some entities at a time, and keep the store in shards in `cache`.
        client: A Dask client, whose workers do that work. The limit is then for each task, and 1GB by default.
    """
    # 1. Check the arguments.
    loaded_spec = Spec.load(spec)
    cache = cache_of(cache, remote)
    filter_records = records_of(filters)
    mode = _mode_of(fitted, inference=inference)

    # 2. Open the sources, and check that they have the spec's columns.
    sources = open_sources(loaded_spec, {} if tables is None else tables, samples, mode)
    warn_of_other_keys(sources.readers)
    warn_of_own_rows(sources.resolved)

    # 3. Gather the encoders that need no fitting: those of `fitted`, and those that are written into the spec.
    state = FittedState() if fitted is None else state_for(sources.resolved, fitted)
    add_pinned(sources.resolved, state)
    if mode is not Mode.INFERENCE:
        state = replace(state, read={})
    read_as_trained(sources.readers, state)

    # 4. Run the stages: a partition at a time, or in memory, or not at all if the cache has their result.
    request = _Request(loaded_spec, sources, fitted, state, filter_records, open_backend(device))
    job = Job.of(sources.resolved, sources.readers, memory_limit, cache, client, device)
    if job is not None:
        return _prepare_in_shards(request, job)
    if cache is not None:
        return _prepare_with_cache(request, cache, readable_name(spec, loaded_spec.inputs))
    return _prepare_in_memory(request)


def _mode_of(fitted: Fitted | Pinned | None, *, inference: bool) -> Mode:
    if isinstance(fitted, Fitted):
        return Mode.INFERENCE if inference else Mode.REUSE
    if inference:
        raise EventbatchError("inference=True never fits, so it needs a whole state as `fitted=`. Give one.")
    return Mode.FIT


@dataclass(frozen=True)
class _Request:
    """The arguments of `prepare`, checked and opened."""

    spec: Spec
    """The whole spec, even for inference."""
    sources: Sources
    fitted: Fitted | Pinned | None
    state: FittedState
    """The encoders that need no fitting."""
    filters: Sequence[storage.FilterRecord]
    backend: Backend

    @property
    def fitted_clock(self) -> Clock | None:
        return None if self.fitted is None else self.fitted.clock

    def configuration(self) -> dict[str, Any]:
        """Return what decides the dataset, other than its sources, its filters and the release.

        The fingerprint of a sharded dataset is a hash of this, so its keys and their order must not change.
        """
        is_inference = self.sources.mode is Mode.INFERENCE
        return {
            "spec": pack_spec(self.spec),
            "fitted": None if self.fitted is None else storage.content_hash(pack_fitted(self.fitted, is_inference)),
            "inference": pack_spec(self.sources.spec) if is_inference else False,
        }

    def whole_fitted(self, clock: Clock, state: FittedState) -> Fitted:
        """Return the caller's `Fitted` if it was whole, and otherwise the one that the stages have made."""
        if isinstance(self.fitted, Fitted):
            return self.fitted
        return Fitted(self.spec, clock, state)


def _prepare_in_memory(request: _Request) -> Dataset:
    built = run_stages(request.sources, request.state, request.fitted_clock, request.backend)
    fitted = request.whole_fitted(built.samples.clock, built.state)
    store = Store(built.samples, request.backend, built.feature_store, {"spec": request.spec, "fitted": fitted})
    warn_of_samples(request.sources.resolved, store, were_fitted_on=request.sources.mode.fits)
    log_rates(request.sources.resolved, store)
    return _filtered_dataset(request, fitted, built, store)


def _prepare_in_shards(request: _Request, job: Job) -> Dataset:
    sources, backend = request.sources, request.backend
    with backend.workspace():
        check_types(sources.resolved.all_fields, sources.readers, request.state, backend)
    shards = job.prepare(request.state, request.fitted_clock, request.configuration(), sources.mode)
    fitted = request.whole_fitted(shards.clock, shards.state)
    store = shards.store(backend, {"spec": request.spec, "fitted": fitted})
    warn_of_unknown(shards.unknown, LogOnce())
    warn_of_samples(sources.resolved, store, were_fitted_on=sources.mode.fits)
    return _filtered_dataset(request, fitted, shards, store)


def _filtered_dataset(request: _Request, fitted: Fitted, built: BuiltDataset | StoredShards, store: Store) -> Dataset:
    """Make the dataset of what was built, in memory or in shards, and replay the filters on it."""
    if request.sources.mode.fits:
        warn_of_odd_categories(request.sources.resolved.all_fields, built.state)
    is_inference = request.sources.mode is Mode.INFERENCE
    dataset_state = DatasetState(
        request.spec, fitted, built.state, store, built.left_out, is_inference, key_matches=built.key_matches
    )
    return FILTERS.replay(Dataset(dataset_state), request.filters)


def _prepare_with_cache(request: _Request, cache: storage.Cache, name: str) -> Dataset:
    """Open the cache's entry for this request, or else prepare the dataset in memory and save it there."""
    fields, readers = request.sources.resolved.all_fields, request.sources.readers
    source_hashes = hash_sources(fields, readers, request.state)

    def build() -> Dataset:
        return _prepare_in_memory(request)

    def pack(dataset: Dataset) -> storage.Saved:
        for place, source_hash in hash_sources(fields, readers, request.state, "Hashing again").items():
            if source_hash != source_hashes[place]:
                raise EventbatchError(f"{place} changed while it was read. Prepare again once it is written.")
        return dataset_state_of(dataset).pack()

    def unpack(saved: storage.Saved) -> Dataset:
        # Filters run again, since a user's function may have changed under its name.
        unfiltered = DatasetState.unpack(saved, request.backend, request.spec, filtered=False)
        return FILTERS.replay(Dataset(unfiltered), request.filters)

    configuration = {
        **request.configuration(),
        "release": __version__,
        "filters": [record.model_dump() for record in request.filters],
        "sources": source_hashes,
    }
    recipe = storage.Recipe(name=name, kind=KIND, configuration=configuration, build=build, pack=pack, unpack=unpack)
    return cache.get(recipe)

"""Open, read, fit and store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from eventbatch import __version__, saving
from eventbatch.backend.protocol import Backend
from eventbatch.backend.trees import map_kept
from eventbatch.dataset import KIND, Dataset
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.fitted import Fitted, state_for
from eventbatch.fitting.state import State
from eventbatch.loading.contents import Contents
from eventbatch.packing import pack_spec
from eventbatch.pipeline.building import fit_and_build
from eventbatch.pipeline.caching import cache_of, hash_sources, readable_name
from eventbatch.pipeline.joining import join_tables
from eventbatch.pipeline.opening import Readers, check_types, open_tables
from eventbatch.spec import Spec

if TYPE_CHECKING:
    import torch


def prepare(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    *,
    tables: Mapping[str, object] | None = None,
    samples: object | None = None,
    fitted: Fitted | None = None,
    device: str | torch.device = "auto",
    cache: saving.Cache | str | os.PathLike[str] | None = None,
    remote: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Do all the work that does not depend on the epoch, and keep the result on the device.

    Args:
        spec: A YAML or JSON file, a dict, or a `Spec`.
        tables: Arrow, pandas, Polars or cuDF frames by table name, in place of their `path`.
        samples: A frame in place of the samples' `path`.
        fitted: Another dataset's `.fitted`, to use in place of fitting.
        device: `"cuda"`, `"cuda:N"`, `"cpu"`, `"emulated"`, or `"auto"`, which logs what it chose.
        cache: A folder to look in first, and to keep the result in; or a `Cache`, which can turn each step off.
        remote: An fsspec URL to look at when the folder has no entry.
    """
    given, spec, cache = spec, Spec.load(spec), cache_of(cache, remote)
    state = State() if fitted is None else state_for(spec, fitted)
    readers = open_tables(spec, {} if tables is None else tables, samples)
    backend = open_backend(device)

    def build() -> Dataset:
        with backend.workspace():
            return _run(spec, readers, fitted, state.copy(), backend)

    if cache is None:
        return build()
    sources = hash_sources(spec, readers, state)

    def pack(dataset: Dataset) -> saving.Saved:
        if changed := [place for place, now in hash_sources(spec, readers, state).items() if now != sources[place]]:
            raise EventbatchError(f"{changed[0]} changed while it was read. Prepare again once it is written.")
        return dataset._pack()

    configuration = {
        "spec": pack_spec(spec),
        "fitted": fitted and saving.content_hash(fitted._pack()),
        "sources": sources,
        "release": __version__,
    }
    return cache.get(
        saving.Recipe(
            name=readable_name(given, spec),
            kind=KIND,
            configuration=configuration,
            build=build,
            pack=pack,
            unpack=lambda saved: Dataset._unpack(saved, backend, spec),
        )
    )


def _run(spec: Spec, readers: Readers, fitted: Fitted | None, state: State, backend: Backend) -> Dataset:
    """Every working array dies with this call, so the workspace can give all of their memory back."""
    check_types(spec, readers, state, backend)
    joined = join_tables(spec, readers, fitted.clock if fitted else None, backend)
    samples, built = fit_and_build(spec, joined.database, joined.samples, state, may_fit=fitted is None)
    fitted = fitted or Fitted(spec, samples.clock, state)
    contents = Contents(samples, backend, map_kept(built, backend.keep), {"spec": spec, "fitted": fitted})
    return Dataset(spec, fitted, contents, state, joined.left_out)

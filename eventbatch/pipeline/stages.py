"""Open, read, fit and store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from eventbatch.backend.protocol import Backend
from eventbatch.backend.trees import map_kept
from eventbatch.dataset import Dataset
from eventbatch.devices import open_backend
from eventbatch.fitted import Fitted, state_for
from eventbatch.fitting.state import State
from eventbatch.loading.contents import Contents
from eventbatch.pipeline.building import fit_and_build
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
) -> Dataset:
    """Do all the work that does not depend on the epoch, and keep the result on the device.

    Args:
        spec: A YAML or JSON file, a dict, or a `Spec`.
        tables: Arrow, pandas, Polars or cuDF frames by table name, in place of their `path`.
        samples: A frame in place of the samples' `path`.
        fitted: Another dataset's `.fitted`, to use in place of fitting.
        device: `"cuda"`, `"cuda:N"`, `"cpu"`, `"emulated"`, or `"auto"`, which logs what it chose.
    """
    spec = Spec.load(spec)
    readers = open_tables(spec, {} if tables is None else tables, samples)
    backend = open_backend(device)
    with backend.workspace():
        return _run(spec, readers, fitted, backend)


def _run(spec: Spec, readers: Readers, fitted: Fitted | None, backend: Backend) -> Dataset:
    """Every working array dies with this call, so the workspace can give all of their memory back."""
    state = State() if fitted is None else state_for(spec, fitted)
    check_types(spec, readers, state, backend)
    joined = join_tables(spec, readers, fitted.clock if fitted else None, backend)
    samples, built = fit_and_build(spec, joined.database, joined.samples, state, may_fit=fitted is None)
    fitted = fitted or Fitted(spec, samples.clock, state)
    contents = Contents(samples, backend, map_kept(built, backend.keep), {"spec": spec, "fitted": fitted})
    return Dataset(spec, fitted, contents, state, joined.left_out)

"""Open, read, fit and store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from eventbatch.backend.protocol import Backend
from eventbatch.backend.stores import StoredColumn
from eventbatch.dataset import Dataset
from eventbatch.devices import open_backend
from eventbatch.encodings.base import Encoder
from eventbatch.fitted import Fitted, encoders_for
from eventbatch.loading.contents import SAMPLE_INDEX, Contents
from eventbatch.pipeline.joining import Joined, join_tables
from eventbatch.pipeline.opening import Readers, check_types, open_tables
from eventbatch.spec import Spec
from eventbatch.store.fields import FittedField
from eventbatch.targets.base import TokenTarget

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
    encoders = None if fitted is None else encoders_for(spec, fitted)
    check_types(spec, readers, encoders, backend)
    joined = join_tables(spec, readers, fitted.clock if fitted else None, backend)
    database, samples = joined.database, joined.samples
    fields = _fit(spec, joined, encoders)
    fitted = fitted or Fitted(spec, samples.clock, {f.field.place: f.encoder for part in fields.values() for f in part})

    objectives = {t.input: t.objective(name) for name, t in spec.targets.items() if isinstance(t, TokenTarget)}
    built = {name: part.build(name, fields[name], objectives.get(name), database) for name, part in spec.inputs.items()}
    built |= {name: target.build(name, fields[name], database) for name, target in spec.targets.items()}

    row_numbers = StoredColumn(SAMPLE_INDEX, backend.keep(backend.xp.arange(len(samples))), np.dtype(np.int64))
    histories = {name: part.histories for name, part in built.items() if part.histories}
    columns = [row_numbers, *(column for part in built.values() for column in part.sample_columns)]
    contents = Contents(spec, fitted, samples, backend, histories, columns)
    return Dataset(contents, {name: part.id_spaces for name, part in built.items()}, joined.left_out)


def _fit(spec: Spec, joined: Joined, encoders: Mapping[str, Encoder] | None) -> dict[str, list[FittedField]]:
    """Give each field its encoder: the one in `encoders`, or else one fitted on what the fit split can see."""
    backend = joined.database.backend
    columns = {name: rows.columns for name, rows in joined.database.tables.items()}
    visible = {} if encoders else joined.database.visible_to(backend.upload(joined.samples.rows(spec.fit_split)))
    fitted: dict[str, list[FittedField]] = {}
    for name, fields in spec.fields().items():
        fitted[name] = []
        for field in fields:
            known = encoders[field.place] if encoders else None
            typed = field.typed(columns, known, backend)
            fitted[name].append(FittedField(field, known or field.fit(typed, visible, backend), typed))
    return fitted

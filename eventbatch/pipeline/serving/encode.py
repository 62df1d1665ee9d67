"""One batch from a few entities' rows. It takes the very path of training, and so has the same bits."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from eventbatch.backend.columns import Column
from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.batch import Batch
from eventbatch.devices import open_backend
from eventbatch.encode.conversion import values_of
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.join.database import Database
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.single_batch import only_batch
from eventbatch.load.store import Fingerprinted, Store
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.diagnostics import warn_of_unknown
from eventbatch.pipeline.join import join_tables
from eventbatch.pipeline.open import Readers, check_frames
from eventbatch.pipeline.serving.inference import InputsOnly
from eventbatch.pipeline.summed_types import summed_columns
from eventbatch.read import types
from eventbatch.read.clock import Clock
from eventbatch.read.fragments import Fragment
from eventbatch.read.frames import NO_ROWS, open_frame
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec
from eventbatch.spec.model import without_paths
from eventbatch.spec.resolved import ResolvedSpec

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

_log = logging.getLogger("eventbatch")


def _opened(rows: object) -> object:
    """In a list of dicts, a key that a row lacks is a missing value. With no rows, no columns are needed."""
    if rows is None or isinstance(rows, str | os.PathLike):
        return rows
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    fragment = open_frame(rows)
    return fragment if fragment.names else NO_ROWS


class Server:
    """Holds what all of a state's calls to `encode` share."""

    def __init__(self, spec: Spec, clock: Clock, state: FittedState, made_by: Mapping[str, Fingerprinted]) -> None:
        # The rows of training are never read in place of rows that were forgotten.
        self._spec = without_paths(spec)
        self._clock, self._state, self._fingerprinted = clock, state, made_by
        self._inputs = lru_cache(16)(self._cut_down)
        self._warned: set[object] = set()

    def _cut_down(self, sample_columns: tuple[str, ...]) -> InputsOnly:
        samples = self._spec.samples and self._spec.samples.for_serving()
        # A request has too few of a table's rows to count them by key.
        tables = {name: table.model_copy(update={"min_rows": {}}) for name, table in self._spec.tables.items()}
        return InputsOnly(self._spec.model_copy(update={"tables": tables, "samples": samples}), sample_columns)

    def encode(self, tables: Mapping[str, object], samples: object | None, device: str | torch.device) -> Batch:
        check_frames(self._spec.tables, tables)
        with at("samples"):
            samples = _opened(samples)
        inputs = self._inputs(tuple(samples.names) if isinstance(samples, Fragment) else ())
        frames = {}
        for name, rows in tables.items():
            with at(f"tables.{name}"):
                frames[name] = _opened(rows)
        for needed in inputs.columns:
            if (samples if needed is None else frames.get(needed)) is None:
                place = "samples" if needed is None else f"tables.{needed}"
                raise EventbatchError(f"{place}: encode() needs its rows. Give them, or [] if there are none.")
        backend = open_backend(device)
        with backend.workspace():
            store = self._build(inputs.resolved, inputs.open(frames, samples), backend)
        if not len(store.samples):
            raise EventbatchError("there is no sample, so there is no batch. Give at least one.")
        metadata = HostMetadata(store, store.samples.selected, None, 0, 0, False)
        warn_of_unknown(store.feature_store.unknown, self._warned)
        return only_batch(store, metadata, backend, unknown_rates=store.unknown_rates)

    def _build(self, spec: ResolvedSpec, readers: Readers, backend: Backend) -> Store:
        state = self._state.copy()
        joined = join_tables(spec, readers, state, self._clock, backend, Reducer())
        samples, feature_store = fit_and_build(spec, joined.database, joined.samples, state, Reducer(), may_fit=False)
        self._warn_of_types(spec, joined.database)
        return Store(samples, backend, map_device_arrays(feature_store, backend.persist), self._fingerprinted)

    def _warn_of_types(self, spec: ResolvedSpec, database: Database) -> None:
        """Warn of columns whose type is not the fitted one. These rows converted exactly, but the next may not."""
        backend = database.backend
        for field in spec.all_fields:
            for field_source in field.field_sources:
                rows = database.rows_of(field_source.table, field_source.lookup_name)
                column = rows.columns.get(field_source.column or "")
                if column is None:
                    continue
                column, encoder = values_of(column), self._state.encoders[field.key]
                is_new = self._is_new(field_source.place, column, encoder.type, backend)
                if is_new and encoder.convert(column, backend) is not column:
                    self._warn(field_source.place, column, encoder.type)
        for place, _, column in summed_columns(spec.field_sources, database):
            if place in self._state.summed and self._is_new(place, column, self._state.summed[place], backend):
                self._warn(place, column, self._state.summed[place])

    def _is_new(self, place: str, column: Column, fitted: pa.DataType, backend: Backend) -> bool:
        is_known = column.type == fitted or types.is_untyped(column) or (place, column.type) in self._warned
        return not is_known and column.has_values(backend)

    def _warn(self, place: str, column: Column, fitted: pa.DataType) -> None:
        self._warned.add((place, column.type))
        now, then = types.type_name(column.type), types.type_name(fitted)
        _log.warning("%s: holds %s, and was fitted on %s. These rows convert exactly.", place, now, then)

"""Make the tensors of one sample, whose keys, dtypes and ranks are those of every batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Tensors
from eventbatch.devices import open_backend
from eventbatch.encode.conversion import column_of, in_shape
from eventbatch.encode.encodings.keys import Keys
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError
from eventbatch.features.layouts.base import Layout
from eventbatch.fitted import Fitted, state_of
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.sample_options import Samples
from eventbatch.load.assembler import Assembler
from eventbatch.load.batch_shapes import BatchShapes
from eventbatch.load.options import Batching
from eventbatch.load.plan import Plan
from eventbatch.load.store import Store
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.join import join_tables
from eventbatch.pipeline.open import open_tables
from eventbatch.read.frames import NO_ROWS
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec

_ENTITY, _CUTOFF = "blank entity", "blank cut-off"


@dataclass(frozen=True)
class Probe:
    tensors: Tensors
    layouts: Mapping[str, Layout]
    """By input, for those that have one."""
    of_samples: frozenset[BatchKey]
    """The tensors that are stored with a row for each sample."""


def probe_store(store: Store, layouts: Mapping[str, Any]) -> Probe:
    """Gather the first sample of a store, in the layouts that a loader would be given."""
    member = next((member for member in store.members if len(member)), None)
    if member is None:
        raise EventbatchError("the dataset has no samples. Describe its `fitted` state.")
    rows = member.samples.selected[:1]
    checked = BatchShapes(member, Batching(batch_size=1, layouts=dict(layouts)), rows).layouts
    tensors = Assembler(member, Plan(rows, np.array([0, 1])), checked, 0, 0).tensors(0)
    return Probe(tensors, checked, frozenset(column.batch_key for column in member.sample_columns))


def blank_store(fitted: Fitted) -> Store:
    """Build the inputs and targets of one sample that has no value but its key and cut-off, from empty tables."""
    spec = resolve(_with_plain_samples(fitted.spec))
    tables = dict.fromkeys(spec.tables, NO_ROWS)
    columns = open_tables(spec, tables, NO_ROWS)[SAMPLES].source.named
    sample = {name: pa.nulls(1) for name in columns} | {_ENTITY: [0], _CUTOFF: [0]}

    backend, state = open_backend("cpu"), state_of(fitted).copy()
    with backend.workspace():
        joined = join_tables(spec, open_tables(spec, tables, sample), state, fitted.clock, backend, Reducer())
        _restore_lists(spec, joined.database, state)
        samples, features = fit_and_build(spec, joined.database, joined.samples, state, Reducer(), may_fit=False)
        return Store(samples, backend, map_device_arrays(features, backend.persist), {})


def _with_plain_samples(spec: Spec) -> Spec:
    """Return the spec with samples that are the rows of a frame, and with nothing that describes a file's columns."""
    undeclared: dict[str, object] = {"types": {}, "null_spellings": ()}
    tables = {name: table.model_copy(update=undeclared | {"min_rows": {}}) for name, table in spec.tables.items()}

    samples = spec.samples.for_serving() if spec.samples else Samples(entity=_ENTITY)
    changes = undeclared | {"entity": _ENTITY, "id": None, "passthrough": ()}
    if samples.time is not None:
        unit = "ticks" if resolve(spec).counts_ticks else "s"
        changes |= {"time": _CUTOFF, "time_unit": unit, "time_format": None, "timezone": None}
    return spec.model_copy(update={"samples": samples.model_copy(update=changes), "tables": tables})


def _restore_lists(spec: ResolvedSpec, database: Database, state: FittedState) -> None:
    """A column of nulls holds single values. Make lists again of the candidates and items that were lists."""
    columns = database.samples.columns
    for field in spec.all_fields:
        for source in field.field_sources:
            if source.table is SAMPLES and source.column in columns and isinstance(field.encoding, Keys):
                column = column_of(source, database)
                columns[source.column] = in_shape(source, column, state.shapes[field.place], database.backend)

"""Open every source, and find what is wrong with the spec before any long work."""

import os
from collections.abc import Collection, Iterable, Mapping

from eventbatch.backend.protocol import Backend
from eventbatch.encode.conversion import for_encoder, for_fitting, values_of
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.join.database import SAMPLES
from eventbatch.join.key_columns import spell_uuids_beside_text
from eventbatch.join.readers import Readers, in_use, open_readers, read_heads
from eventbatch.pipeline.lookup_tables import open_lookup_tables
from eventbatch.pipeline.windows import want_window_columns
from eventbatch.read.frames import open_frame
from eventbatch.read.table_slice import TableSlice
from eventbatch.spec.resolved import ResolvedSpec

__all__ = ["Readers", "check_frames", "check_types", "open_tables"]


def check_frames(declared: Collection[str], frames: object) -> None:
    if not isinstance(frames, Mapping):
        raise EventbatchError(f"tables: expected frames by table name, got {type(frames).__name__}.")
    for name in frames:
        if name not in declared:
            raise EventbatchError(f"tables: the spec has no table {name!r} {choices(name, declared)}")


def open_tables(spec: ResolvedSpec, frames: Mapping[str, object], samples: object | None) -> Readers:
    """Check that files and columns exist. Return a reader for the samples and for each table that an input uses."""
    check_frames(spec.tables, frames)
    readers = open_readers(spec.schema, _with_sample_frame(spec, frames, samples))
    _open_samples(spec, readers)

    for field_source in spec.field_sources:
        if field_source.table not in readers:
            continue
        readers[field_source.table].use(joined=field_source.view is None)
        for column in field_source.columns:
            readers[field_source.table].want(column, field_source.place)
    for name, table in spec.tables.items():
        for key, named in (("ties", table.ties.column), ("group", table.group)):
            if named is not None:
                readers[name].want(named, f"tables.{name}.{key}")
    want_window_columns(spec, readers)
    open_lookup_tables(spec, readers)
    used = in_use(readers)
    spell_uuids_beside_text(used)
    return used


def _with_sample_frame(
    spec: ResolvedSpec, frames: Mapping[str, object], frame: object | None
) -> dict[str | None, object]:
    """Return all frames by table. Samples that are made from a table read its rows."""
    given: dict[str | None, object] = {SAMPLES: frame}
    given.update(frames.items())
    if spec.samples is None and frame is not None:
        raise EventbatchError(
            "samples: a frame was given, but the spec has no `samples`. Name its `entity` and `time`."
        )
    table = spec.samples.table if spec.samples else None
    if table is not None:
        if frame is not None:
            raise EventbatchError(
                f"samples: a frame was given, but the spec makes them from {table!r}. Give it under `tables`, or to "
                "score these rows alone pass inference=True."
            )
        rows = frames.get(table)
        if not isinstance(rows, str | os.PathLike | TableSlice | None):
            # A stream gives its rows only once.
            with at(f"tables.{table}"):
                rows = open_frame(rows)
        given |= {table: rows, SAMPLES: rows}
    return given


def _open_samples(spec: ResolvedSpec, readers: Readers) -> None:
    options = spec.samples
    if options is None:
        return
    reader = readers[SAMPLES]
    reader.use(joined=False)
    for name in (options.table, options.active.table if options.active else None):
        if name is not None:
            readers[name].use(joined=True)
    if isinstance(options.split, str):
        reader.want(options.split, "samples.split")
    for key, columns in (("id", [] if options.id is None else [options.id]), ("passthrough", options.passthrough)):
        for column in columns:
            ask = reader.want if column in options.derive else reader.source.check
            ask(column, f"samples.{key}")


def check_types(fields: Iterable[Field], readers: Readers, state: FittedState, backend: Backend) -> None:
    """Put the first rows of each table through the same conversions as the whole will get."""
    heads = read_heads(readers, state.compared, backend)
    for field in fields:
        uses = []
        for source in field.field_sources:
            if not source.aggregate and source.column in heads[source.table]:
                uses.append((source, values_of(heads[source.table][source.column])))
        encoder = state.encoders.get(field.key)
        if encoder:
            for field_source, column in uses:
                for_encoder(field_source, column, encoder, backend)
        elif uses:
            for_fitting(uses, backend)

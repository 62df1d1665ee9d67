"""Cut a spec down to what its inputs need, so that data with no labels will do."""

import os
from collections.abc import Collection, Mapping
from typing import TypeVar

from eventbatch.errors import at
from eventbatch.join.database import SAMPLES
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Schema
from eventbatch.join.table_options import Linked
from eventbatch.pipeline.open import Readers, check_frames, open_tables
from eventbatch.read.frames import NO_ROWS, open_frame
from eventbatch.read.names import folded
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve

_Options = TypeVar("_Options", bound=FileOptions)


def _declaring(options: _Options, columns: Collection[str]) -> _Options:
    """Drop what is declared of other columns, since they need not be there."""
    kept = {}
    for key in ("types", "null_spellings"):
        by_column = getattr(options, key)
        if isinstance(by_column, dict):
            kept[key] = {name: value for name, value in by_column.items() if name in columns}
    return options.model_copy(update=kept)


def _with_declared(spec: Spec, columns: Mapping[str | None, Collection[str]]) -> Spec:
    tables = {name: _declaring(table, columns.get(name, ())) for name, table in spec.tables.items()}
    samples = spec.samples and _declaring(spec.samples, columns.get(SAMPLES, ()))
    return spec.model_copy(update={"tables": tables, "samples": samples})


def _blank(spec: Spec) -> Readers:
    """Open the spec on tables with no rows, to find which columns and links it reads."""
    given = NO_ROWS if spec.samples and spec.samples.table is None else None
    return open_tables(resolve(_with_declared(spec, {})), dict.fromkeys(spec.tables, NO_ROWS), given)


def _with_followed_links(spec: Spec, readers: Readers) -> Spec:
    """Drop the links and the derived columns that only labels took, since their columns need not be there."""
    used = {column for reader in readers.values() for column in reader.derived_in_use}

    def kept(name: str | None, options: Linked) -> Linked:
        if name in readers:
            links = {key: link for key, link in options.links.items() if key in readers[name].followed}
        else:
            links = {key: link for key, link in options.links.items() if not link.many}
        derive = {column: text for column, text in options.derive.items() if (name, column) in used}
        return options.model_copy(update={"links": links, "derive": derive})

    tables = {name: kept(name, table) for name, table in spec.tables.items()}
    return spec.model_copy(update={"tables": tables, "samples": spec.samples and kept(SAMPLES, spec.samples)})


def metadata_sources(spec: Spec, name: str) -> list[str]:
    """List the samples' stored columns that a split, id or pass-through column needs: itself, unless it is derived."""
    schema = Schema(spec.tables, spec.samples)
    if name not in schema.options[SAMPLES].derive:
        return [name]
    return [read for read in schema.stored_in(SAMPLES, name) if not schema.hops(SAMPLES, read)]


def _with_metadata_among(spec: Spec, samples: Samples, columns: Collection[str]) -> Samples:
    """Drop the split, id and pass-through columns that are not there."""
    present = set(map(folded, columns))

    def is_there(name: str) -> bool:
        return present.issuperset(map(folded, metadata_sources(spec, name)))

    changes: dict[str, object] = {"passthrough": tuple(filter(is_there, samples.passthrough))}
    for key in ("split", "id"):
        name = getattr(samples, key)
        if isinstance(name, str) and not is_there(name):
            changes[key] = None
    return samples.model_copy(update=changes)


class InputsOnly:
    """A spec with no targets and nothing random. `columns` has what it reads, for each table that it reads."""

    def __init__(self, spec: Spec, sample_columns: Collection[str]) -> None:
        inputs = {name: part.for_inference() for name, part in spec.inputs.items()}
        samples = spec.samples and _with_metadata_among(spec, spec.samples, sample_columns)
        spec = spec.model_copy(update={"inputs": inputs, "targets": {}, "samples": samples})
        spec = _with_followed_links(spec, _blank(spec))
        blank = _blank(spec)
        self.columns = {name: reader.source.named for name, reader in blank.items()}
        self.spec = _with_declared(spec, self.columns)
        self.resolved = resolve(self.spec)

    def open(self, tables: Mapping[str, object], samples: object | None) -> Readers:
        unread = {name: NO_ROWS for name in self.spec.tables if name not in self.columns}
        return open_tables(self.resolved, {**tables, **unread}, samples)


def _with_names(place: str, options: FileOptions, frame: object | None) -> tuple[object | None, list[str]]:
    if not (frame is None or isinstance(frame, str | os.PathLike)):
        # A stream gives its rows only once, and the samples are opened twice.
        with at(place):
            frame = open_frame(frame)
    return frame, Source(place, _declaring(options, ()), frame).names


def open_inputs(spec: Spec, tables: Mapping[str, object], samples: object | None) -> tuple[InputsOnly, Readers]:
    """Cut the spec down to its inputs, and open only what those read."""
    check_frames(spec.tables, tables)
    names: list[str] = []
    if spec.samples and spec.samples.table is not None and samples is not None:
        # With no frame the samples are generated as ever. With one, each of its rows is a sample.
        spec = spec.model_copy(update={"samples": spec.samples.for_serving()})
    table = spec.samples.table if spec.samples else None
    if spec.samples and table is None:
        samples, names = _with_names("samples", spec.samples, samples)
    elif spec.samples and table is not None:
        rows, names = _with_names(f"tables.{table}", spec.samples, tables.get(table))
        tables = {**tables, table: rows}
    inputs = InputsOnly(spec, names)
    return inputs, inputs.open(tables, samples)

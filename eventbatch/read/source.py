"""A table's rows, from any number of files or from one frame."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, is_untyped, standard, to_device
from eventbatch.read.combining import combine
from eventbatch.read.files import File, find_files
from eventbatch.read.formats import open_file
from eventbatch.read.frames import open_frame
from eventbatch.read.options import FileOptions
from eventbatch.read.parts import Part


@contextmanager
def _reading(label: str) -> Iterator[None]:
    with at(label):
        try:
            yield
        except (OSError, EOFError, UnicodeError, pa.ArrowException, zipfile.BadZipFile, zlib.error) as error:
            raise EventbatchError(f"cannot be read ({error}). Repair it, or export it again as UTF-8.") from error


class Source:
    """Opening reads headers only. `want` names the columns to read, each with the place that asks for it."""

    def __init__(self, place: str, options: FileOptions, frame: object | None) -> None:
        self.place, self._types = place, options.types
        self.files: list[File] = []
        self._wanted: dict[str, str] = {}
        self._parts: list[tuple[str, Part]] = []
        rows = options.path if frame is None else frame
        if rows is None:
            raise EventbatchError(f"{place}: has no `path`, and prepare() was given no frame for it. Give one of them.")
        if isinstance(rows, str | os.PathLike):
            with at(f"{place}.path"):
                self.files = find_files(rows if isinstance(rows, str) else Path(rows), options.storage_options)
                for file in self.files:
                    with _reading(file.label):
                        self._parts.append((file.label, open_file(file, options, is_alone=len(self.files) == 1)))
        else:
            with at(place):
                self._parts.append(("the frame", open_frame(rows)))
        for name in options.types:
            self.check(name, f"{place}.types.{name}")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, part in self._parts for name in part.names))

    def check(self, name: str, place: str) -> None:
        for label, part in self._parts:
            if name not in part.names:
                part.find_all_names()
            if name not in part.names:
                raise EventbatchError(f"{place}: {label} has no column {name!r} {choices(name, part.names)}")
            if part.names.count(name) > 1:
                raise EventbatchError(f"{place}: {label} has several columns named {name!r}. Rename all but one.")

    def want(self, name: str, place: str) -> None:
        self.check(name, place)
        self._wanted.setdefault(name, place)

    def head(self, backend: Backend) -> dict[str, Column | Lists]:
        """Read a few rows of the first file, so that a wrong type shows before any long work."""
        label, part = self._parts[0]
        with at(self.place), _reading(label):
            table = part.head(list(self._wanted))
        return {name: self._to_device(name, table, backend) for name in self._wanted}

    def read(self, backend: Backend) -> dict[str, Column | Lists]:
        parts = [self._read_part(label, part, backend) for label, part in self._parts]
        columns = {}
        for name, place in self._wanted.items():
            with at(f"{place}: column {name!r}"):
                columns[name] = combine([piece for part in parts for piece in part.pop(name)], backend)
        return columns

    def read_on_host(self, names: list[str]) -> dict[str, pa.ChunkedArray]:
        """Read, in one pass, columns of any type that the device has no use for."""
        if not names:
            return {}
        with at(f"{self.place}: column {', '.join(map(repr, names))}"), _reading("the table"):
            tables = [table for _, part in self._parts for table in part.tables(names)]
            table = pa.concat_tables(tables, promote_options="permissive")
        return {name: self._typed_on_host(name, table[name], is_untyped(table.field(name))) for name in names}

    def _typed_on_host(self, name: str, values: pa.ChunkedArray, untyped: bool) -> pa.ChunkedArray:
        if name in self._types or untyped or values.type in (pa.string_view(), pa.binary_view()):
            values = standard(values.cast(getattr(values.type, "value_type", values.type))).combine_chunks()
            kind = types.infer(values, category=True) if untyped else values.type
            with at(f"{self.place}.types.{name}"):
                kind = types.DECLARABLE[self._types[name]] if name in self._types else kind
                values = pa.chunked_array([types.convert_values(values, kind, parse=True)])
        return values

    def _read_part(self, label: str, part: Part, backend: Backend) -> dict[str, Sequence[Column | Lists]]:
        with at(self.place), _reading(label):
            direct = part.read_on_device(list(self._wanted), backend)
            rest = [name for name in self._wanted if name not in direct]
            tables = part.read(rest) if rest else []
        columns: dict[str, Sequence[Column | Lists]] = {}
        columns |= {name: [self._to_device(name, table, backend) for table in tables] for name in rest}
        return columns | {name: [self._from_device(name, column, backend)] for name, column in direct.items()}

    def _from_device(self, name: str, column: Column, backend: Backend) -> Column:
        if isinstance(column, Codes):
            with at(f"{self._wanted[name]}: column {name!r}"):
                column = Codes(column.codes, standard(column.dictionary))
        return self._as_declared(name, column, backend)

    def _to_device(self, name: str, table: pa.Table, backend: Backend) -> Column | Lists:
        with at(f"{self._wanted[name]}: column {name!r}"):
            column = to_device(table[name], backend, untyped=is_untyped(table.field(name)))
        if isinstance(column, Lists):
            return replace(column, items=self._as_declared(name, column.items, backend))
        return self._as_declared(name, column, backend)

    def _as_declared(self, name: str, column: Column, backend: Backend) -> Column:
        if name not in self._types:
            return column
        with at(f"{self.place}.types.{name}"):
            return types.convert(column, types.DECLARABLE[self._types[name]], backend, parse=column.type == TEXT)

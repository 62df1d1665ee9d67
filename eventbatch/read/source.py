"""A table's rows, from any number of files or from one frame."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from eventbatch.backend.columns import Codes, Column
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, standard, to_device
from eventbatch.read.files import find_files, open_file
from eventbatch.read.frames import open_frame
from eventbatch.read.options import Rows
from eventbatch.read.parts import Part


@contextmanager
def _reading(label: str) -> Iterator[None]:
    with at(label):
        try:
            yield
        except (OSError, UnicodeError, pa.ArrowException) as error:
            raise EventbatchError(f"cannot be read ({error}). Repair it, or export it again as UTF-8.") from error


def _common_type(pieces: list[Column], backend: Backend) -> pa.DataType:
    """A file with no values has whatever type its writer guessed, and a CSV file follows the others where it can."""
    filled = [piece for piece in pieces if piece.has_values(backend)] or pieces[:1]
    kinds = [piece.type for piece in filled if not types.is_untyped(piece)]
    if kinds and all(map(pa.types.is_integer, kinds)):
        kinds += [types.infer(p.dictionary, category=True) for p in filled if isinstance(p, Codes) and p.untyped]
    return types.common_type(kinds or [TEXT])


class Source:
    """Opening reads headers only. `want` names the columns to read, each with the place that asks for it."""

    def __init__(self, place: str, options: Rows, frame: object | None) -> None:
        self.place, self._types = place, options.types
        self._wanted: dict[str, str] = {}
        self._parts: list[Part] = []
        rows = options.path if frame is None else frame
        if rows is None:
            raise EventbatchError(f"{place}: has no `path`, and prepare() was given no frame for it. Give one of them.")
        if isinstance(rows, str | os.PathLike):
            with at(f"{place}.path"):
                for path in find_files(Path(rows)):
                    with _reading(path.name):
                        self._parts.append(open_file(path))
        else:
            with at(place):
                self._parts.append(open_frame(rows))
        for name in options.types:
            self.check(name, f"{place}.types.{name}")

    def check(self, name: str, place: str) -> None:
        for part in self._parts:
            if name not in part.names:
                raise EventbatchError(f"{place}: {part.label} has no column {name!r} {choices(name, part.names)}")
            if part.names.count(name) > 1:
                raise EventbatchError(f"{place}: {part.label} has several columns named {name!r}. Rename all but one.")

    def want(self, name: str, place: str) -> None:
        self.check(name, place)
        self._wanted.setdefault(name, place)

    def head(self, backend: Backend) -> dict[str, Column]:
        """Read a few rows of the first file, so that a wrong type shows before any long work."""
        part = self._parts[0]
        with at(self.place), _reading(part.label):
            table = part.head(list(self._wanted))
        return {name: self._to_device(part, name, table[name], backend) for name in self._wanted}

    def read(self, backend: Backend) -> dict[str, Column]:
        parts = [self._read_part(part, backend) for part in self._parts]
        columns = {}
        for name, place in self._wanted.items():
            pieces = [part.pop(name) for part in parts]
            with at(f"{place}: column {name!r}"):
                if len({piece.type for piece in pieces}) > 1:
                    kind = _common_type(pieces, backend)
                    pieces = [piece if piece.type == kind else types.convert(piece, kind, backend) for piece in pieces]
            columns[name] = types.concatenate(pieces, backend)
        return columns

    def read_on_host(self, names: list[str]) -> dict[str, pa.ChunkedArray]:
        """Read, in one pass, columns of any type that the device has no use for."""
        if not names:
            return {}
        with at(f"{self.place}: column {', '.join(map(repr, names))}"), _reading("the table"):
            table = pa.concat_tables([part.read(names) for part in self._parts], promote_options="permissive")
        return {name: self._typed_on_host(name, table[name]) for name in names}

    def _typed_on_host(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if name in self._types or self._parts[0].untyped or values.type in (pa.string_view(), pa.binary_view()):
            values = standard(values.cast(getattr(values.type, "value_type", values.type))).combine_chunks()
            kind = types.infer(values, category=True) if self._parts[0].untyped else values.type
            with at(f"{self.place}.types.{name}"):
                kind = types.DECLARABLE[self._types[name]] if name in self._types else kind
                values = pa.chunked_array([types.convert_values(values, kind, parse=True)])
        return values

    def _read_part(self, part: Part, backend: Backend) -> dict[str, Column]:
        with at(self.place), _reading(part.label):
            direct = part.read_on_device(list(self._wanted), backend)
            rest = [name for name in self._wanted if name not in direct]
            table = part.read(rest) if rest else {}
        columns = {name: self._to_device(part, name, table[name], backend) for name in rest}
        return columns | {name: self._from_device(name, column, backend) for name, column in direct.items()}

    def _from_device(self, name: str, column: Column, backend: Backend) -> Column:
        if isinstance(column, Codes):
            with at(f"{self._wanted[name]}: column {name!r}"):
                column = Codes(column.codes, standard(column.dictionary))
        return self._as_declared(name, column, backend)

    def _to_device(self, part: Part, name: str, values: pa.ChunkedArray, backend: Backend) -> Column:
        with at(f"{self._wanted[name]}: column {name!r}"):
            column = to_device(values, backend, untyped=part.untyped)
        return self._as_declared(name, column, backend)

    def _as_declared(self, name: str, column: Column, backend: Backend) -> Column:
        if name not in self._types:
            return column
        with at(f"{self.place}.types.{name}"):
            return types.convert(column, types.DECLARABLE[self._types[name]], backend, parse=column.type == TEXT)

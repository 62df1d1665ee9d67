"""A table's rows, from any number of files or from one frame."""

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.read import memory
from eventbatch.read.arrow import TEXT, check_usable, is_untyped, standard, to_device
from eventbatch.read.as_trained import ReadAs, as_trained
from eventbatch.read.combining import combine, combine_on_host
from eventbatch.read.date_text import without_ambiguous_dates
from eventbatch.read.declared import Declared
from eventbatch.read.errors import BadValueError, reading
from eventbatch.read.extensions import is_uuid, times_as_text
from eventbatch.read.files import File
from eventbatch.read.formats import open_file
from eventbatch.read.fragments import HEAD_ROWS
from eventbatch.read.frames import NO_ROWS, open_frame
from eventbatch.read.look_alikes import look_alikes, respelled_names
from eventbatch.read.names import NamedFragment, folded
from eventbatch.read.options import FileOptions, SourceOptions
from eventbatch.read.table_folders import find_table_files
from eventbatch.read.table_slice import TableSlice

_log = logging.getLogger("eventbatch")

_FILES_MEASURED = 4
_FIRST_BYTES = 2**16
_BEST_COMPRESSION = 1000


class Source:
    """Opening reads headers only. `want` names the columns to read, each with the place that asks for it."""

    def __init__(self, place: str, options: FileOptions, frame: object | None) -> None:
        self.place, self._options = place, options
        self.files: list[File] = []
        self.file_sizes: list[int] = []
        """The number of rows of each file, or of the frame, once they have been read."""
        self.trained: Mapping[str, ReadAs] = {}
        """In inference, how its columns were read in training. They are then read in the same way."""
        self.requests: np.ndarray | None = None
        """Where it holds the rows of several requests, each row's request. See `join/request_keys.py`."""
        self._wanted: dict[str, str] = {}
        self._checked: dict[str, None] = {}
        self.read_by_expressions: set[str] = set()
        """These columns may hold times of day and durations too, which are given as text."""
        self._fragments: list[NamedFragment] = []
        self._has_any_column = frame is NO_ROWS or isinstance(frame, TableSlice)
        self._table_slice = frame if isinstance(frame, TableSlice) else None
        rows = options.path if frame is None else frame
        if rows is None:
            raise EventbatchError(f"{place}: has no `path`, and prepare() was given no frame for it. Give one of them.")
        if frame is None or isinstance(rows, str | os.PathLike):
            paths: dict[str | None, Any] = rows if isinstance(rows, dict) else {None: rows}
            for split, path in paths.items():
                with at(f"{place}.path" if split is None else f"{place}.path.{split}"):
                    self._open_files(path if isinstance(path, str) else Path(path), split)
            if not self.files:
                # All rows of a Delta table may have been deleted.
                self._has_any_column = True
                self._fragments.append(NamedFragment("the table", NO_ROWS, {}))
        else:
            with at(place):
                frames = self._table_slice.tables if self._table_slice else [rows]
                self._fragments += [NamedFragment("the frame", open_frame(each), {}) for each in frames]
        for key, names in {"types": options.types, "null_spellings": options.null_spellings}.items():
            for name in names if isinstance(names, dict) else ():
                self.check(name, f"{place}.{key}.{name}")

    def _open_files(self, path: str | Path, split: str | None) -> None:
        """Add the files of a path. Those of one `split` of the samples get a column that names it."""
        files = find_table_files(path, self._options)
        for file in files:
            with reading(file.label):
                fragment = open_file(file, self._options, is_alone=len(files) == 1)
            constants = file.partitions
            if split is not None:
                column = vars(self._options)["split"] or "split"
                if folded(column) in map(folded, fragment.names):
                    raise EventbatchError(f"{file.label} has a column {column!r} already. Give `split` another name.")
                constants |= {column: split}
                # The label is part of the files' hash, which must change when two splits swap their files.
                file = replace(file, label=f"{split}/{file.label}")
            self.files.append(file)
            self._fragments.append(NamedFragment(file.label, fragment, constants))

    @property
    def names(self) -> list[str]:
        """The columns of all files. Those of a JSON Lines file are the keys of its first lines."""
        return list(dict.fromkeys(name for fragment in self._fragments for name in fragment.names if name))

    @property
    def named(self) -> list[str]:
        """The columns that the spec names."""
        return list(self._checked)

    @property
    def wanted(self) -> list[str]:
        """Those of them that `read` gives."""
        return list(self._wanted)

    @property
    def places(self) -> Mapping[str, str]:
        """The `wanted` columns, each with the place in the spec that asks for it."""
        return self._wanted

    def check(self, name: str, place: str) -> None:
        """Raise an error for a column that no file has."""
        with at(place):
            lacking = [fragment for fragment in self._fragments if fragment.find(name) is None]
        if len(lacking) == len(self._fragments) and not self._has_any_column:
            first = lacking[0]
            raise EventbatchError(
                f"{place}: {first.label} has no column {name!r} {choices(name, self.names)}{first.hint(name)}"
            )
        self._checked[name] = None
        if Declared.of(name, self._options).type == TEXT:
            self.spell_uuids(name)

    def types_of(self, name: str) -> set[pa.DataType]:
        """Return the types that the files give a column. A text file's columns count as text."""
        with at(self.place):
            return {fragment.type_of(name) for fragment in self._fragments}

    def spell_uuids(self, name: str) -> None:
        """Read a column's UUIDs, if it has any, as text."""
        for fragment in self._fragments:
            if is_uuid(fragment.type_of(name)):
                fragment.spelled_uuids.add(name)

    @property
    def spelled_uuids(self) -> list[str]:
        return sorted({name for fragment in self._fragments for name in fragment.spelled_uuids})

    def split(self) -> Iterator["Source"]:
        """Yield a source for each file, or the one frame, that reads the same columns."""
        for number, fragment in enumerate(self._fragments):
            alone = copy.copy(self)
            alone._fragments = [fragment]  # noqa: SLF001
            alone.files = self.files[number : number + 1]
            yield alone

    @property
    def row_group_count(self) -> int:
        """How many row groups its first file has. A format that has none counts as one."""
        return max(len(self._fragments[0].row_group_offsets) - 1, 1)

    def row_groups(self, start: int, stop: int) -> "Source":
        """Return a source whose `batches` are those of these row groups of its one Parquet file."""
        (fragment,) = self._fragments
        some = copy.copy(self)
        some._fragments = [fragment.row_groups(start, stop)]  # noqa: SLF001
        return some

    def named_columns(self, max_bytes: int | None = None) -> Iterator[pa.Table]:
        """Yield every column that the spec names, as the source has it."""
        for fragment in self._fragments:
            with reading(fragment.label):
                yield from fragment.tables(self.named, max_bytes)

    def want(self, name: str, place: str) -> None:
        self.check(name, place)
        if name in self._wanted:
            return
        for fragment in self._fragments:
            # Checks on the spec, such as that no input is a label, compare names as they are written.
            for other in (other for other in self._wanted if fragment.find(other) == fragment.find(name) is not None):
                raise EventbatchError(f"{place}: {name!r} is {other!r} at {self._wanted[other]}. Spell it one way.")
        lacking = [each.label for each in self._fragments if each.find(name) is None and each.names]
        if lacking:
            files = f"{len(lacking)} of {len(self._fragments)} files, such as {lacking[0]}"
            _log.warning("%s: there is no column %r in %s. Their rows count as missing.", place, name, files)
        self._wanted[name] = place

    @contextmanager
    def at(self, name: str, place: str) -> Iterator[None]:
        """Put the place, the file and the column in front of any error about a column's values."""
        try:
            yield
        except EventbatchError as error:
            label = self.holder(name, error.value if isinstance(error, BadValueError) else None)
            error.args = (": ".join(filter(None, [place, label, f"column {name!r}", str(error)])),)
            raise

    def holder(self, name: str, value: object) -> str:
        """Name a file whose column holds `value`, or give nothing."""
        if len(self.files) < 2 or value is None:
            return self.files[0].label if len(self.files) == 1 else ""
        for fragment in self._fragments:
            with suppress(EventbatchError), reading(fragment.label):
                if any(pc.index(table[name].cast(TEXT), str(value)).as_py() >= 0 for table in fragment.tables([name])):
                    return fragment.label
        return ""

    def memory_needed(self) -> int:
        """Estimate the bytes that reading the wanted columns takes, from a few files' first rows or metadata."""
        sizes = [file.size() for file in self.files] or [1]
        largest = sorted(range(len(sizes)), key=sizes.__getitem__)[-_FILES_MEASURED:] if self._wanted else []
        needed = 0
        for fragment in (self._fragments[number] for number in largest):
            with at(self.place), reading(fragment.label):
                needed += fragment.estimate_size(self.wanted)[1]
        return needed * sum(sizes) // max(sum(sizes[number] for number in largest), 1)

    def _check_memory(self) -> None:
        available = None if all(fragment.is_tiny for fragment in self._fragments) else memory.available_bytes()
        if available is None or 0 < sum(file.size() for file in self.files) * _BEST_COMPRESSION < available:
            return
        task = f"{self.place}: reading {', '.join(self._wanted):.200}"
        remedy = "Name fewer columns or files, or give `prepare` a `cache` and a `memory_limit`."
        memory.check_fits(self.memory_needed(), task, remedy, free=available)

    def head(self, backend: Backend) -> dict[str, Column | Lists]:
        """Read a few rows of the first file, so that a wrong type shows before any long work."""
        fragment, options = self._fragments[0], self._options
        with at(self.place), reading(fragment.label):
            table = fragment.head(self.wanted)
            if not len(table) and (self._may_lack_time_unit(table) or self.read_by_expressions):
                # A Parquet file's head has only the types. That error shows a value, and text may spell dates.
                table = next(fragment.tables(self.wanted, _FIRST_BYTES))
        columns = {name: self._to_device(fragment, name, table, backend) for name in self._wanted}
        has_more = len(table) >= HEAD_ROWS or len(self._fragments) > 1
        if has_more and isinstance(options, SourceOptions) and options.time and not options.time_format:
            times = columns.get(options.time)
            if isinstance(times, Codes) and times.type == TEXT:
                columns[options.time] = replace(times, dictionary=without_ambiguous_dates(times.dictionary))
        return columns

    def _may_lack_time_unit(self, head: pa.Table) -> bool:
        options = self._options
        if not isinstance(options, SourceOptions) or options.time_unit or options.time_format:
            return False
        if options.time not in head.column_names:
            return False
        kind = head[options.time].type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))

    def read(self, backend: Backend) -> dict[str, Column | Lists]:
        """Read the wanted columns of all files onto the device."""
        self._check_memory()
        by_fragment = [self._read_fragment(fragment, backend) for fragment in self._fragments]
        self.file_sizes = [sum(map(len, next(iter(pieces.values()), ()))) for pieces in by_fragment]
        columns = {}
        for name, place in self._wanted.items():
            with self.at(name, place):
                columns[name] = combine([piece for pieces in by_fragment for piece in pieces.pop(name)], backend)
            if self._table_slice:
                columns[name] = self._table_slice.without_examples(columns[name])
            is_split = name == getattr(self._options, "split", None)
            pair = respelled_names(columns[name]) if is_split else look_alikes(columns[name])
            if pair:
                _log.warning("%s: column %r holds both %a and %a, which stay apart. Respell one.", place, name, *pair)
        return columns

    def batches(self, max_bytes: int, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Stream `names` or the wanted columns, about `max_bytes` at a time, with the types that each file gives them.

        `arrow.is_untyped(field)` says which are untyped text. Values are as the file has them: give a table back to a
        `Source` with the same options, and it applies `types`, `null_spellings` and `decimal_mark`.
        """
        for fragment in self._fragments:
            with at(self.place), reading(fragment.label):
                for table in fragment.tables(names or self.wanted, max_bytes):
                    for field in (field for field in table.schema if field.name in self._wanted):
                        with at(f"column {field.name!r}"):
                            check_usable(self.values_in(table[:0], field.name).type)
                    rows = max(len(table) * max_bytes // max(table.nbytes, 1), 1)
                    yield from (table.slice(first, rows) for first in range(0, len(table), rows))

    def read_on_host(self, names: list[str]) -> dict[str, pa.ChunkedArray]:
        """Read, in one pass, columns of any type that the device has no use for."""
        tables, columns = [], {}
        for fragment in self._fragments if names else ():
            with at(self.place), reading(fragment.label):
                tables += fragment.read(names)
        for name in names:
            with self.at(name, self.place), reading("the table"):
                values, untyped = combine_on_host([(table[name], is_untyped(table.field(name))) for table in tables])
                columns[name] = Declared.of(name, self._options).on_host(values, untyped=untyped)
        if self._table_slice:
            return {name: values[self._table_slice.examples :] for name, values in columns.items()}
        return columns

    def _read_fragment(self, fragment: NamedFragment, backend: Backend) -> dict[str, Sequence[Column | Lists]]:
        with at(self.place), reading(fragment.label):
            direct = fragment.read_on_device(self.wanted, backend)
            rest = [name for name in self._wanted if name not in direct]
            tables = fragment.read(rest) if rest else []
        columns: dict[str, Sequence[Column | Lists]] = {}
        columns |= {name: [self._to_device(fragment, name, table, backend) for table in tables] for name in rest}
        for name, column in direct.items():
            if isinstance(column, Codes):
                with self._in(fragment, name, self._wanted[name]):
                    column = Codes(column.codes, standard(column.dictionary))
            declared = self._as_declared(fragment, name, column, backend, is_written=False)
            columns[name] = [self._as_trained(name, declared, backend)]
        return columns

    def _in(self, fragment: NamedFragment, name: str, place: str) -> AbstractContextManager[None]:
        return reading(f"{place}: {fragment.label}: column {name!r}" if self.files else f"{place}: column {name!r}")

    def values_in(self, table: pa.Table, name: str) -> pa.ChunkedArray:
        """Take a column from a table of this source, in a type that can go to the device if it is usable at all."""
        return times_as_text(table[name]) if name in self.read_by_expressions else table[name]

    def _to_device(self, fragment: NamedFragment, name: str, table: pa.Table, backend: Backend) -> Column | Lists:
        untyped = is_untyped(table.field(name))
        with self._in(fragment, name, self._wanted[name]):
            column = to_device(self.values_in(table, name), backend, untyped=untyped)
        column = self._as_declared(fragment, name, column, backend, is_written=untyped)
        return self._as_trained(name, column, backend)

    def _as_trained(self, name: str, column: Column | Lists, backend: Backend) -> Column | Lists:
        if name not in self.trained:
            return column
        with self.at(name, self._wanted[name]):
            return as_trained(column, self.trained[name], Declared.of(name, self._options).decimal_mark, backend)

    def _as_declared(
        self, fragment: NamedFragment, name: str, column: Column | Lists, backend: Backend, *, is_written: bool
    ) -> Column | Lists:
        if not (self._options.types or self._options.null_spellings or self._options.decimal_mark):
            return column
        with self._in(fragment, name, f"{self.place}.types.{name}"):
            return Declared.of(name, self._options).on_device(column, backend, is_written=is_written)

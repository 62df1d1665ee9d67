"""Name a folder's tables, and profile the first rows of each."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import is_untyped, to_device
from eventbatch.read.combining import combine
from eventbatch.read.source import Source
from eventbatch.tools.init.columns import Profile, unusable
from eventbatch.tools.init.folders import ANY_NUMBER, FORMATS, format_of, open_table, table_paths
from eventbatch.tools.init.profiling import profile_of
from eventbatch.tools.init.words import words_of

MOST_ROWS = 200_000

_BYTES_AT_ONCE = 2**24


@dataclass(eq=False)
class Surveyed:
    name: str
    path: Path
    label: str
    """Its path below the folder."""
    format: str | None
    """The format that its first file's name shows."""
    file_keys: dict[str, str]
    """What a spec must say for its files to be read."""
    columns: list[Profile]
    rows: int
    """How many were read."""

    @property
    def is_cut_short(self) -> bool:
        return self.rows >= MOST_ROWS

    def column(self, name: str) -> Profile | None:
        return next((column for column in self.columns if column.is_named(name)), None)


class Place(NamedTuple):
    """A column, with the table that it is in."""

    table: Surveyed
    column: Profile

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column.name}"


def _reason(error: EventbatchError) -> str:
    return re.sub(r"^((\.path)?: )+", "", str(error))


def _first_rows(source: Source) -> list[pa.Table]:
    pieces = []
    rows = 0
    for piece in source.named_columns(_BYTES_AT_ONCE):
        pieces.append(piece[: MOST_ROWS - rows])
        rows += len(pieces[-1])
        if rows == MOST_ROWS:
            break
    if not rows:
        raise EventbatchError("it has no rows.")
    return pieces


def _profiled(name: str, pieces: list[pa.Table], *, is_json: bool) -> Profile:
    backend = open_backend("cpu")
    try:
        parts = [to_device(piece[name], backend, untyped=is_untyped(piece.field(name))) for piece in pieces]
        return profile_of(name, combine(parts, backend), backend, is_json=is_json)
    except EventbatchError as error:
        return unusable(name, str(error))


def _surveyed(path: Path, label: str) -> Surveyed:
    source, file_keys = open_table(path)
    file_format = format_of(source.files[0].label) if source.files else None
    unreadable = {}
    for name in source.names:
        try:
            source.check(name, "")
        except EventbatchError as error:
            unreadable[name] = unusable(name, _reason(error))
    pieces = _first_rows(source)
    columns = [unreadable.get(name) or _profiled(name, pieces, is_json=file_format == "json") for name in source.names]
    return Surveyed(_name_of(path), path, label, file_format, file_keys, columns, sum(map(len, pieces)))


def _name_of(path: Path) -> str:
    stem = path.absolute().name.partition(".")[0]
    return "_".join(words_of(stem.replace(ANY_NUMBER, ""))) or "table"


def _is_copy(table: Surveyed, other: Surveyed) -> bool:
    """Say whether two tables hold the same rows in two formats. Only integers and times compare across formats."""
    if table.format == other.format or table.rows != other.rows or len(table.columns) != len(other.columns):
        return False
    for column in table.columns:
        twin = other.column(column.name)
        if twin is None:
            return False
        if column.times and twin.times and column.times.whole.max() // 10**6 != twin.times.whole.max() // 10**6:
            return False
        if column.kind == twin.kind == "integer" and (twin.find(column.hashes) < 0).any():
            return False
    return True


def _without_copies(tables: list[Surveyed], left_out: dict[str, str]) -> list[Surveyed]:
    preference = [*FORMATS, None]
    kept: list[Surveyed] = []
    for table in sorted(tables, key=lambda table: preference.index(table.format)):
        originals = [other for other in kept if _is_copy(table, other)]
        if originals:
            left_out[table.label] = f"it is {originals[0].label} in another format."
        else:
            kept.append(table)
    return [table for table in tables if table in kept]


def _make_names_distinct(tables: list[Surveyed]) -> None:
    """Tell tables of one name apart by their folder, or by a suffix that is no format, as in `shop.inter`."""
    first_names = [table.name for table in tables]
    taken = set()
    for table in tables:
        if first_names.count(table.name) > 1 and table.file_keys:
            table.name = "_".join(words_of(table.path.name))
        if table.name in taken and "/" in table.label:
            table.name = f"{_name_of(table.path.parent)}_{table.name}"
        while table.name in taken:
            table.name += "_"
        taken.add(table.name)


def survey(folder: Path) -> tuple[list[Surveyed], dict[str, str]]:
    """Return the tables, and why each other file is left out."""
    try:
        paths = [folder] if folder.is_file() else table_paths(folder)
    except OSError as error:
        raise EventbatchError(f"cannot list {folder} ({error.strerror}). Name a folder of tables.") from error
    tables = []
    left_out = {}
    for path in paths:
        label = path.name if path == folder else path.relative_to(folder).as_posix()
        try:
            tables.append(_surveyed(path, label))
        except EventbatchError as error:
            left_out[label] = _reason(error).removeprefix(f"{path.name}: ")
    if not tables:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in left_out.items())
        raise EventbatchError(f"{folder} has no table to read. Name a folder of CSV, Parquet or like files.{reasons}")
    tables = _without_copies(tables, left_out)
    _make_names_distinct(tables)
    return tables, left_out

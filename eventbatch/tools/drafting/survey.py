"""Find a folder's tables, and profile the first rows of each."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import is_untyped, to_device
from eventbatch.read.combining import combine
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source
from eventbatch.tools.drafting.columns import Profile, profile_of, unusable
from eventbatch.tools.drafting.words import words_of

MOST_ROWS = 200_000

_BYTES_AT_ONCE = 2**24
_NOT_DATA = re.compile(r"(?i)^[._]|^(readme|licen[cs]e|changelog|sha\d+sums)|\.(md|ya?ml|html?|pdf|py|ipynb|sha\d+)$")
_SHARD_NUMBER = re.compile(r"\d+(?:[-_]\d+)*")


@dataclass(eq=False)
class Surveyed:
    name: str
    path: Path
    columns: list[Profile]
    rows: int
    """How many were read."""

    def column(self, name: str) -> Profile | None:
        return next((column for column in self.columns if column.is_named(name)), None)


def _open(path: Path) -> Source:
    return Source("", FileOptions(path=path), None)


def _reason(error: EventbatchError) -> str:
    return re.sub(r"^((\.path)?: )+", "", str(error))


def _surveyed(name: str, path: Path) -> Surveyed:
    source, backend = _open(path), open_backend("cpu")
    problems: dict[str, str] = {}
    for column in source.names:
        try:
            source.check(column, "")
        except EventbatchError as error:
            problems[column] = _reason(error)
    tables, rows = [], 0
    for table in source.named_columns(_BYTES_AT_ONCE):
        tables.append(table[: MOST_ROWS - rows])
        if (rows := rows + len(tables[-1])) == MOST_ROWS:
            break
    if not rows:
        raise EventbatchError("it has no rows.")

    def profiled(column: str) -> Profile:
        try:
            if column not in problems:
                pieces = [to_device(t[column], backend, untyped=is_untyped(t.field(column))) for t in tables]
                return profile_of(column, combine(pieces, backend), backend)
        except EventbatchError as error:
            problems[column] = str(error)
        return unusable(column, problems[column])

    return Surveyed(name, path, list(map(profiled, source.names)), rows)


def _are_one_table(paths: list[Path]) -> bool:
    try:
        return len(paths) > 1 and len({frozenset(_open(path).names) for path in paths}) == 1
    except EventbatchError:
        return False


def _places(folder: Path) -> list[Path]:
    """A subfolder is a table, and so are files with the same columns whose names differ only in their numbers."""
    entries = sorted(entry for entry in folder.iterdir() if not _NOT_DATA.search(entry.name))
    if entries and all(entry.is_dir() and "=" in entry.name for entry in entries):
        return [folder]
    groups: dict[str, list[Path]] = {}
    for entry in entries:
        stem, dot, suffixes = entry.name.partition(".")
        groups.setdefault(_SHARD_NUMBER.sub("[0-9]*", glob.escape(stem)) + dot + suffixes, []).append(entry)
    places = []
    for pattern, paths in groups.items():
        is_exact = sorted(folder.glob(pattern)) == paths
        places += [folder / pattern] if is_exact and _are_one_table(paths) else paths
    return places


def survey(folder: Path) -> tuple[list[Surveyed], dict[str, str]]:
    """Return the tables, and why each other file is left out."""
    try:
        places = [folder] if folder.is_file() else _places(folder)
    except OSError as error:
        raise EventbatchError(f"cannot list {folder} ({error.strerror}). Name a folder of tables.") from error
    tables: dict[str, Surveyed] = {}
    skipped = {}
    for path in places:
        stem = path.absolute().name.partition(".")[0].replace("[0-9]*", "")
        name = "_".join(words_of(stem)) or "table"
        while name in tables:
            name += "_"
        try:
            tables[name] = _surveyed(name, path)
        except EventbatchError as error:
            skipped[path.name] = _reason(error).removeprefix(f"{path.name}: ")
    if not tables:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in skipped.items())
        raise EventbatchError(f"{folder} has no table to read. Name a folder of CSV, Parquet or like files.{reasons}")
    return list(tables.values()), skipped

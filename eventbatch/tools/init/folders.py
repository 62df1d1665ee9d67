"""Decide which of a folder's files and subfolders make one table, and open it."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from eventbatch.errors import EventbatchError
from eventbatch.read.files import find_files
from eventbatch.read.names import folded
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source
from eventbatch.read.table_folders import is_table_folder

ANY_NUMBER = "[0-9]*"
FORMATS = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "json": (".jsonl", ".ndjson", ".json"),
}
"""The suffixes of each format. Of two copies of a table, the one whose format comes first is taken."""

_NOT_DATA = re.compile(r"(?i)^[._]|^(readme|licen[cs]e|changelog|sha\d+sums)|\.(md|ya?ml|html?|pdf|py|ipynb|sha\d+)$")
_SHARD_NUMBER = re.compile(r"\d+(?:[-_]\d+)*")


def format_of(file_name: str) -> str | None:
    """Return the format that a name shows, under any compression."""
    suffixes = Path(file_name.lower()).suffixes[-2:]
    for name, own_suffixes in FORMATS.items():
        if any(suffix in own_suffixes for suffix in suffixes):
            return name
    return None


def open_table(path: Path) -> tuple[Source, dict[str, str]]:
    """Open a table, and return the keys that a spec needs for it. Files of no known format are tried as CSV."""
    try:
        return Source("", FileOptions(path=path), None), {}
    except EventbatchError:
        if any(format_of(file.label) for file in find_files(path)):
            raise
    source = Source("", FileOptions(path=path, format="csv"), None)
    # Nearly any file passes for a CSV file of one column.
    if len(source.names) < 2:
        raise EventbatchError("its format is not known, and it does not look like CSV.")
    return source, {"format": "csv"}


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not _NOT_DATA.search(entry.name))


def _is_one_table(folder: Path) -> bool:
    """Say whether a folder's layout alone shows that it is one table, so that nothing in it is looked at apart."""
    entries = _entries(folder)
    is_partitioned = bool(entries) and all(entry.is_dir() and "=" in entry.name for entry in entries)
    return is_partitioned or is_table_folder(folder)


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in _entries(path):
        yield from _files(entry)


def _headers(files: Iterable[Path]) -> set[frozenset[str]]:
    """Return the sets of columns of the files that can be opened."""
    headers = set()
    for file in files:
        with suppress(EventbatchError):
            source, _ = open_table(file)
            headers.add(frozenset(map(folded, source.names)))
    return headers


def _has_copies(files: Iterable[Path]) -> bool:
    """Say whether two files have one name in two formats. Read as one table, they would give each row twice."""
    formats_by_stem: dict[str, set[str | None]] = {}
    for file in files:
        stem = file.name.partition(".")[0].casefold()
        formats_by_stem.setdefault(stem, set()).add(format_of(file.name))
    return any(len(formats - {None}) > 1 for formats in formats_by_stem.values())


def _holds_several_tables(path: Path) -> bool:
    """The files of one table may gain columns over time, but then one of them has them all."""
    if not path.is_dir() or _is_one_table(path):
        return False
    files = list(_files(path))
    if _has_copies(files):
        return True
    headers = _headers(files)
    return bool(headers) and frozenset().union(*headers) not in headers


def _have_the_same_columns(paths: list[Path]) -> bool:
    try:
        return len(paths) > 1 and len({frozenset(open_table(path)[0].names) for path in paths}) == 1
    except EventbatchError:
        return False


def table_paths(folder: Path) -> list[Path]:
    """Return a file, a folder or a glob for each table. A glob stands for like files with numbers in their names."""
    if _is_one_table(folder):
        return [folder]
    found = []
    groups: dict[str, list[Path]] = {}  # glob -> entries
    for entry in _entries(folder):
        if _holds_several_tables(entry):
            found += table_paths(entry)
        else:
            stem, dot, suffixes = entry.name.partition(".")
            pattern = _SHARD_NUMBER.sub(ANY_NUMBER, glob.escape(stem)) + dot + suffixes
            groups.setdefault(pattern, []).append(entry)
    for pattern, paths in groups.items():
        is_exact = sorted(folder.glob(pattern)) == paths
        if is_exact and _have_the_same_columns(paths):
            found.append(folder / pattern)
        else:
            found += paths
    return sorted(found)

"""Open a file by its format, which its first bytes or else its name show."""

from collections.abc import Callable
from typing import NamedTuple

from eventbatch.errors import EventbatchError
from eventbatch.read.csv import CsvFragment
from eventbatch.read.delta_files import DeltaFragment
from eventbatch.read.files import File
from eventbatch.read.fragments import Fragment
from eventbatch.read.ipc import IpcFragment
from eventbatch.read.json_array import JsonArrayFragment, is_json_array
from eventbatch.read.jsonl import JsonLinesFragment
from eventbatch.read.options import FileOptions
from eventbatch.read.parquet import ParquetFragment
from eventbatch.read.range_index import with_range_index


class _Format(NamedTuple):
    open: Callable[[File, FileOptions], Fragment]
    starts: tuple[bytes, ...]
    suffixes: tuple[str, ...]


def _open_json(file: File, options: FileOptions) -> Fragment:
    if is_json_array(file):
        return JsonArrayFragment(file, options)
    return JsonLinesFragment(file, options)


_FORMATS = {
    "parquet": _Format(ParquetFragment, (b"PAR1\x15", b"PAR1\x16"), (".parquet", ".pq")),
    "arrow": _Format(IpcFragment, (b"ARROW1\0\0", b"\xff\xff\xff\xff"), (".arrow", ".arrows", ".feather", ".ipc")),
    "csv": _Format(CsvFragment, (), (".csv", ".tsv", ".tab", ".psv")),
    "jsonl": _Format(_open_json, (), (".jsonl", ".ndjson", ".json")),
}


def _format_of(file: File, *, is_alone: bool) -> str:
    with file.content() as content:
        start, suffix = content.stream.read(8), content.suffix
    found = [name for name, each in _FORMATS.items() if start.startswith(each.starts)]
    found += [name for name, each in _FORMATS.items() if suffix in each.suffixes]
    # In a folder, a `.txt` file is more likely to be a note.
    if is_alone and suffix == ".txt":
        found.append("csv")
    if not found:
        raise EventbatchError(
            f"its format is not known. Give `format` ({', '.join(_FORMATS)}), "
            "or name the table's files with a glob such as `*.parquet`."
        )
    return found[0]


def open_file(file: File, options: FileOptions, *, is_alone: bool) -> Fragment:
    if file.delta is not None:
        return DeltaFragment(ParquetFragment(file, options), file.delta)
    return with_range_index(_FORMATS[options.format or _format_of(file, is_alone=is_alone)].open(file, options))

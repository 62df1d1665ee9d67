"""Folders in which a log or a manifest says which files are the table, so that reading them all would be wrong.

Delta tables and Hugging Face's `save_to_disk` folders are read by their logs. The other formats are refused by name.
"""

import json
import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from eventbatch.errors import EventbatchError
from eventbatch.read import delta_log
from eventbatch.read.errors import reading
from eventbatch.read.files import File, find_files, remotely
from eventbatch.read.options import FileOptions

_DELTA = "Delta"
_DATASET = "Hugging Face"
_DATASET_DICT = "Hugging Face splits"
_DATA_SUFFIXES = (".parquet", ".arrow", ".lance", ".orc")
"""Only such files can be part of a table format. A CSV file that is kept in the same folder is just a file."""

_MARKERS = {
    _DELTA: [delta_log.LOG_FOLDER],
    _DATASET: ["state.json", "dataset_info.json"],
    _DATASET_DICT: ["dataset_dict.json"],
    "Hudi": [".hoodie"],
    "Lance": ["_versions", "data"],
    "Paimon": ["snapshot", "manifest", "schema"],
    "Iceberg": ["metadata", "data"],
}
"""What a folder of each format holds."""


def is_table_folder(folder: Path) -> bool:
    """Say whether a local folder is one table, whatever files it has."""
    system, path = File(str(folder.absolute()), folder.name).location()
    return _format_of(system, path) not in (None, _DATASET_DICT)


def find_table_files(path: str | Path, options: FileOptions) -> list[File]:
    """Return the files that a path names, less those that their table's log has dropped. That may leave none."""
    files = find_files(path, options.storage_options)
    is_one_named_file = len(files) == 1 and str(path).partition("?")[0].endswith(posixpath.basename(files[0].label))
    with remotely():
        tables = {} if is_one_named_file else _tables_around(files)
    formats = list(tables.values())
    if options.version is not None and formats != [_DELTA]:
        raise EventbatchError("`version` needs the folder of one Delta table. Correct the path, or remove that key.")

    for folder, table_format in tables.items():
        if table_format == _DELTA:
            files = _by_delta_log(files, folder, options.version)
        elif table_format == _DATASET:
            files = _by_dataset_state(files, folder)
        elif table_format == _DATASET_DICT:
            splits = ", ".join(sorted(posixpath.basename(each) for each in tables if each != folder))
            raise EventbatchError(f"{folder} holds several datasets ({splits}). Name the folder of one of them.")
        else:
            raise EventbatchError(
                f"{folder} is a table of {table_format}, whose files may hold deleted rows. Read it with its own "
                "library and pass the frame, or export it as Parquet."
            )
    return files


def _format_of(system: Any, folder: str) -> str | None:
    for table_format, markers in _MARKERS.items():
        # A user may have no access to the folders above their own.
        with suppress(PermissionError):
            if not all(system.exists(posixpath.join(folder, marker)) for marker in markers):
                continue
            if table_format != "Iceberg" or any(".metadata.json" in name for name in system.find(f"{folder}/metadata")):
                return table_format
    return None


def _searched_folder(file: File) -> str:
    """Return the folder that the file's label starts from."""
    return file.location()[1].removesuffix(file.label).rstrip("/")


def _tables_around(files: list[File]) -> dict[str, str]:
    """Find the tables that the files lie in, at any depth: a glob or a partition's folder may lie inside one."""
    system, first_path = files[0].location()
    if first_path.startswith(("http://", "https://")):
        return {}
    parents = {PurePosixPath(file.location()[1]).parent for file in files if file.label.endswith(_DATA_SUFFIXES)}
    folders = parents.union(*(parent.parents for parent in parents))

    searched = PurePosixPath(_searched_folder(files[0]))
    tables = {}
    for folder in sorted(folders):
        # A table may have thousands of folders such as `day=7`, and none of them is a table itself.
        is_partition = "=" in folder.name and folder != searched
        table_format = None if is_partition or folder == PurePosixPath() else _format_of(system, str(folder))
        is_one_split = table_format == _DATASET_DICT and not folder.is_relative_to(searched)
        if table_format is not None and not is_one_split:
            tables[str(folder)] = table_format
    return tables


def _path_below(file: File, folder: str) -> str | None:
    path = file.location()[1]
    prefix = folder.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def _by_delta_log(files: list[File], folder: str, version: int | None) -> list[File]:
    system = files[0].location()[0]
    with remotely():
        entries = delta_log.live_files(system, folder, version)
        stored = set(system.find(folder))
    for path in entries:
        if posixpath.join(folder, path) not in stored:
            raise EventbatchError(
                f"the Delta table {folder} needs {path}, which is not in it. If a vacuum has removed that file, give a "
                "later `version`. If the table is a shallow clone, name the table that it was cloned from."
            )

    is_inside_table = not PurePosixPath(folder).is_relative_to(_searched_folder(files[0]))
    kept = []
    for file in files:
        below = _path_below(file, folder)
        if below is None:
            kept.append(file)
        elif below in entries:
            kept.append(replace(file, delta=entries[below]))
    if is_inside_table and not kept:
        raise EventbatchError(
            f"{files[0].label} lies in the Delta table {folder}, and is none of its files. Name the table's folder, "
            "or move these files out of it."
        )
    return kept


def _by_dataset_state(files: list[File], folder: str) -> list[File]:
    """Beside its rows, a dataset's folder has JSON files, and a `cache-*.arrow` file for each `map` or `filter`."""
    system = files[0].location()[0]
    with reading(f"{folder}/state.json"):
        try:
            state = json.loads(system.cat_file(f"{folder}/state.json"))
            names = {each["filename"] for each in state["_data_files"]}
        except (ValueError, LookupError, TypeError) as error:
            raise EventbatchError("does not list the dataset's files. Save the dataset again.") from error
    for name in sorted(names):
        if not system.exists(f"{folder}/{name}"):
            raise EventbatchError(f"the dataset {folder} needs {name}, which is not in it. Copy or save it again.")

    def is_kept(file: File) -> bool:
        below = _path_below(file, folder)
        is_datasets_own = below is not None and "/" not in below and below.endswith((".arrow", ".json"))
        return below in names or not is_datasets_own

    return list(filter(is_kept, files))

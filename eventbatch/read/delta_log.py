"""Ask `deltalake` which files a Delta table has at one version, and what its log says of each.

The files themselves are read as any Parquet files are. So their order is fixed, a `memory_limit` holds, and the cache
goes by their content.
"""

import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.read.files import DeltaEntry

LOG_FOLDER = "_delta_log"

_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
"""The reader features under which a file's rows mean what `DeltaFragment` takes them for."""

_NO_ROWS = np.zeros(0, np.int64)


def live_files(system: Any, folder: str, version: int | None) -> dict[str, DeltaEntry]:
    """Return the files of the table in `folder` of an fsspec file system, by their paths below it."""
    try:
        import deltalake
    except ImportError as error:
        raise EventbatchError(
            f"{folder} is a Delta table, which needs `deltalake`. Install eventbatch's `delta` extra."
        ) from error

    with tempfile.TemporaryDirectory() as scratch:
        is_local = "file" in system.protocol
        if not is_local:
            # deltalake has file systems and options of its own. With a copy, one `storage_options` serves all files.
            _copy_log(system, folder, Path(scratch))
        try:
            return _entries(deltalake.DeltaTable(Path(folder if is_local else scratch), version=version))
        except (EventbatchError, MemoryError):
            raise
        except Exception as error:
            # deltalake raises plain exceptions too, and may colour their text.
            at_version = "" if version is None else f" at `version: {version}`"
            raise EventbatchError(f"the Delta table {folder} cannot be read{at_version} ({error}).") from error


def _copy_log(system: Any, folder: str, copy: Path) -> None:
    paths = system.find(f"{folder}/{LOG_FOLDER}") + system.glob(f"{folder}/**/deletion_vector_*.bin")
    for path in paths:
        below = Path(path.removeprefix(folder).lstrip("/"))
        if ".." not in below.parts:
            (copy / below).parent.mkdir(parents=True, exist_ok=True)
            system.get_file(path, str(copy / below))


def _entries(table: Any) -> dict[str, DeltaEntry]:
    unknown = set(table.protocol().reader_features or ()) - _KNOWN_FEATURES
    if unknown:
        raise EventbatchError(
            f"this Delta table uses {', '.join(sorted(unknown))}, which is not supported. Export it as Parquet."
        )

    metadata = table.metadata()
    is_mapped = metadata.configuration.get("delta.columnMapping.mode", "none") != "none"
    stored_names = {}
    for field in table.schema().fields:
        stored_names[field.name] = field.metadata["delta.columnMapping.physicalName"] if is_mapped else field.name
    partition_names = {name: stored_names.pop(name) for name in metadata.partition_columns}

    if not table.file_uris():
        return {}
    actions = pa.table(table.get_add_actions(flatten=True))
    # Partition values are text, as those of a folder such as `year=2024` are.
    partitions = {}
    for name, stored in partition_names.items():
        column = f"partition.{stored}" if f"partition.{stored}" in actions.column_names else f"partition.{name}"
        partitions[name] = actions[column].cast(pa.string()).to_pylist()

    deleted_rows = _deleted_rows(table)
    entries = {}
    for number, path in enumerate(map(unquote, actions["path"].to_pylist())):
        values = {name: column[number] for name, column in partitions.items()}
        entries[path] = DeltaEntry(stored_names, values, deleted_rows.pop(path, _NO_ROWS))
    if deleted_rows:
        raise EventbatchError(f"this Delta table deletes rows of {min(deleted_rows)}, which is none of its files.")
    return entries


def _deleted_rows(table: Any) -> dict[str, np.ndarray]:
    """Return the rows that deletion vectors hide, by the path of their file below the table."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    folder = unquote(table.table_uri).rstrip("/") + "/"
    deleted_rows = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, is_live in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            path = unquote(uri).removeprefix(folder)
            deleted_rows[path] = np.flatnonzero(~is_live.values.to_numpy(zero_copy_only=False))
    return deleted_rows

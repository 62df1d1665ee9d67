"""The cache that `prepare` is given, and the hashes of the sources, which keep its entries from going stale."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from eventbatch import storage
from eventbatch.encode.encodings import Text
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.join.readers import Readers
from eventbatch.progress import tracked
from eventbatch.read.arrow import is_untyped
from eventbatch.read.errors import reading
from eventbatch.read.files import File
from eventbatch.read.source import Source

SourceHash = str | list[str]
"""One hash for a source's files, or one for each of its frames."""


def cache_of(cache: storage.Cache | str | os.PathLike[str] | None, remote: object) -> storage.Cache | None:
    """Combine the arguments `cache` and `remote` into one `Cache`. Return None if neither is given."""
    if cache is None and remote is None:
        return None
    with at("cache"):
        chosen = storage.Cache.of(cache)
        if remote is None:
            return chosen
        if chosen.remote is not None:
            raise EventbatchError("has a `remote` of its own, and `remote=` is given too. Keep one.")
        return storage.Cache(**{**dict(chosen), "remote": remote})


def readable_name(given_spec: object, input_names: Iterable[str]) -> str:
    """Name a cache's entry for people: after the spec's file, or else after its inputs."""
    if isinstance(given_spec, str | os.PathLike):
        return PurePosixPath(given_spec).stem
    return "-".join(input_names)


def hash_sources(
    fields: Iterable[Field], readers: Readers, state: FittedState, title: str = "Hashing"
) -> dict[str, SourceHash]:
    """Hash each table, and each tokenizer that the state does not hold already. The keys are places in the spec."""
    hashes = {reader.source.place: hash_source(reader.source) for reader in tracked(readers.values(), title)}
    return hashes | hash_tokenizers(fields, state)


def hash_source(source: Source) -> SourceHash:
    """Hash a source's frames, or every byte of its files and their names, which give their format and partitions."""
    with at(source.place):
        if not source.files:
            return _hash_frames(source)
        if all(file.local_path for file in source.files):
            file_hashes = storage.hash_files(file.name for file in source.files)
        else:
            with ThreadPoolExecutor() as threads:
                file_hashes = list(threads.map(_hash_remote_file, source.files))
    labels = [file.label for file in source.files]
    changes = {file.label: _changes_by_log(file) for file in source.files if _changes_by_log(file)}
    return storage.content_hash([labels, file_hashes, changes] if changes else [labels, file_hashes])


def _changes_by_log(file: File) -> list[object]:
    """Return what a Delta table's log can change with no new file: the columns' names, and which rows are deleted."""
    if file.delta is None:
        return []
    renamed = {name: stored for name, stored in file.delta.stored_names.items() if name != stored}
    if not renamed and not len(file.delta.deleted_rows):
        return []
    return [renamed, dict(file.delta.partitions), file.delta.deleted_rows]


def hash_tokenizers(fields: Iterable[Field], state: FittedState) -> dict[str, str]:
    """Hash the tokenizers that the spec names and the state does not hold, by their encoders' keys."""
    hashes: dict[str, str] = {}
    for field in fields:
        if not isinstance(field.encoding, Text) or field.key in state.encoders or field.key in hashes:
            continue
        with at(field.place):
            definition = field.encoding.given()
        if definition:
            hashes[field.key] = hashlib.sha256(definition.encode()).hexdigest()
    return hashes


def _hash_frames(source: Source) -> list[str]:
    hashes = []
    for table in source.named_columns():
        untyped = [is_untyped(field) for field in table.schema]
        hashes.append(storage.content_hash([table, untyped]))
    return hashes


def _hash_remote_file(file: File) -> str:
    with reading(file.label), file.open() as stream:
        return storage.hash_stream(stream)

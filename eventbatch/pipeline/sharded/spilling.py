"""Parse files, once, into runs. They are named by the files' content, so a later prepare with more files finds them.

A file is read in *batches*, which are put together into *chunks* of about `Limit.run` bytes. A run holds one chunk, or
those of several small files.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column, Lists
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.pipeline.cache_key import hash_source
from eventbatch.pipeline.sharded.chunk_statistics import statistics_of_chunk
from eventbatch.pipeline.sharded.derived_keys import DerivedKey
from eventbatch.pipeline.sharded.examples import with_examples
from eventbatch.pipeline.sharded.freed_memory import release_freed_memory
from eventbatch.pipeline.sharded.key_hashes import partition_hashes
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.pipeline.sharded.runs import storable, write_run
from eventbatch.pipeline.sharded.task_store import TaskStore, entry_name, lasting_name
from eventbatch.read.arrow import is_untyped, to_device
from eventbatch.read.declared import Declared
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source

SpillIndex = dict[str, Any]
"""Some files' `runs`, and their `examples`. The index of several files also has their `file_sizes`, in rows."""


class Sized(Protocol):
    """A table, or what stands in for one."""

    @property
    def nbytes(self) -> int: ...

    @property
    def schema(self) -> pa.Schema: ...


_Sized = TypeVar("_Sized", bound=Sized)


@dataclass(frozen=True)
class Spill:
    """One file or frame of a table, and what to do with it."""

    source: Source
    options: FileOptions
    columns: list[str]
    key: str | None
    """The column to partition by. With none, every partition gets all rows."""
    limit: Limit
    content: Any
    """The source's hash."""

    @property
    def name(self) -> str:
        return entry_name("spill", *self._configuration)

    @cached_property
    def fingerprint(self) -> str:
        return lasting_name("spill", *self._configuration)

    @cached_property
    def _configuration(self) -> tuple[object, ...]:
        options = self.options.cache_key(set(FileOptions.model_fields))
        if self.source.spelled_uuids:
            options["spelled_uuids"] = self.source.spelled_uuids
        if self.derived_key:
            options["derived_key"] = self.derived_key.expressions
        return self.content, options, self.columns, self.key, self.limit.run

    @property
    def derived_key(self) -> DerivedKey | None:
        return DerivedKey.of(self.key, self.options, self.source.place)

    def batches(self, source: Source) -> Iterator[pa.Table]:
        """Read its own source, or some row groups of it."""
        return map(storable, source.batches(max(self.limit.run // 4, 1), self.columns))

    def check_unchanged(self) -> None:
        if hash_source(self.source) != self.content:
            raise EventbatchError(f"{self.source.place} changed while it was read. Prepare again once it is written.")


@dataclass(frozen=True)
class Chunk:
    file: Spill
    table: pa.Table

    @cached_property
    def nbytes(self) -> int:
        return int(self.table.nbytes)

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema


def index_name(files: Sequence[Spill]) -> str:
    """Name the entry that lists the runs of files that are spilled together."""
    return files[0].name if len(files) == 1 else entry_name("spill", [file.fingerprint for file in files])


def is_spilled(task_store: TaskStore, files: Sequence[Spill]) -> bool:
    index = task_store.find(index_name(files))
    return index is not None and all(task_store.has(run["name"]) for run in index["runs"])


def spill(task_store: TaskStore, files: Sequence[Spill]) -> None:
    """Leave an entry that lists the runs and the examples of one file, or of several small ones."""
    if is_spilled(task_store, files):
        return
    file_sizes = []

    def chunks() -> Iterator[Chunk]:
        for file in files:
            file_sizes.append(0)
            for table in _chunks(file):
                file_sizes[-1] += len(table)
                yield Chunk(file, table)
            file.check_unchanged()

    name = index_name(files)
    index = write_runs(task_store, name, up_to_size(chunks(), files[0].limit.run))
    put_index(task_store, name, index if len(files) == 1 else index | {"file_sizes": file_sizes})


def put_index(task_store: TaskStore, name: str, index: SpillIndex) -> None:
    task_store.put(name, index, {"rows": sum(run["rows"] for run in index["runs"])})


def up_to_size(tables: Iterable[_Sized], size: int) -> Iterator[list[_Sized]]:
    """Group tables that follow each other and have one schema. A group ends once it has `size` bytes."""
    held: list[_Sized] = []
    held_bytes = 0
    for table in tables:
        if held and not held[0].schema.equals(table.schema, check_metadata=True):
            yield held
            held, held_bytes = [], 0
        held.append(table)
        held_bytes += table.nbytes
        if held_bytes >= size:
            yield held
            held, held_bytes = [], 0
    if held:
        yield held


def _chunks(file: Spill) -> Iterator[pa.Table]:
    """Yield at least one table, each of one schema and about the size of a run."""
    is_empty = True
    for batches in up_to_size(file.batches(file.source), file.limit.run):
        is_empty = False
        yield pa.concat_tables(batches)
    if is_empty:
        yield storable(next(file.source.named_columns()).select(file.columns))


def write_runs(task_store: TaskStore, name: str, groups: Iterable[list[Chunk]], first_number: int = 0) -> SpillIndex:
    """Write a run for each group of chunks. The runs are numbered within the index that is called `name`."""
    runs = []
    examples: list[pa.Table] = []
    for number, group in enumerate(groups, first_number):
        table = pa.concat_tables(chunk.table for chunk in group)
        examples = with_examples(examples, table, group[0].file.options)
        chunks = [chunk for chunk in group if len(chunk.table)]
        if chunks:
            hashes = [_hashes_of(chunk) for chunk in chunks]
            run = write_run(task_store, entry_name("run", name, number), table, np.concatenate(hashes))
            pairs = zip(chunks, hashes, strict=True)
            run["chunks"] = [statistics_of_chunk(chunk.table, own, chunk.file.limit) for chunk, own in pairs]
            runs.append(run)
        del table
        release_freed_memory(sum(chunk.nbytes for chunk in group))
    return {"runs": runs, "examples": examples}


def _hashes_of(chunk: Chunk) -> np.ndarray:
    file, table = chunk.file, chunk.table
    if file.key is None:
        return np.zeros(len(table), np.int64)

    def stored(name: str) -> Column | Lists:
        host, untyped = open_backend("cpu"), is_untyped(table.field(name))
        with file.source.at(name, file.source.place):
            column = to_device(file.source.values_in(table, name), host, untyped=untyped)
            return Declared.of(name, file.options).on_device(column, host, is_written=untyped)

    derived_key = file.derived_key
    return partition_hashes(derived_key.compute(stored, len(table)) if derived_key else stored(file.key))

"""Parse one file, once, into runs. They are named by its content, so a later prepare with more files finds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.randomness import random_words
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.pipeline.cache_key import hash_source
from eventbatch.pipeline.sharded.examples import with_examples
from eventbatch.pipeline.sharded.key_hashes import partition_hashes
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.pipeline.sharded.runs import storable, write_run
from eventbatch.pipeline.sharded.task_store import TaskStore, entry_name, lasting_name
from eventbatch.read.arrow import BYTES, TEXT, is_list, is_untyped, to_device
from eventbatch.read.declared import Declared
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source

_SAMPLED = 2048
"""How many of a full run's hashes are kept, to cut partitions of equal size."""
_SIZED = 1000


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
        return entry_name("spill", *self._configuration())

    @property
    def fingerprint(self) -> str:
        return lasting_name("spill", *self._configuration())

    def _configuration(self) -> tuple[object, ...]:
        options = self.options.cache_key(set(FileOptions.model_fields))
        if self.source.spelled_uuids:
            options["spelled_uuids"] = self.source.spelled_uuids
        return self.content, options, self.columns, self.key, self.limit.run


def spill(task_store: TaskStore, job: Spill) -> None:
    """Leave an entry that lists the file's runs and its examples."""
    name = job.name
    index = task_store.find(name)
    if index and all(task_store.has(run["name"]) for run in index["runs"]):
        return
    runs, examples = [], list[pa.Table]()
    for number, table in enumerate(_chunks(job)):
        examples = with_examples(examples, table, job.options)
        if len(table):
            runs.append(_run(task_store, entry_name("run", name, number), table, job))
    if hash_source(job.source) != job.content:
        raise EventbatchError(f"{job.source.place} changed while it was read. Prepare again once it is written.")
    task_store.put(name, {"runs": runs, "examples": examples}, {"rows": sum(run["rows"] for run in runs)})


def _chunks(job: Spill) -> Iterator[pa.Table]:
    """Yield at least one table, each of one schema and about the size of a run."""
    held, size, is_empty = list[pa.Table](), 0, True
    for table in map(storable, job.source.batches(max(job.limit.run // 4, 1), job.columns)):
        if held and (size >= job.limit.run or not held[0].schema.equals(table.schema, check_metadata=True)):
            yield pa.concat_tables(held)
            held, size = [], 0
        held.append(table)
        size, is_empty = size + table.nbytes, False
    yield storable(next(job.source.named_columns()).select(job.columns)) if is_empty else pa.concat_tables(held)


def _run(task_store: TaskStore, name: str, table: pa.Table, job: Spill) -> dict[str, Any]:
    """Write one run, and return what cutting partitions and estimating their costs need to know of it."""
    hashes = np.zeros(len(table), np.int64)
    if job.key is not None:
        host, untyped = open_backend("cpu"), is_untyped(table.field(job.key))
        with job.source.at(job.key, job.source.place):
            keys = to_device(table[job.key], host, untyped=untyped)
            hashes = partition_hashes(Declared.of(job.key, job.options).on_device(keys, host, is_written=untyped))
    # A smaller run keeps fewer hashes, in proportion and rounded up.
    count = -(-_SAMPLED * table.nbytes // job.limit.run)
    sampled = hashes if count >= len(table) else hashes[random_words(np.uint64(0), count) % np.uint64(len(table))]
    text = {field.name: _expanded_size(table[field.name]) for field in table.schema if _is_text(field.type)}
    lists = {field.name: table[field.name].nbytes for field in table.schema if is_list(field.type)}
    about = {"name": name, "rows": len(table), "bytes": table.nbytes, "text": text, "lists": lists, "sampled": sampled}
    return about | write_run(task_store, name, table, hashes)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (TEXT, BYTES) or pa.types.is_dictionary(kind)


def _expanded_size(column: pa.ChunkedArray) -> int:
    """Estimate the bytes of a column's text, with no dictionary."""
    some = [chunk.take(np.arange(0, len(chunk), -(-len(column) // _SIZED))).cast(BYTES) for chunk in column.chunks]
    return int((pc.mean(pc.binary_length(pa.concat_arrays(some))).as_py() or 0) * len(column))

"""Where the rows go: into a table in memory, or into a Parquet file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.errors import EventbatchError
from eventbatch.predictions.rows import check_same_results
from eventbatch.storage.atomic import scratch_beside, sync

_ROW_GROUP_BYTES = 2**24


class InMemory:
    """`empty` has the columns that a result has if no batch comes."""

    def __init__(self, empty: pa.Table) -> None:
        self._empty = empty
        self._schema: pa.Schema | None = None
        self._held: list[pa.Table] = []

    def add(self, rows: pa.Table) -> None:
        if self._schema is None:
            self._schema = rows.schema
        check_same_results(self._schema, rows.schema)
        self._held.append(rows)

    def _take_held(self) -> pa.Table:
        held, self._held = self._held, []
        return pa.concat_tables(held) if held else self._empty

    def finish(self) -> pa.Table | None:
        table = self._take_held()
        return table.sort_by([(name, "ascending") for name in ("sample_index", "tile") if name in table.column_names])


class ParquetFile(InMemory):
    """Holds one row group at a time. It is written beside `path`, and `stack` removes that unless it is finished."""

    def __init__(self, empty: pa.Table, path: Path, stack: ExitStack) -> None:
        super().__init__(empty)
        self._path = path
        self._stack = stack
        self._writer: pq.ParquetWriter | None = None
        self._held_bytes = 0
        if path.is_dir():
            raise EventbatchError(f"{path} is a folder. Name a file, such as {path / 'predictions.parquet'}.")
        with self._writing():
            self._draft = stack.enter_context(scratch_beside(path))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise EventbatchError(f"cannot write {self._path} ({reason}). Check the path and disk.") from error

    def add(self, rows: pa.Table) -> None:
        super().add(rows)
        self._held_bytes += rows.nbytes
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._write_held()

    def _write_held(self) -> pq.ParquetWriter:
        with self._writing():
            rows = self._take_held()
            if self._writer is None:
                self._writer = self._stack.enter_context(pq.ParquetWriter(self._draft, rows.schema))
            if len(rows):
                self._writer.write_table(rows)
        self._held_bytes = 0
        return self._writer

    def finish(self) -> None:
        writer = self._write_held()
        with self._writing():
            writer.close()
            sync(self._draft)
            self._draft.replace(self._path)

"""Arrow IPC files and streams, which Feather files and Hugging Face's caches are too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from eventbatch.read.files import File
from eventbatch.read.fragments import HEAD_ROWS, Fragment
from eventbatch.read.options import FileOptions


class IpcFragment(Fragment):
    def __init__(self, file: File, options: FileOptions) -> None:
        self._file = file
        with self._reader(()) as reader:
            self._schema = reader.schema
        self.names = self._schema.names
        self.schema = self._schema

    @contextmanager
    def _reader(self, names: Sequence[str]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=[self.names.index(name) for name in names])
        with self._file.seekable() as stream:
            is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)

    def head(self, names: Sequence[str]) -> pa.Table:
        return next(self.tables(names)).slice(0, HEAD_ROWS)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        batch = None
        with self._reader(names) as reader:
            is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                # Arrow trusts a file's offsets and indices, and would crash on damaged ones.
                batch.validate(full=True)
                yield pa.table(batch.select(names))
        if batch is None:
            yield self._schema.empty_table().select(names)

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        """Scale up from the first batch. A file whose batches are compressed holds more."""
        first = next(self.tables(self.names if len(set(self.names)) == len(self.names) else names))
        scale = max(self._file.size() / max(first.nbytes, 1), 1)
        return int(len(first) * scale), int(first.select(names).nbytes * scale)

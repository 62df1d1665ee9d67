"""Read a trace into checked requests, in time order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.read.source import Source
from eventbatch.traces.blocks import Blocks, of_prompts
from eventbatch.traces.codes import coded
from eventbatch.traces.formats import Format
from eventbatch.traces.table import TraceTable, times_of


@dataclass(frozen=True)
class Requests:
    micros: np.ndarray
    nanos: np.ndarray
    """What is left over from the microsecond, 0 to 999."""
    input_counts: np.ndarray
    output_counts: np.ndarray
    blocks: Blocks
    """Their ids are codes, from `coded`."""
    passthrough: dict[str, pa.Array]
    time_unit: str | None = None
    """What the file's times were taken to count. None for dates, and in a cache entry from before this was kept."""

    def __len__(self) -> int:
        return len(self.micros)

    def seconds_since(self, first: int) -> np.ndarray:
        """Subtract before dividing: a float64 of seconds since 1970 has no room for nanoseconds."""
        seconds: np.ndarray = ((self.micros - self.micros[first]) * 1e3 + (self.nanos - self.nanos[first])) / 1e9
        return seconds


def read_requests(source: Source, form: Format, passthrough: Sequence[str], words: int) -> Requests:
    """`source` must want the format's columns. `words` is the size of the vocabulary."""
    # Text is made on the host, so the trace is read there.
    table = TraceTable(source.read(open_backend("cpu")))
    if not len(table):
        raise EventbatchError("has no requests. A trace needs at least one row.")
    micros, nanos = times_of(table, form.time, form)
    inputs, outputs = table.counts(form.input_tokens), table.counts(form.output_tokens)
    form.check(table)
    blocks = _checked_blocks(form.blocks(table, inputs), table, inputs)
    order = np.lexsort((nanos, micros))
    kept = {name: values.take(order).combine_chunks() for name, values in source.read_on_host([*passthrough]).items()}
    blocks = coded(of_prompts(blocks, order), words)
    time_unit = None if pa.types.is_timestamp(table[form.time].type) else form.time_unit
    return Requests(micros[order], nanos[order], inputs[order], outputs[order], blocks, kept, time_unit)


def _checked_blocks(blocks: Blocks, table: TraceTable, lengths: np.ndarray) -> Blocks:
    offsets, ids = np.asarray(blocks.edges, np.int64), np.asarray(blocks.ids, np.int64)
    if len(offsets) != len(table) + 1 or offsets[0] != 0 or offsets[-1] != len(ids) or blocks.size < 1:
        raise EventbatchError("its format's blocks() must give edges from 0 to the number of ids, one more than rows.")
    given, needed = np.diff(offsets), -(-lengths // blocks.size)
    table.refuse(
        given != needed,
        lambda row: (
            f"has {given[row]:,} block ids, but {lengths[row]:,} tokens in blocks of {blocks.size:,} "
            f"need {needed[row]:,}. Correct the row, `block_size` or `format`."
        ),
    )
    return Blocks(offsets, ids, blocks.size)

"""What cutting partitions needs to know of a chunk of a file: its sizes, and a sample of its hashes.

These figures decide which shard an entity is in, and saved loader states rely on that. So a chunk is always some rows
of one file, and ends at the same row however the files are shared out among tasks and runs.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes
from eventbatch.backend.randomness import random_words
from eventbatch.devices import open_backend
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.read.arrow import BYTES, TEXT, is_list, to_device

LEAST_HASHES = 256
"""How many of a chunk's lowest distinct hashes are kept. How close they lie says how many entities there are."""

_SAMPLED = 2048
"""How many of a full chunk's hashes are kept, to cut partitions of equal size."""
_SIZED = 1000

ChunkStatistics = dict[str, Any]


def statistics_of_chunk(table: pa.Table, hashes: np.ndarray, limit: Limit) -> ChunkStatistics:
    """`hashes` has the partition hash of each row."""
    size = table.nbytes
    # A smaller chunk keeps fewer hashes, in proportion and rounded up.
    count = -(-_SAMPLED * size // limit.run)
    sampled = hashes if count >= len(table) else hashes[random_words(np.uint64(0), count) % np.uint64(len(table))]
    ordered = np.sort(hashes)
    text = {field.name: table[field.name] for field in table.schema if _is_text(field.type)}
    return {
        "rows": len(table),
        "bytes": size,
        "text": {name: _expanded_size(column) for name, column in text.items()},
        "lists": {field.name: table[field.name].nbytes for field in table.schema if is_list(field.type)},
        "distinct": sum(map(_count_distinct, text.values())),
        "sampled": sampled,
        "least": ordered[np.flatnonzero(np.diff(ordered, prepend=-1))[:LEAST_HASHES]],
    }


def _is_text(kind: pa.DataType) -> bool:
    return kind in (TEXT, BYTES) or pa.types.is_dictionary(kind)


def _expanded_size(column: pa.ChunkedArray) -> int:
    """Estimate the bytes of a column's text, with no dictionary."""
    some = [chunk.take(np.arange(0, len(chunk), -(-len(column) // _SIZED))).cast(BYTES) for chunk in column.chunks]
    return int((pc.mean(pc.binary_length(pa.concat_arrays(some))).as_py() or 0) * len(column))


def _count_distinct(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return int(pc.count_distinct(column).as_py())
    coded = to_device(column, open_backend("cpu"))
    assert isinstance(coded, Codes)
    return len(coded.dictionary.unique())

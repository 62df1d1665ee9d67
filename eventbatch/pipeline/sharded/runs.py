"""A run: some of a file's rows, sorted by the hash of their entity, in blocks that can be read alone.

A block is its length before and after compression, a CRC-32, and an Arrow stream under Zstandard.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Codes
from eventbatch.devices import open_backend
from eventbatch.pipeline.sharded.task_store import TaskStore
from eventbatch.read.arrow import BYTES, TEXT, to_device
from eventbatch.storage.manifest import DamageError

_HEADER = struct.Struct("<QQI")
_SIZES = 16
"""The bytes of a header that its checksum covers."""
_MOST_BLOCK_BYTES, _LEAST_BLOCK_BYTES = 2**19, 2**16
_USUAL_BLOCKS, _LEAST_BLOCKS = 64, 2
_CODEC = pa.Codec("zstd", 1)
_FLAT = {
    pa.string(): TEXT,
    pa.string_view(): TEXT,
    TEXT: TEXT,
    pa.binary(): BYTES,
    pa.binary_view(): BYTES,
    BYTES: BYTES,
}


@dataclass(frozen=True)
class Block:
    table: pa.Table
    hashes: np.ndarray
    rows: np.ndarray
    """Each row's number in its source."""

    def select(self, chosen: np.ndarray | slice) -> "Block":
        """Copy some rows. A partition reads a block of every run, so it must keep nothing of their other rows."""
        if isinstance(chosen, slice):
            columns = [pa.concat_arrays(column[chosen].chunks) for column in self.table.columns]
        else:
            columns = [column.take(chosen).combine_chunks() for column in self.table.columns]
        columns = [_with_used_values(own) if pa.types.is_dictionary(own.type) else own for own in columns]
        table = pa.Table.from_arrays(columns, schema=self.table.schema)
        return Block(table, self.hashes[chosen].copy(), self.rows[chosen].copy())


@dataclass(frozen=True)
class Span:
    """Blocks of a run that follow each other. `start` and `stop` count back from its end."""

    name: str
    start: int
    stop: int
    first_row: int
    cost: float

    def read(self, task_store: TaskStore) -> Iterator[Block]:
        content = memoryview(task_store.read_range(self.name, self.start, self.stop))
        place = 0
        while place < self.stop - self.start:
            header = content[place : place + _HEADER.size]
            body = place + _HEADER.size
            # A header that is cut short has no checksum, and so fails the check below.
            size, stored, checksum = _HEADER.unpack(header) if len(header) == _HEADER.size else (0, 0, None)
            place = body + stored
            if zlib.crc32(content[body:place], zlib.crc32(header[:_SIZES])) != checksum:
                raise DamageError(f"the cache's entry {self.name} is damaged. Remove it, and prepare again.")
            table = pa.ipc.open_stream(_CODEC.decompress(content[body:place], size)).read_all()
            hashes, rows = (table.column(number).to_numpy() for number in (0, 1))
            yield Block(table.remove_column(0).remove_column(0), hashes, rows.astype(np.int64) + self.first_row)


def storable(table: pa.Table) -> pa.Table:
    """Give each column a type that Arrow can sort and cut: text stays coded, and other dictionaries are spelled out."""

    def kind(own: pa.DataType) -> pa.DataType:
        if not pa.types.is_dictionary(own):
            return _FLAT.get(own, own)
        return pa.dictionary(pa.int32(), _FLAT[own.value_type]) if own.value_type in _FLAT else own.value_type

    schema = pa.schema([field.with_type(kind(field.type)) for field in table.schema])
    columns = [c if c.type == f.type else c.cast(f.type) for c, f in zip(table.columns, schema, strict=True)]
    return pa.Table.from_arrays(columns, schema=schema)


def without_dictionaries(schema: pa.Schema) -> pa.Schema:
    """Give each dictionary the type of its values."""
    return pa.schema([f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema])


def _with_used_values(column: pa.DictionaryArray) -> pa.Array:
    return _cut(Codes(column.indices.to_numpy(), column.dictionary), slice(None))


def _with_one_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow's `unify_dictionaries` cannot do this where the dictionaries hold nulls."""
    dictionaries = pa.chunked_array([chunk.dictionary for chunk in column.chunks])
    encoded = dictionaries.dictionary_encode(null_encoding="encode").chunks
    codes = [own.indices.take(chunk.indices) for own, chunk in zip(encoded, column.chunks, strict=True)]
    return pa.chunked_array(
        [pa.DictionaryArray.from_arrays(pa.concat_arrays(codes), encoded[-1].dictionary, safe=False)]
    )


def join_blocks(blocks: Sequence[Block]) -> pa.Table:
    """Put blocks of one schema end to end. Text that several of them have is then held, and later worked on, once."""
    table = pa.concat_tables(block.table for block in blocks)
    columns = [_with_one_dictionary(own) if pa.types.is_dictionary(own.type) else own for own in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema)


def _sorted(column: pa.ChunkedArray, order: np.ndarray) -> pa.Array | Codes:
    if not pa.types.is_dictionary(column.type):
        return column.combine_chunks().take(order)
    coded = to_device(column, open_backend("cpu"))
    assert isinstance(coded, Codes)
    distinct = coded.dictionary.dictionary_encode(null_encoding="encode")
    return Codes(distinct.indices.to_numpy()[coded.codes[order]], distinct.dictionary)


def _cut(column: pa.Array | Codes, rows: slice) -> pa.Array:
    """Take a block's rows. Its dictionary keeps only its own values, or a partition would read the whole table's."""
    if not isinstance(column, Codes):
        return column[rows]
    used = pa.array(column.codes[rows]).dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary), safe=False)


def _block(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    stream = sink.getvalue()
    body: bytes = _CODEC.compress(stream, asbytes=True)
    sizes = _HEADER.pack(len(stream), len(body), 0)[:_SIZES]
    return _HEADER.pack(len(stream), len(body), zlib.crc32(body, zlib.crc32(sizes))) + body


def _count_blocks(size: int) -> int:
    """Every partition decodes a block of every run at the least, so the small runs of a low limit get small blocks."""
    usual = min(_USUAL_BLOCKS, size // _LEAST_BLOCK_BYTES)
    return max(size // _MOST_BLOCK_BYTES, usual, _LEAST_BLOCKS)


def write_run(task_store: TaskStore, name: str, table: pa.Table, hashes: np.ndarray) -> dict[str, Any]:
    """Sort a table by hash and write it in blocks. An entity's rows keep their order.

    Return its name and size, each block's lowest and highest hash, and the blocks' offsets from the end of the run.
    """
    order = open_backend("cpu").argsort(hashes)
    hashes, columns = hashes[order], [_sorted(column, order) for column in table.columns]
    schema = table.schema.insert(0, pa.field("row", pa.uint32())).insert(0, pa.field("hash", pa.int64()))
    count = _count_blocks(table.nbytes)
    firsts = np.arange(0, len(table), -(-len(table) // count))
    lasts, content, offsets = np.append(firsts[1:], len(table)), bytearray(), [0]
    for rows in map(slice, firsts.tolist(), lasts.tolist()):
        own = [pa.array(hashes[rows]), pa.array(order[rows].astype(np.uint32))]
        content += _block(pa.record_batch([*own, *(_cut(column, rows) for column in columns)], schema=schema))
        offsets.append(len(content))
    task_store.put(name, np.frombuffer(content, np.uint8), {"rows": len(table)})
    return {
        "name": name,
        "rows": len(table),
        "lows": hashes[firsts],
        "highs": hashes[lasts - 1],
        "edges": np.array(offsets) - len(content),
    }

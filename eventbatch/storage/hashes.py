"""Hashes of content. They ignore how it lies in memory, and never rest on a file's size or time."""

import collections
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.errors import EventbatchError
from eventbatch.storage import arrow_files, numpy_files, trees

_BLOCK, _READ = 32 << 20, 1 << 18
_TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def _streams(array: pa.Array, name: str) -> Iterator[tuple[str, Any]]:
    """Yield named runs of bytes. Joined by name over a column's chunks, they depend on its values alone."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.type in _TEXT:
        array = array.cast(pa.large_binary())
    if isinstance(array, pa.DictionaryArray):
        yield from _streams(array.indices, name)
        yield f"{name} dictionary!", _hash_column(pa.chunked_array([array.dictionary])).encode()
        return
    yield f"{name} valid", array.is_valid().to_numpy(zero_copy_only=False)
    array = array.drop_null() if array.null_count else array
    if not len(array):
        return
    if isinstance(array, pa.MapArray):
        array = array.view(pa.list_(array.type.field(0)))
    if array.type == pa.bool_():
        yield name, array.to_numpy(zero_copy_only=False)
    elif array.type == pa.large_binary():
        offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
        yield f"{name} lengths", np.diff(offsets)
        yield name, array.buffers()[2][offsets[0] : offsets[-1]]
    elif isinstance(array, pa.StructArray):
        for position, child in enumerate(array.flatten()):
            yield from _streams(child, f"{name}.{position}")
    elif isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        yield f"{name} lengths", pc.list_value_length(array).to_numpy()
        yield from _streams(array.flatten(), f"{name}.item")
    elif array.type.num_fields:
        yield name, "".join(f"{value!r}," for value in array.to_pylist()).encode()
    else:
        yield name, array.buffers()[1].slice(array.offset * array.type.byte_width, len(array) * array.type.byte_width)


def _hash_column(column: pa.ChunkedArray) -> str:
    digests: dict[str, Any] = collections.defaultdict(hashlib.sha256)
    for chunk in filter(len, column.chunks):
        for name, content in _streams(chunk, ""):
            # All chunks have the same dictionary, whose stream is marked with "!" so that it counts once.
            if len(content) and not (name.endswith("!") and name in digests):
                digests[name].update(content)
    return _hash_json([str(column.type), sorted((name, digest.hexdigest()) for name, digest in digests.items())])


def _hash_bulk(value: Any) -> Any:
    if isinstance(value, trees.ARROW):
        table = arrow_files.as_table(value)
        return {"$arrow": [isinstance(value, pa.Table), table.column_names, list(map(_hash_column, table.columns))]}
    array = numpy_files.canonical(value)
    return {"$array": [array.dtype.str, array.shape, hashlib.sha256(numpy_files.bytes_of(array).data).hexdigest()]}


def _hash_json(document: object) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()


def content_hash(tree: object) -> str:
    """Hash whatever can be saved. Types and the order of keys count; strides, chunks and sharing do not."""
    return _hash_json(trees.encode(tree, _hash_bulk, str))


def _digest(content: bytes = b"") -> hashlib.blake2b:
    """Sources are hashed at every use. Where a CPU has no instructions for SHA-256, BLAKE2b is twice as fast."""
    return hashlib.blake2b(content, digest_size=32)


def hash_stream(stream: IO[bytes]) -> str:
    """Give what `hash_files` would for a file of these bytes."""
    blocks, digest, filled = [], _digest(), 0
    while content := stream.read(_BLOCK - filled):
        digest.update(content)
        filled += len(content)
        if filled == _BLOCK:
            blocks.append(digest.digest())
            digest, filled = _digest(), 0
    return _digest(b"".join([*blocks, digest.digest()])).hexdigest()


def _hash_block(path: Path, start: int) -> bytes:
    digest, buffer = _digest(), memoryview(bytearray(_READ))
    with path.open("rb") as file:
        file.seek(start)
        while file.tell() < start + _BLOCK:
            count = file.readinto(buffer)
            if not count:
                break
            digest.update(buffer[:count])
    return digest.digest()


def hash_files(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Hash every byte of each local file, in blocks that threads share."""
    try:
        sizes = [(path, path.stat().st_size) for path in map(Path, paths)]
        if sum(size for _, size in sizes) < min(_READ, _BLOCK):
            # Starting a thread would take longer than the work.
            return [_digest(_digest(path.read_bytes()).digest()).hexdigest() for path, _ in sizes]
        with ThreadPoolExecutor() as pool:
            files = [
                [pool.submit(_hash_block, path, start) for start in range(0, size + 1, _BLOCK)] for path, size in sizes
            ]
            return [_digest(b"".join(block.result() for block in blocks)).hexdigest() for blocks in files]
    except OSError as error:
        raise EventbatchError(f"cannot read {error.filename} ({error.strerror}). Check the path.") from error

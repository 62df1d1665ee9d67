"""Bring Arrow columns to the device."""

from collections.abc import Collection
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists, Numbers, is_plain, split_nulls
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError

TEXT = pa.large_string()
BYTES = pa.large_binary()
"""Text and bytes always have 64-bit offsets, so a column may hold more than 2 GiB."""

_TEXT_TYPES = (pa.string(), pa.string_view(), TEXT)
_BYTES_TYPES = (pa.binary(), pa.binary_view(), BYTES)
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType)
_SAMPLED_ROWS = 2**13
FEW_ROWS = 2**10
"""Up to this many rows, a call into Arrow costs more than the work that it could save."""

_UNTYPED = b"eventbatch.untyped"


def mark_untyped(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Mark these columns as text whose type is decided by its use. The mark survives in Arrow and Parquet files."""
    if not names:
        return table
    fields = [field.with_metadata({_UNTYPED: b"1"}) if field.name in names else field for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def is_untyped(field: pa.Field) -> bool:
    return _UNTYPED in (field.metadata or {})


def is_list(kind: pa.DataType) -> bool:
    """An extension type over lists, such as a tensor, is a list too, unless it is opaque."""
    return not isinstance(kind, pa.OpaqueType) and isinstance(getattr(kind, "storage_type", kind), _LIST_TYPES)


def may_contain(text: pa.Array | pa.ChunkedArray, letters: bytes) -> bool:
    """Search all of a column's bytes at once, which is quick. False is certain, and true may span two values."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    buffers = [chunk.buffers()[2] for chunk in chunks]
    return any(letters in buffer.to_pybytes() for buffer in buffers if buffer)


def standard(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Convert to one of the types that later stages know: plain, `TEXT`, `BYTES` or null."""
    kind = values.type
    if isinstance(kind, pa.UuidType | pa.JsonType):
        return standard(values.cast(kind.storage_type))
    if isinstance(kind, pa.Bool8Type):
        return values.cast(kind.storage_type).cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        name = kind.type_name if isinstance(kind, pa.OpaqueType) else kind.extension_name
        advice = " pandas does that with `.dt.to_timestamp()`." if name == "pandas.period" else ""
        raise EventbatchError(f"a column of {name} cannot be used. Convert it to numbers, text or times.{advice}")
    if kind in (TEXT, BYTES) or is_plain(kind) or pa.types.is_null(kind):
        return values
    if kind in _TEXT_TYPES:
        return values.cast(TEXT)
    if kind in _BYTES_TYPES or pa.types.is_fixed_size_binary(kind):
        return values.cast(BYTES)
    if pa.types.is_date(kind):
        return values.cast(pa.timestamp("s"))
    if pa.types.is_decimal(kind):
        # The digits are typed by their use, as CSV text is, so that keys and times stay exact.
        return pc.replace_substring_regex(pc.ascii_lower(values.cast(TEXT)), r"(\.\d+?)0+$", r"\1")
    raise EventbatchError(f"a column of {kind} cannot be used. Convert it to numbers, text, times or lists of them.")


def check_usable(kind: pa.DataType) -> None:
    """Raise an error for a type that no encoding can take, such as a struct or a list of lists."""
    items = getattr(kind, "storage_type", kind).value_type if is_list(kind) else kind
    if items is not kind and (pa.types.is_nested(items) or is_list(items)):
        raise EventbatchError(f"a column of {kind} cannot be used. A list's items must be numbers, text or timestamps.")
    standard(pa.nulls(0, items.value_type if pa.types.is_dictionary(items) else items))


def to_device(values: pa.ChunkedArray, backend: Backend, *, untyped: bool = False) -> Column | Lists:
    """Upload a column. Numbers and times become `Numbers`, and all else becomes `Codes` into a dictionary."""
    if not is_list(values.type):
        return _values_to_device(values, backend, untyped)
    kind = getattr(values.type, "storage_type", values.type)
    check_usable(kind)
    values = pa.chunked_array([getattr(chunk, "storage", chunk) for chunk in values.chunks], kind)
    sizes, present = split_nulls(pc.list_value_length(values))
    offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])
    items = pa.chunked_array([chunk.flatten() for chunk in values.chunks], kind.value_type)
    size = kind.list_size if pa.types.is_fixed_size_list(kind) else None
    return Lists(backend.upload(offsets), backend.upload(present), _values_to_device(items, backend, untyped), size)


def few_to_device(values: pa.Array, backend: Backend, *, as_codes: bool) -> Column:
    """Do what `to_device` does for a few numbers, times or strings, with next to no calls into Arrow.

    Text is its own dictionary. With `as_codes`, so are numbers.
    """
    kind = values.type
    is_text = kind in _TEXT_TYPES
    if is_text or as_codes:
        dictionary = _with_long_offsets(values) if is_text else values
        return Codes(backend.xp.arange(len(values), dtype=np.int32), dictionary)
    if pa.types.is_floating(kind):
        # A null becomes NaN, which is missing too.
        numbers, present = values.to_numpy(zero_copy_only=False), np.ones(len(values), np.bool_)
    else:
        numbers, present = split_nulls(values)
    return Numbers.of(backend.upload(numbers), backend.upload(present), kind, backend)


def _with_long_offsets(text: pa.Array) -> pa.Array:
    if text.type != _TEXT_TYPES[0]:
        return standard(text)
    validity, offsets, letters = text.buffers()
    long_offsets = np.frombuffer(offsets, np.int32, text.offset + len(text) + 1).astype(np.int64)
    return pa.Array.from_buffers(TEXT, len(text), [validity, pa.py_buffer(long_offsets), letters], offset=text.offset)


def to_arrow(column: Column | Lists, backend: Backend) -> pa.Array:
    """Download a column."""
    if isinstance(column, Codes):
        return column.dictionary.take(backend.download(column.codes))
    present = backend.download(column.present)
    if not isinstance(column, Lists):
        return pa.array(backend.download(column.values), mask=~present).cast(column.type)
    items = to_arrow(column.items, backend)
    if not column.size:
        return pa.LargeListArray.from_arrays(backend.download(column.offsets), items, mask=pa.array(~present))
    # A missing list has no items here, but has `size` of them in Arrow.
    present_lists = pa.FixedSizeListArray.from_arrays(items, column.size)
    return present_lists.take(pa.array(np.cumsum(present) - 1, mask=~present))


def _values_to_device(values: pa.ChunkedArray, backend: Backend, untyped: bool) -> Column:
    untyped |= pa.types.is_decimal(getattr(values.type, "value_type", values.type))
    if not pa.types.is_dictionary(values.type):
        values = standard(values)
        if is_plain(values.type):
            numbers, present = split_nulls(values)
            return Numbers.of(backend.upload(numbers), backend.upload(present), values.type, backend)
        if pa.types.is_null(values.type):
            return Codes.missing(len(values), values.type, backend)
        if _is_mostly_distinct(values):
            codes = np.arange(1, len(values) + 1, dtype=np.int32)
            return Codes(backend.upload(codes), pa.concat_arrays([_one_null(values.type), *values.chunks]), untyped)
        values = values.dictionary_encode()
    codes, dictionary = _join_chunks(values)
    return Codes(backend.upload(codes), dictionary, untyped)


def _is_mostly_distinct(values: pa.ChunkedArray) -> bool:
    """Times and amounts hardly ever repeat. Such text serves as its own dictionary, which saves hashing it."""
    if len(values) < 4 * _SAMPLED_ROWS:
        return False
    sample = values[:_SAMPLED_ROWS]
    return bool(len(sample.unique()) > 0.9 * (len(sample) - sample.null_count) > _SAMPLED_ROWS / 2)


@cache
def _one_null(kind: pa.DataType) -> pa.Array:
    return standard(pa.nulls(1, kind))


def _join_chunks(values: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Put the chunks' dictionaries end to end, after one null, and shift their codes to match."""
    dictionaries = [_one_null(values.type.value_type)]
    codes = np.empty(len(values), np.int32)
    row = 0
    first = 0  # Where the current chunk's dictionary starts in the joined one.
    previous = None
    for chunk in values.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            first += len(dictionaries[-1])
            previous = chunk.dictionary
            dictionaries.append(standard(previous))
        indices = chunk.indices if chunk.indices.type == pa.int32() else chunk.indices.cast(pa.int32())
        indices = (indices.fill_null(-first) if indices.null_count else indices).to_numpy()
        np.add(indices, first, out=codes[row : row + len(chunk)])
        row += len(chunk)
    return codes, pa.concat_arrays(dictionaries)

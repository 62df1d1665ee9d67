"""Bring Arrow columns to the device."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Numbers, is_plain, split_nulls
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError

TEXT = pa.large_string()
BYTES = pa.large_binary()
"""Text and bytes always have 64-bit offsets, so a column may hold more than 2 GiB."""

_TEXT_TYPES = (pa.string(), pa.string_view(), TEXT)
_BYTES_TYPES = (pa.binary(), pa.binary_view(), BYTES)


def standard(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Convert to one of the types that later stages know: plain, `TEXT`, `BYTES` or null."""
    kind = values.type
    if kind == pa.uuid():
        return standard(values.cast(kind.storage_type))
    if is_plain(kind) or pa.types.is_null(kind):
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
    raise EventbatchError(f"a column of {kind} cannot be used. Convert it to numbers, text or timestamps.")


def to_device(values: pa.ChunkedArray, backend: Backend, *, untyped: bool = False) -> Column:
    untyped |= pa.types.is_decimal(getattr(values.type, "value_type", values.type))
    if not pa.types.is_dictionary(values.type):
        values = standard(values)
        if is_plain(values.type):
            numbers, present = split_nulls(values)
            return Numbers.of(backend.upload(numbers), backend.upload(present), values.type, backend)
        if pa.types.is_null(values.type):
            return Codes.missing(len(values), values.type, backend)
        values = values.dictionary_encode()
    codes, dictionary = _join_chunks(values)
    return Codes(backend.upload(codes), dictionary, untyped)


def _join_chunks(values: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Put the chunks' dictionaries end to end, after one null, and shift their codes to match."""
    dictionaries = [standard(pa.nulls(1, values.type.value_type))]
    codes = np.empty(len(values), np.int32)
    row, first, previous = 0, 0, None
    for chunk in values.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            first += len(dictionaries[-1])
            previous = chunk.dictionary
            dictionaries.append(standard(previous))
        indices = chunk.indices.cast(pa.int32()).fill_null(-first).to_numpy()
        np.add(indices, first, out=codes[row : row + len(chunk)])
        row += len(chunk)
    return codes, pa.concat_arrays(dictionaries)

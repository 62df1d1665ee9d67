"""Turn the value of an expression into an ordinary column."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column, Lists, Numbers
from eventbatch.backend.device_ragged import take_or_missing
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.expressions.time_parts import seconds_of
from eventbatch.join.expressions.values import FRACTIONS, MOMENTS, SECOND, Type, Value, wrong_types


def column_of(value: Value, count: int, backend: Backend, *, owns_data: bool = False) -> Column | Lists:
    """Return a column of `count` rows. A time of day or an interval becomes its seconds.

    `owns_data` says that no other value has this one's array, so that its missing rows may be overwritten.
    """
    if value.type is Type.UNREADABLE and value.written is None:
        raise wrong_types("{}", value)
    if value.type is Type.MONTHS:
        raise EventbatchError("an interval of months has no fixed length. Add it to a date.")
    if value.written is not None and value.type not in (Type.TIME, Type.INTERVAL):
        value = value.written
    if value.type is Type.NULL:
        return Codes.missing(count, pa.null(), backend)

    xp = backend.xp
    data = for_each_row(value.data, count, backend)
    present = xp.full(count, True, np.bool_) if value.present is None else for_each_row(value.present, count, backend)
    if value.items is not None:
        offsets = value.items.offsets
        items = column_of(value.items.values, int(offsets[-1]), backend)
        assert isinstance(items, Column)
        distinct = Lists(offsets, xp.full(len(offsets) - 1, True, np.bool_), items)
        lists = take_or_missing(distinct, xp.where(present, data.astype(np.int64), len(distinct)), backend)
        assert isinstance(lists, Lists)
        return lists
    if value.type is Type.TEXT:
        codes = Codes.of(data.astype(np.int32, copy=False), present, value.words, backend)
        return Codes(codes.codes, codes.dictionary, value.is_untyped)

    data, arrow_type = _in_arrow_type(value, data)
    if value.present is not None:
        data = data.astype(data.dtype, copy=not owns_data)
        data[~present] = 0
    return Numbers(data, present, arrow_type)


def for_each_row(values: Array, count: int, backend: Backend) -> Array:
    """Repeat an array that has one element for all rows."""
    return values if len(values) == count else values[backend.xp.zeros(count, np.int32)]


def _in_arrow_type(value: Value, data: Array) -> tuple[Array, pa.DataType]:
    if value.type is Type.DATE:
        return data // SECOND, pa.timestamp("s")
    if value.type in MOMENTS:
        return data, pa.timestamp("ns" if value.digits else "us", "UTC" if value.type is Type.TIMESTAMPTZ else None)
    if value.type in (Type.TIME, Type.INTERVAL):
        return seconds_of(replace(value, data=data)), pa.float64()
    if value.type in FRACTIONS:
        return data + 0.0 if value.type is Type.DECIMAL else data, pa.float64()
    return data, pa.bool_() if value.type is Type.BOOLEAN else pa.int64()

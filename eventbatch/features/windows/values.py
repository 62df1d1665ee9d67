"""Steps on a column, before and after it is reduced."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, LinkedLists, Lists, Numbers, Versions, is_plain
from eventbatch.backend.device_ragged import take_or_missing, versions_at
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import COMPARISONS
from eventbatch.errors import EventbatchError, at
from eventbatch.read import types
from eventbatch.read.arrow import TEXT


def as_seen(column: AnyColumn, visible_until: Array, backend: Backend) -> AnyColumn:
    """Give each row the one version that its `visible_until` sees."""
    if not isinstance(column, Versions):
        return column
    return take_or_missing(column.values, versions_at(column, visible_until, backend), backend)


def as_numbers(column: AnyColumn, backend: Backend, *, or_times: bool = False) -> Numbers:
    if isinstance(column, Lists | LinkedLists | Versions):
        raise EventbatchError("needs one number for each sample, and the column holds lists. Name another.")
    if isinstance(column, Codes) and (column.untyped or not column.has_values(backend)):
        values = column.pruned(backend).dictionary
        kind = types.infer(values, category=False) if column.untyped else pa.null()
        column = types.convert(column, pa.float64() if pa.types.is_null(kind) else kind, backend, parse=True)
    if not is_plain(column.type) or (pa.types.is_timestamp(column.type) and not or_times):
        raise EventbatchError(
            f"needs numbers, and the column holds {types.type_name(column.type)}. Declare a number type under "
            "`types`, or use `count` or `distinct`."
        )
    return column.as_numbers(backend)


def filled(column: AnyColumn, is_empty: Array, value: object, backend: Backend) -> AnyColumn:
    """Put `if_empty`'s value in the flagged rows."""
    xp = backend.xp
    if isinstance(column, Lists | LinkedLists | Versions):
        raise EventbatchError("the column holds lists, and `if_empty` is one value. Remove it.")
    if pa.types.is_null(column.type):
        value_type = TEXT if isinstance(value, str) else pa.array([value]).type
        column = Codes.missing(len(column), value_type, backend)
    given = pa.array([str(value)], TEXT) if isinstance(value, str) or column.type == TEXT else pa.array([value])
    with at("if_empty"):
        filler = types.convert_values(given, column.type, parse=True)
    if isinstance(column, Codes):
        codes = xp.where(is_empty, column.codes.dtype.type(len(column.dictionary)), column.codes)
        return Codes(codes, pa.concat_arrays([column.dictionary, filler]), column.untyped)
    fillers = Codes(xp.zeros(len(column), np.int32), filler).as_numbers(backend)
    values = xp.where(is_empty, fillers.values, column.values)
    return Numbers(values, xp.where(is_empty, fillers.present, column.present), column.type)


def compared(numbers: Numbers, tests: Iterable[tuple[str, int | float]], backend: Backend) -> Numbers:
    """Give 1 where all of the comparisons hold, and else 0."""
    holds, values = numbers.present, numbers.values
    for name, bound in tests:
        if isinstance(bound, int) and values.dtype.kind == "i":
            holds = holds & COMPARISONS[name](values.astype(np.int64), bound)
        else:
            # A float32 column's 0.1 equals the 0.1 of a spec.
            with np.errstate(over="ignore"):
                bound = float(values.dtype.type(bound) if values.dtype.kind == "f" else bound)
            holds = holds & COMPARISONS[name](backend.widen(values), bound)
    return Numbers(holds.astype(np.int64), numbers.present, pa.int64())

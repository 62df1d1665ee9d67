"""What expressions compute with: a column of one SQL type."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.errors import EventbatchError
from eventbatch.join.expressions.syntax import Constant

SECOND = 10**6
DAY = 86_400 * SECOND


class Type(Enum):
    """The comments say what a value's `data` holds."""

    NULL = "NULL"  # nothing: all rows are missing
    BOOLEAN = "BOOLEAN"
    INTEGER = "BIGINT"  # int64, whatever the column's width
    DECIMAL = "DECIMAL"  # the float64 that is nearest to a number with `digits` digits after its point
    FLOAT = "FLOAT"  # a float32, widened to float64
    DOUBLE = "DOUBLE"
    TEXT = "VARCHAR"  # codes into `words`
    DATE = "DATE"  # microseconds since 1970, at a midnight
    TIMESTAMP = "TIMESTAMP"  # microseconds since 1970
    TIMESTAMPTZ = "TIMESTAMPTZ"  # the same, in UTC
    TIME = "TIME"  # microseconds since midnight
    INTERVAL = "INTERVAL"  # microseconds
    MONTHS = "INTERVAL of months"  # months, which have no fixed length
    LIST = "LIST"  # codes into `items`
    UNREADABLE = "unreadable"  # nothing: the column lacks the type that it was fitted with, and serves only as text


NUMBERS = (Type.INTEGER, Type.DECIMAL, Type.FLOAT, Type.DOUBLE)
"""In order: of two numbers, the result has the later type."""
FRACTIONS = NUMBERS[1:]
MOMENTS = (Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPTZ)
TEMPORAL = (*MOMENTS, Type.TIME, Type.INTERVAL, Type.MONTHS)


@dataclass(frozen=True)
class Items:
    """List `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    values: "Value"


@dataclass(frozen=True)
class Value:
    """The arrays have the shape [rows], or [1] for what is the same in every row, which NumPy broadcasts."""

    type: Type
    data: Array
    """It means nothing in a row that is missing."""
    present: Array | None = None
    """None if no row is missing."""
    digits: int = 0
    """After the point of a DECIMAL. 9 for a timestamp whose `data` counts nanoseconds."""
    words: pa.Array = None
    """The dictionary of a TEXT, on the host."""
    items: Items | None = None
    literal: Constant = None
    """The constant that the expression wrote, if this is one."""
    written: "Value | None" = None
    """The text that a column's values were read from. Text functions take this, so that `007` keeps its zeros."""
    is_untyped: bool = False
    """Whether a TEXT is a CSV file's, and so may stand for numbers."""
    has_unread_dates: bool = False
    """Whether a TEXT looks like dates such as 31/01/2024, which its own order would put in the wrong one."""
    is_temporary: bool = False
    """Whether these are floats that only the function at hand has, so that it may overwrite them."""
    remark: str = ""
    """Why a column has this type, for an error to add."""

    @property
    def is_quoted(self) -> bool:
        """Whether it is text in quotes, which takes the type of what stands beside it."""
        return self.type is Type.TEXT and isinstance(self.literal, str)


def dtype_of(kind: Type) -> type[np.generic]:
    if kind is Type.BOOLEAN:
        return np.bool_
    return np.float64 if kind in FRACTIONS else np.int64


def spare_array(*operands: Value) -> Array | None:
    """Return an operand's array that can take the result. A new one costs the host more than the arithmetic does."""
    for operand in operands:
        if operand.is_temporary and all(len(other.data) in (1, len(operand.data)) for other in operands):
            return operand.data
    return None


def both(*flags: Array | None) -> Array | None:
    """Combine flags with AND. None stands for flags that are all true."""
    combined = None
    for each in flags:
        if combined is None:
            combined = each
        elif each is not None and each is not combined:
            combined = combined & each
    return combined


def flagged(flags: Array, *others: Array | None) -> Array:
    """As `both`, where the first flags are given."""
    combined = both(*others)
    return flags if combined is None else flags & combined


def wrong_types(complaint: str, *values: Value) -> EventbatchError:
    """Make the error for values that cannot be used. `complaint` has a `{}` for the names of their types."""
    for value in values:
        if value.type is Type.UNREADABLE:
            return EventbatchError(value.remark)
    names = " and ".join(value.type.value for value in values)
    remarks = dict.fromkeys(value.remark for value in values if value.remark)
    return EventbatchError(" ".join([complaint.replace("{}", names), *remarks]))

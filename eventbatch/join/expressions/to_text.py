"""Write values as text, as DuckDB does. Each distinct value is written once, on the host."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.join.expressions.scope import Scope
from eventbatch.join.expressions.values import DAY, FRACTIONS, Type, Value, wrong_types
from eventbatch.read.arrow import TEXT


def to_text(scope: Scope, value: Value) -> Value:
    """A column that was read from text gives that text back, so `1.50` stays `1.50`."""
    if value.type is Type.TEXT:
        return value
    if value.written is not None:
        return value.written
    if value.type is Type.NULL:
        return scope.missing(Type.TEXT)
    if value.type in (Type.INTERVAL, Type.MONTHS, Type.LIST, Type.UNREADABLE):
        raise wrong_types("{} cannot be written as text.", value)

    codes, (distinct,) = scope.distinct([value])
    if value.type in (Type.BOOLEAN, Type.INTEGER):
        words = distinct.cast(TEXT)
    elif value.type in FRACTIONS:
        words = pa.array([_fraction(number, value) for number in distinct.to_pylist()], TEXT)
    else:
        words = _times(distinct.to_numpy(), value)
    return Value(Type.TEXT, codes, value.present, words=words)


def _fraction(number: float, value: Value) -> str:
    if value.type is Type.DECIMAL:
        return f"{number + 0.0:.{value.digits}f}"
    if value.type is Type.FLOAT:
        # NumPy finds the fewest digits that give the float32 back.
        return repr(float(str(np.float32(number))))
    return repr(number)


def _times(counts: np.ndarray, value: Value) -> pa.Array:
    moments = counts.view("M8[ns]" if value.digits else "M8[us]")
    text = pa.array(np.datetime_as_string(moments, "D" if value.type is Type.DATE else None), TEXT)
    if value.type is Type.DATE:
        return text
    text = pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    if value.type is Type.TIME:
        return pc.if_else(counts == DAY, "24:00:00", pc.utf8_slice_codeunits(text, len("1970-01-01T")))
    zone = "+00" if value.type is Type.TIMESTAMPTZ else ""
    return pc.replace_substring_regex(text, "T(.*)", rf" \1{zone}")

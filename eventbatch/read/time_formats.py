"""Parse times by a `time_format`, on the host, once for each distinct string."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import split_nulls
from eventbatch.read import whole_numbers
from eventbatch.read.arrow import TEXT
from eventbatch.read.errors import BadValueError
from eventbatch.read.time_text import ParsedTimes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = {"%Y": 4, "%j": 3, "%y": 2, "%m": 2, "%d": 2, "%H": 2, "%I": 2, "%M": 2, "%S": 2}
_RUN_OF_NUMBERS = re.compile(f"(?:{'|'.join(_DIGITS)}){{2,}}")
"""Parts with no mark between them, such as `%y%m%d`. Only their widths say where one ends."""


def parse_format(text: pa.Array, time_format: str, on_failure: Callable[[int], None] | None = None) -> ParsedTimes:
    """Read times as `datetime.strptime` does, but never guess where a part ends.

    Text that cannot be read is an error, unless there is an `on_failure` to give its position to.
    """
    text = _with_leading_zeros(text, time_format)
    micros = np.zeros(len(text), np.int64)
    zoned = np.zeros(len(text), bool)
    done = np.zeros(len(text), bool)
    if not any(code in time_format for code in ("%f", "%z", "%Z")):
        # Arrow is many times faster, but reads 30 February as March. Trust only what it writes back unchanged.
        quick = pc.strptime(text, time_format, "s", error_is_null=True)
        same = pc.equal(pc.strftime(quick, time_format).cast(TEXT), text).fill_null(False)
        seconds, done = split_nulls(pc.if_else(same, quick, None))
        micros = seconds * 10**6

    rest = np.flatnonzero(~done & text.is_valid().to_numpy(zero_copy_only=False))
    for index, value in zip(rest, text.take(rest).to_pylist(), strict=True):
        try:
            time = _parse_one(value, time_format)
        except (ValueError, re.error) as error:
            if on_failure is not None:
                on_failure(int(index))
                continue
            raise BadValueError(f"cannot read {value!r:.60} ({error}). Correct it, or `time_format`.", value) from error
        zoned[index] = time.tzinfo is not None
        micros[index] = (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return ParsedTimes(micros, np.zeros(len(text), np.int64), zoned)


def _with_leading_zeros(text: pa.Array, time_format: str) -> pa.Array:
    """Give back the zeros that a date lost when it was stored as a number. A full year has none to lose.

    >>> _with_leading_zeros(pa.array(["10112", "990203.0"]), "%y%m%d").to_pylist()
    ['010112', '990203']
    """
    if not _RUN_OF_NUMBERS.fullmatch(time_format):
        return text
    text = whole_numbers.as_digits(text)
    if time_format.startswith("%Y"):
        return text
    width = sum(_DIGITS[code] for code in re.findall("%.", time_format))
    return pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, width, "0"), text)


def _parse_one(value: str, time_format: str) -> datetime:
    time = datetime.strptime(value, time_format)
    for run in _RUN_OF_NUMBERS.findall(time_format.replace("%%", " ")):
        if time.strftime(run) not in value:
            raise ValueError(f"it has too few digits to show where each part of {run} ends")
    if "%Z" in time_format and time.tzinfo is None:
        # Python accepts the machine's own zone names too, and then drops the name.
        if not re.search("(?i)UTC|GMT", value):
            raise ValueError("%Z reads only UTC and GMT")
        time = time.replace(tzinfo=UTC)
    return time

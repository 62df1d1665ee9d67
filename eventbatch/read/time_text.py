"""Parse times written as text, on the host, once for each distinct string."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import split_nulls
from eventbatch.read.date_text import needs_unit, to_iso
from eventbatch.read.errors import BadValueError
from eventbatch.read.number_text import plain_numbers
from eventbatch.read.types import attempt, first_failing

_ZONE = r"[T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?(Z|[-+]\d\d(:?\d\d)?)$"


@dataclass(frozen=True)
class ParsedTimes:
    """Zeros stand where the text was null."""

    micros: np.ndarray
    nanos: np.ndarray
    """What is left over from the microsecond, 0 to 999."""
    zoned: np.ndarray


def _cast(text: pa.Array, unit: str) -> tuple[np.ndarray, np.ndarray]:
    zoned = pc.match_substring_regex(text, _ZONE).fill_null(False)
    with_zone = pc.if_else(zoned, text, None).cast(pa.timestamp(unit, "UTC"))
    without = pc.if_else(zoned, None, text).cast(pa.timestamp(unit))
    return split_nulls(with_zone)[0] + split_nulls(without)[0], zoned.to_numpy(zero_copy_only=False)


def _parse_iso(text: pa.Array) -> ParsedTimes:
    plain = attempt(lambda text: _cast(text, "us"), text)
    if plain:
        micros, zoned = plain
        return ParsedTimes(micros, np.zeros(len(text), np.int64), zoned)
    # The digits below a microsecond are read apart, so that they do not limit the years.
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, r" ?(UTC|GMT)$", "Z"), r" ([-+Z][\d:]*)$", r"\1")
    below = pc.struct_field(pc.extract_regex(text, r"\.\d{6}(?P<digits>\d{1,3})(?:\D|$)"), "digits")
    nanos = split_nulls(pc.utf8_rpad(below, 3, "0").cast(pa.int64()))[0]
    micros, zoned = _cast(pc.replace_substring_regex(text, r"(\.\d{6})\d{1,3}(\D|$)", r"\1\2"), "us")
    return ParsedTimes(micros, nanos, zoned)


def parse_iso(text: pa.Array) -> ParsedTimes:
    """Read dates and times, with or without a zone: in ISO 8601, or in another spelling that is as clear."""
    parsed: ParsedTimes | None = attempt(_parse_iso, text)
    if parsed is not None:
        return parsed
    respelled = to_iso(text)
    second: ParsedTimes | None = attempt(_parse_iso, respelled)
    if second is not None:
        return second
    value = text[pc.index(respelled, first_failing(_parse_iso, respelled)).as_py()].as_py()
    if re.fullmatch(r"[-+]?[0-9]{1,20}(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?", value):
        raise needs_unit(float(value), value)
    raise BadValueError(
        f"{value!r:.60} is not an ISO 8601 time such as 2024-01-31 09:30:00. Correct it, give `time_format` "
        "(such as '%d/%m/%Y %H:%M'), or list it under `null_spellings` if it means missing.",
        value,
    )


def parse_clean_iso(text: pa.Array) -> ParsedTimes | None:
    """Read ISO 8601 times of which all or none have a zone, as most files have them, in one pass. Or return None."""
    for zone in (None, "UTC"):
        times = attempt(partial(pc.cast, target_type=pa.timestamp("us", zone)), text)
        if times is not None:
            micros, present = split_nulls(times)
            return ParsedTimes(micros, np.zeros(len(text), np.int64), present & (zone is not None))
    return None


def _parse_counts(text: pa.Array, nanos_in_unit: int) -> ParsedTimes:
    def floor(values: pa.Array) -> pa.Array:
        return pc.floor(values).cast(pa.decimal256(30, 0))

    nanos = floor(pc.multiply(text.cast(pa.decimal256(50, 25)), Decimal(nanos_in_unit)))
    micros = floor(pc.multiply(nanos, Decimal("0.001")))
    rest = pc.subtract(nanos, pc.multiply(micros, Decimal(1000)))
    micros, rest = (split_nulls(part.cast(pa.int64()))[0] for part in (micros, rest))
    return ParsedTimes(micros, rest, np.zeros(len(text), bool))


def parse_counts(text: pa.Array, nanos_in_unit: int) -> ParsedTimes:
    """Read numbers such as `1700000000.123456789` to the nanosecond, without the rounding of a float."""
    parse = partial(_parse_counts, nanos_in_unit=nanos_in_unit)
    parsed: ParsedTimes | None = attempt(parse, text)
    if parsed is None:
        text = plain_numbers(text)
        parsed = attempt(parse, text)
    if parsed is None:
        value = first_failing(parse, text)
        raise BadValueError(f"{value!r:.60} is no time in this `time_unit`. Correct either.", value)
    return parsed

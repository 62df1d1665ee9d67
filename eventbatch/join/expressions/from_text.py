"""Read numbers, booleans and times from text, on the host. The text is a dictionary, so each value is read once."""

import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import split_nulls
from eventbatch.join.expressions import gregorian
from eventbatch.join.expressions.integers import GREATEST, LEAST
from eventbatch.join.expressions.values import DAY, SECOND, Type
from eventbatch.read import types
from eventbatch.read.arrow import TEXT

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?"
_DATE = r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.(?P<fraction>\d{1,9})\d*)?)?"
_ZONE = r"(?:Z| ?UTC|(?P<sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)"
MOMENT = f"^{_DATE}(?:[ T]{_TIME}{_ZONE}?)?$"
TIME_OF_DAY = f"^{_TIME}{_ZONE}?$"

_UNITS_BY_LENGTH = {
    1: "microsecond us usec",
    1000: "millisecond ms msec",
    SECOND: "second s sec",
    60 * SECOND: "minute m min",
    3600 * SECOND: "hour h hr",
    DAY: "day d",
    7 * DAY: "week w",
}
MICROS_IN = {name: micros for micros, names in _UNITS_BY_LENGTH.items() for name in names.split()}
MONTHS_IN = {"month": 1, "mon": 1, "quarter": 3, "year": 12, "y": 12, "yr": 12, "decade": 120}


@dataclass(frozen=True)
class Parsed:
    """Each array has an element for each text."""

    values: np.ndarray
    is_valid: np.ndarray
    nanos: np.ndarray | None = None
    """What a timestamp has beyond its microseconds."""


def unit_of(written: str) -> str:
    """Drop the capitals and the plural of a unit.

    >>> unit_of("DAYS"), unit_of("ms")
    ('day', 'ms')
    """
    unit = written.lower()
    return unit if unit in MICROS_IN else unit.removesuffix("s")


def parse(words: pa.Array, kind: Type) -> Parsed:
    if kind is Type.BOOLEAN:
        return _booleans(words)
    words = pc.ascii_trim_whitespace(words)
    if kind is Type.INTEGER:
        return _integers(words)
    if kind in (Type.FLOAT, Type.DOUBLE):
        return Parsed(*split_nulls(_matching(words, f"(?i)^({_NUMBER}|[-+]?(inf|infinity|nan))$").cast(pa.float64())))
    if kind in (Type.INTERVAL, Type.MONTHS):
        units = MICROS_IN if kind is Type.INTERVAL else MONTHS_IN
        return Parsed(*split_nulls(pa.array([_interval(text, units) for text in words.to_pylist()], pa.int64())))
    if kind is Type.TIME:
        return _time_of_day(_fields(words, TIME_OF_DAY))
    return _moments(words, kind)


def _matching(words: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(words, pattern), words, None)


def _booleans(words: pa.Array) -> Parsed:
    spellings = pa.array(["false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"], TEXT)
    positions, is_valid = split_nulls(pc.index_in(pc.ascii_lower(words), spellings))
    return Parsed(positions % 2 == 1, is_valid)


def _integers(words: pa.Array) -> Parsed:
    """Arrow reads plain digits. Python reads the few others, such as `2.5`, which is rounded."""
    values, is_valid = map(np.array, split_nulls(_matching(words, r"^-?\d{1,18}$").cast(pa.int64())))
    others = np.flatnonzero(~is_valid)
    for position, text in zip(others, _matching(words.take(others), f"(?i)^{_NUMBER}$").to_pylist(), strict=True):
        number = None if text is None else Decimal(text).to_integral_value(ROUND_HALF_UP)
        if number is not None and LEAST <= number <= GREATEST:
            values[position] = int(number)
            is_valid[position] = True
    return Parsed(values, is_valid)


def _interval(text: str | None, units: dict[str, int]) -> int | None:
    """Add up terms such as `1 day 2.5 hours` or `1 day 02:30:00`."""
    term = r"\s*(-?\d{1,19}(?:\.\d{1,9})?)\s*([a-z]+)"
    spelled = re.sub(r"(-?)(\d+):(\d\d):(\d\d(?:\.\d+)?)$", r"\1\2 h \1\3 m \1\4 s", (text or "").lower())
    terms = [(Decimal(count), unit_of(unit)) for count, unit in re.findall(term, spelled)]
    if not terms or re.sub(term, "", spelled) or any(unit not in units for _, unit in terms):
        return None
    total = sum((count * units[unit] for count, unit in terms), Decimal(0))
    is_whole = units is MICROS_IN or total == int(total)
    return int(total) if is_whole and abs(total) <= GREATEST else None


def _fields(words: pa.Array, pattern: str) -> dict[str, np.ndarray]:
    """Return each group of the pattern as numbers, with 0 where it is not there, and under `matches` the flags."""
    groups = pc.extract_regex(words, pattern)
    fields = {"matches": groups.is_valid().to_numpy(zero_copy_only=False)}
    for field, text in zip(groups.type, groups.flatten(), strict=True):
        if field.name == "sign":
            fields["sign"] = np.where(split_nulls(pc.equal(text, "-"))[0], -1, 1)
            continue
        digits = pc.ascii_rpad(text, 9 if field.name == "fraction" else 1, "0")
        fields[field.name] = split_nulls(digits.cast(pa.int64()))[0]
    return fields


def _time_of_day(fields: dict[str, np.ndarray]) -> Parsed:
    seconds = (fields["hour"] * 60 + fields["minute"]) * 60 + fields["second"]
    micros = seconds * SECOND + fields["fraction"] // 1000
    is_valid = fields["matches"] & (fields["minute"] < 60) & (fields["second"] < 60) & (micros <= DAY)
    return Parsed(micros, is_valid, fields["fraction"] % 1000)


def _moments(words: pa.Array, kind: Type) -> Parsed:
    """Arrow is quick, but reads only a whole array of plain ISO 8601."""
    arrow_type = pa.timestamp("us", "UTC" if kind is Type.TIMESTAMPTZ else None)
    plain = types.attempt(lambda text: text.cast(arrow_type), words)
    if plain is not None:
        micros, is_valid = split_nulls(plain)
        return Parsed(micros // DAY * DAY if kind is Type.DATE else micros, is_valid)

    fields = _fields(words, MOMENT)
    date = fields["year"], fields["month"], fields["day"]
    time = _time_of_day(fields)
    micros = gregorian.days_of(*date) * DAY
    is_valid = time.is_valid & gregorian.is_date(*date)
    if kind is Type.DATE:
        return Parsed(micros, is_valid)
    micros = micros + time.values
    if kind is Type.TIMESTAMPTZ:
        micros = micros - fields["sign"] * (fields["zone_hour"] * 60 + fields["zone_minute"]) * 60 * SECOND
    return Parsed(micros, is_valid, time.nanos)

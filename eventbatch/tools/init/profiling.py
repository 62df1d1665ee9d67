"""Find a column's type from its values: numbers that are written as text, and times that are written as numbers."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.keys import read_keys
from eventbatch.read.options import SourceOptions
from eventbatch.read.times import read_times
from eventbatch.tools.init import words
from eventbatch.tools.init.columns import Kind, Profile, unusable

_SECONDS_1980_TO_2100 = 315_532_800, 4_102_444_800
_SECONDS_2002_TO_2040 = 1_009_843_200, 2_208_988_800
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LIKE_A_DATE = r"\s*\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b"
_ENOUGH_VALUES = 20
"""With fewer, numbers can all look like times by chance."""
_SHORT_DATE = "%y%m%d"


def _as_numbers(column: Codes, backend: Backend) -> Column:
    """Read text as numbers where all of it spells them. Digits with a leading zero, or too many, are a code."""
    is_code = pc.any(pc.match_substring_regex(column.dictionary, r"^0\d|^\d{20,}$")).as_py()
    with suppress(EventbatchError):
        kind = types.infer(column.dictionary, category=False)
        if not (is_code or pa.types.is_timestamp(kind)):
            return types.convert(column, kind, backend, parse=True)
    return column


def _typed(name: str, written: Column, backend: Backend, *, is_json: bool) -> Column:
    column = written
    if isinstance(written, Codes) and (written.untyped or (is_json and written.type == TEXT)):
        column = _as_numbers(written, backend)
    if pa.types.is_floating(column.type) and not words.QUANTITY(name):
        # pandas makes floats of keys that have a null.
        has_null = not column.as_codes(backend).is_present(backend).all()
        with suppress(EventbatchError):
            keys = read_keys(written, backend)
            if pa.types.is_integer(keys.type) and (has_null or words.KEY(name)):
                return keys
    return column


def _kind_of(kind: pa.DataType) -> Kind:
    if pa.types.is_integer(kind):
        return "integer"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_boolean(kind):
        return "boolean"
    return "text"


def _may_be_unnamed_times(profile: Profile) -> bool:
    is_named_otherwise = profile.looks_like_key or words.CODE(profile.name) or words.MEASURE(profile.name)
    return len(profile.distinct) >= _ENOUGH_VALUES and not is_named_otherwise


def _format_of_digits(profile: Profile) -> str | None:
    """Return the `time_format` of dates such as 20240131 or 240131, if every value is one."""
    if profile.numbering is None or profile.numbering.prefix:
        return None
    numbers = profile.numbering.numbers
    months, days = numbers // 100 % 100, numbers % 100
    if not ((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all():
        return None
    # Ids and amounts that run over several hundreds would have left the valid days.
    is_convincing = _may_be_unnamed_times(profile) and len(np.unique(numbers // 100)) > 2 and days.max() > 27
    if not (words.TIME(profile.name) or is_convincing):
        return None
    if numbers.min() >= 19_000_101 and numbers.max() <= 21_001_231:
        return "%Y%m%d"
    # Small numbers may as well be ticks or times of day, unless they are called dates.
    has_years = numbers.min() >= 10_101 or (is_convincing and numbers.max() >= 10_101)
    is_short_date = words.DATE(profile.name) or (is_convincing and has_years)
    if is_short_date and numbers.min() > 0 and numbers.max() <= 991_231:
        return _SHORT_DATE
    return None


def _unit_of_counts(profile: Profile) -> str | None:
    """Return the `time_unit` that puts numbers in our own time. The units lie far apart, so at most one fits."""
    if profile.kind not in ("integer", "float"):
        return None
    low, high = (bound.as_py() for bound in pc.min_max(profile.distinct).values())
    if words.TIME(profile.name):
        first, last = _SECONDS_1980_TO_2100
    elif _may_be_unnamed_times(profile) and high - low > 100 * len(profile.distinct):
        # Long ids either follow each other closely, or spread beyond these years.
        first, last = _SECONDS_2002_TO_2040
    else:
        return None
    for unit, per_second in _PER_SECOND.items():
        if first * per_second <= low <= high <= last * per_second:
            return unit
    return None


def _time_keys(profile: Profile) -> dict[str, str] | None:
    """Return the spec's keys under which the column may be times, or None if it is not worth a parse."""
    values = profile.distinct
    if pa.types.is_timestamp(values.type):
        return {}
    time_format = _format_of_digits(profile)
    if time_format:
        return {"time_format": time_format}
    unit = _unit_of_counts(profile)
    if unit:
        return {"time_unit": unit}
    if values.type != TEXT:
        return None
    first_values = types.without_null_spellings(values[:100])
    if types.all_match(first_values, r"^\d{6} \d\d:\d\d:\d\d$"):
        return {"time_format": f"{_SHORT_DATE} %H:%M:%S"}
    if types.all_match(first_values, r"\d\d.*\d\d"):
        return {}
    return None


def _with_times(profile: Profile, written: Column, backend: Backend) -> Profile:
    keys = _time_keys(profile)
    if keys is None:
        return profile
    try:
        times = read_times(written, SourceOptions.model_validate({"time": profile.name, **keys}), backend)
    except EventbatchError as error:
        is_like_a_date = profile.distinct.type == TEXT and re.match(_LIKE_A_DATE, profile.distinct[0].as_py())
        if is_like_a_date and (words.TIME(profile.name) or "time_format" in str(error)):
            return unusable(profile.name, str(error))
        return profile
    if not times.present.any():
        return profile
    codes = np.where(times.present, profile.codes, -1)
    return replace(profile, kind="time", codes=codes, times=times, time_keys=keys, is_quoted=False)


def profile_of(name: str, written: Column | Lists, backend: Backend, *, is_json: bool = False) -> Profile:
    """Profile a column as it was read. With `is_json`, text may be numbers that the export put in quotes."""
    if isinstance(written, Lists):
        codes = np.where(written.present, 0, -1)
        items = profile_of(name, written.items, backend)
        return Profile(name, "list", codes, pa.nulls(0), items=items, size=written.size)
    column = _typed(name, written, backend, is_json=is_json)
    if not column.has_values(backend):
        return Profile(name, "text", np.full(len(column), -1), pa.nulls(0))

    coded = column.as_codes(backend).pruned(backend)
    distinct = coded.dictionary.dictionary_encode()
    places = distinct.indices.fill_null(-1).to_numpy().astype(np.int64)
    profile = Profile(name, _kind_of(column.type), places[coded.codes], distinct.dictionary)
    profile.is_quoted = is_json and written.type == TEXT and profile.kind in ("integer", "float")
    return _with_times(profile, written, backend)

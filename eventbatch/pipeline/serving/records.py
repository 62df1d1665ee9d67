"""Turn a list of dicts into columns, as a database driver, `json.loads` or `csv.DictReader` gives it."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.read.frames import open_frame
from eventbatch.read.names import folded
from eventbatch.read.nested import Part, as_parts
from eventbatch.read.types import ARROW_ERRORS

Records = Sequence[Mapping[Any, object]]

_UNFIT = (*ARROW_ERRORS, OverflowError, UnicodeError, RecursionError)


def are_records(rows: object) -> bool:
    if not isinstance(rows, list | tuple):
        return False
    return all(issubclass(kind, Mapping) for kind in set(map(type, rows)))


def keys_of(records: Records) -> frozenset[str]:
    """Return the keys that any record has. `csv.DictReader` puts surplus cells under None, which names no column."""
    keys: set[object] = set().union(*records)
    return frozenset(key for key in keys if isinstance(key, str))


def spellings_of(names: Iterable[str], keys: Sequence[str]) -> dict[str, str]:
    """Find each of `names` among the `keys`, as a file's columns are found. Leave out those that are not there."""
    spellings = {}
    for name in names:
        key = _key_for(name, keys) or _part_for(name, keys)
        if key is not None:
            spellings[name] = key
    return spellings


def _key_for(name: str, keys: Sequence[str]) -> str | None:
    matches = [name] if name in keys else [key for key in keys if folded(key) == folded(name)]
    if len(matches) > 1:
        raise EventbatchError(f"the rows have several keys named {' or '.join(map(repr, matches))}. Keep one.")
    return matches[0] if matches else None


def _part_for(name: str, keys: Sequence[str]) -> Part | None:
    for part in as_parts(name):
        key = _key_for(part.column, keys)
        if key is not None:
            part.column = key
            return part
    return None


def values_of(records: Records, key: str | None) -> list[object]:
    """Return each record's value under a key that `spellings_of` found."""
    if key is None:
        return [None] * len(records)
    if isinstance(key, Part):
        return [_nested_value(record.get(key.column), key) for record in records]
    return [record.get(key) for record in records]


def _nested_value(value: Any, part: Part) -> object:
    for step in part.steps:
        if value is None or value == "":
            return None
        if isinstance(value, list) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
            # Arrow gives a map as its pairs.
            value = dict(value)
        if not isinstance(value, Mapping):
            raise EventbatchError(f"column {part!r}: {value!r:.60} has no {step.key!r}, since it is no dict. Parse it.")
        value = value.get(step.key)
    return value


def to_array(name: str, values: list[Any], *, empty_is_missing: bool) -> pa.Array | pa.ChunkedArray:
    """Make a column. Values of several types become text, which is then read as a CSV file's cells are.

    >>> to_array("x", [7, "", "A", None, 2.5], empty_is_missing=True).to_pylist()
    ['7', None, 'A', None, '2.5']
    """
    kinds = set(map(type, values))
    if empty_is_missing and str in kinds:
        values = [None if value.__class__ is str and not value else value for value in values]
    try:
        array = pa.array(values, from_pandas=True)
    except _UNFIT:
        return _as_text(name, values)
    if UUID in kinds:
        return _as_text(name, values)
    if pa.types.is_temporal(array.type) and not _have_one_form(values, kinds):
        # Arrow would force them all into the form of the first, and a frame's reader does not.
        return open_frame({name: values}).read([name])[0][name]
    return array


def _have_one_form(times: list[Any], kinds: set[type]) -> bool:
    present_kinds = kinds - {type(None)}
    if present_kinds == {datetime}:
        return len({time.tzinfo is None for time in times if time is not None}) == 1
    return present_kinds == {date}


def _as_text(name: str, values: list[Any]) -> pa.Array:
    try:
        return pa.array(_spelled(values))
    except _UNFIT as error:
        raise EventbatchError(f"column {name!r} has no single type ({error}). Give its values one shape.") from error


def _spelled(value: Any) -> Any:
    """Write a value as a CSV file would. What has no such spelling stays, for Arrow to refuse."""
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | Mapping):
        return value
    if _is_missing(value):
        return None
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID) else value


def _is_missing(value: object) -> bool:
    """Say whether a value is NaN, or pandas's `NA` or `NaT`."""
    return type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))

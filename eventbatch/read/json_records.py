"""Make a table of JSON objects, whose keys are the columns."""

import json
from collections.abc import Sequence

import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import mark_untyped
from eventbatch.read.nested import Part
from eventbatch.read.types import ARROW_ERRORS

Record = dict[str, object]


def _with_unique_keys(pairs: list[tuple[str, object]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is given twice")
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_with_unique_keys)


def table_of(records: Sequence[Record], names: Sequence[str], *, start: str) -> pa.Table:
    """Return the named columns. `start` says for a message where in the file the records start."""
    columns = {}
    untyped = []
    for name in names:
        try:
            columns[name], is_untyped = _to_array(_values_of(records, name))
        except (*ARROW_ERRORS, OverflowError, UnicodeError, RecursionError) as error:
            raise EventbatchError(
                f"column {name!r} has no single type from {start} on ({error}). Give its values one shape."
            ) from error
        if is_untyped:
            untyped.append(name)
    return mark_untyped(pa.table(columns), untyped)


def _values_of(records: Sequence[Record], name: str) -> list[object]:
    if isinstance(name, Part):
        return [name.of_record(record) for record in records]
    return [record.get(name) for record in records]


def _to_array(values: list[object]) -> tuple[pa.Array, bool]:
    """Return a column, and whether it is untyped text. One that mixes numbers and text is, as in a CSV file."""
    try:
        return pa.array(values), False
    except (*ARROW_ERRORS, OverflowError):
        return pa.array(_numbers_as_text(values)), True


def _numbers_as_text(value: object) -> object:
    if isinstance(value, list):
        return [_numbers_as_text(item) for item in value]
    return json.dumps(value) if isinstance(value, int | float) else value

"""A field of a struct or a value of a map, read as a column of its own: `payload.user.id` or `tags['size']`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.errors import EventbatchError
from eventbatch.read.types import ARROW_ERRORS

_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^']|'')*)'\]")


class Step(NamedTuple):
    key: str
    is_optional: bool
    """A key in brackets need not be in any row. A field after a dot must be, or it is likely misspelled."""


class Part(str):
    """The name of a part of a nested column. It knows the `column`, as its file spells it, and the `steps` into it."""

    column: str
    steps: tuple[Step, ...]

    def of_record(self, record: object) -> object:
        """Take this part of a JSON object."""
        for key in (self.column, *(step.key for step in self.steps)):
            record = record.get(key) if isinstance(record, dict) else None
        return record

    def of_column(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        for step in self.steps:
            if pa.types.is_map(values.type):
                values = _map_values(values, step.key)
            elif pa.types.is_struct(values.type) and values.type.get_field_index(step.key) >= 0:
                values = pc.struct_field(values, [values.type.get_field_index(step.key)])
            else:
                return pa.chunked_array([pa.nulls(len(values))])
        return values

    def is_in(self, kind: pa.DataType) -> bool:
        """Say whether a column of this type has the part. One with no values may have any."""
        for step in self.steps:
            if pa.types.is_map(kind):
                kind = kind.item_type
            elif pa.types.is_struct(kind) and kind.get_field_index(step.key) >= 0:
                kind = kind.field(step.key).type
            else:
                return bool(pa.types.is_null(kind) or (pa.types.is_struct(kind) and step.is_optional))
        return True


def _map_values(maps: pa.ChunkedArray, key: str) -> pa.ChunkedArray:
    try:
        return pc.map_lookup(maps, pa.scalar(key).cast(maps.type.key_type), "first")
    except ARROW_ERRORS:
        raise EventbatchError(f"a map whose keys are {maps.type.key_type} cannot have the key {key!r}.") from None


def as_parts(name: str) -> Iterator[Part]:
    """Yield each way to read a name as a column and steps into it. A column's own name may hold dots.

    >>> [(part.column, [step.key for step in part.steps]) for part in as_parts("a.b['c.d']")]
    [('a.b', ['c.d']), ('a', ['b', 'c.d'])]
    """
    for boundary in reversed(list(re.finditer(r"[.\[]", name))):
        rest = name[boundary.start() :]
        if not _STEP.sub("", rest):
            part = Part(name)
            part.column = name[: boundary.start()]
            part.steps = tuple(Step(field or key.replace("''", "'"), not field) for field, key in _STEP.findall(rest))
            yield part

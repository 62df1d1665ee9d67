"""Find a field's columns, and give them the type and shape that its encoder takes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import AnyColumn, Codes, Column, LinkedLists, Lists, Versions
from eventbatch.backend.device_ragged import take_rows
from eventbatch.backend.protocol import Backend
from eventbatch.encode.calendar import calendar_column
from eventbatch.encode.encodings.base import Encoder
from eventbatch.encode.encodings.raw import Raw
from eventbatch.encode.encodings.time_fields import Calendar
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.encode.state import Shape
from eventbatch.errors import EventbatchError, at
from eventbatch.join.database import Database
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.errors import BadValueError

Uses = Sequence[tuple[FieldSource, Column]]


def column_of(source: FieldSource, database: Database) -> AnyColumn:
    """Return the column that a field reads in one table. A calendar part is computed from the table's times."""
    rows = database.rows_of(source.table, source.lookup_name)
    if isinstance(source.encoding.time, Calendar):
        return calendar_column(rows.event_times, source.encoding.time, database.clock, database.backend)
    return rows.columns[source.column or ""]


def groups_of(source: FieldSource, database: Database) -> Column | None:
    """Return the column that the field's `by` names, if it has one."""
    if source.by is None:
        return None
    groups = database.rows_of(source.table, source.lookup_name).columns[source.by]
    if isinstance(groups, Lists | LinkedLists | Versions):
        raise EventbatchError(f"{source.place}.by: {source.by!r} must have one fixed value for each row.")
    return groups


def values_of(column: AnyColumn) -> Column:
    """Return the flat values that an encoder sees: the items of lists, the versions, or the column itself."""
    if isinstance(column, LinkedLists):
        return column.lists.items
    if isinstance(column, Lists):
        return column.items
    if isinstance(column, Versions):
        return column.values
    return column


def shape_of(field: Field, columns: Mapping[str | None, AnyColumn]) -> Shape:
    """Decide what each row of a field holds. Only `raw` makes vectors of a fixed size."""
    lists = [column for column in columns.values() if isinstance(column, Lists)]
    lists += [column.lists for column in columns.values() if isinstance(column, LinkedLists)]
    if isinstance(field.encoding, Raw):
        if field.encoding.size:
            return field.encoding.size
        if lists and lists[0].size:
            return lists[0].size
    return "list" if lists else "value"


def in_shape(source: FieldSource, column: AnyColumn, shape: Shape, backend: Backend) -> AnyColumn:
    """Check that the column has the field's shape, and return it.

    A column with no values has whatever shape its writer guessed, so it is replaced by one of the right shape.
    """
    if isinstance(column, LinkedLists):
        lists = in_shape(source, column.lists, shape, backend)
        if not isinstance(lists, Lists):
            return take_rows(lists, column.rows, backend)
        return LinkedLists(lists, column.rows, column.present)

    wants_lists = shape != "value"
    if isinstance(column, Lists) != wants_lists:
        if isinstance(column, Versions) or column.has_values(backend):
            wanted = "lists" if wants_lists else "single values"
            raise EventbatchError(f"{source.place}: column {source.column!r} must hold {wanted}, as the field does.")
        return _all_missing(len(column), backend, as_lists=wants_lists)

    if isinstance(column, Lists) and isinstance(shape, int):
        sizes = column.offsets[1:] - column.offsets[:-1]
        wrong_rows = backend.xp.flatnonzero(column.present & (sizes != shape))
        if len(wrong_rows):
            raise EventbatchError(
                f"{source.place}: column {source.column!r} has a list of {int(sizes[wrong_rows][0])} values, "
                f"and the field has {shape} in each. Give every list that length, or make it null."
            )
    return column


def _all_missing(row_count: int, backend: Backend, *, as_lists: bool) -> AnyColumn:
    if not as_lists:
        return Codes.missing(row_count, pa.null(), backend)
    offsets = backend.xp.zeros(row_count + 1, np.int64)
    present = backend.xp.zeros(row_count, np.bool_)
    return Lists(offsets, present, Codes.missing(0, pa.null(), backend))


def _check_not_text(source: FieldSource, column: Column) -> None:
    if source.encoding.needs_numbers and column.type in (TEXT, BYTES) and not types.is_untyped(column):
        raise EventbatchError(
            f"{source.place}: `{source.encoding.kind}` needs numbers, but column {source.column!r} holds "
            f"{types.type_name(column.type)}. Use `vocabulary`, `hash` or `text`, "
            "or declare a number type under `types`."
        )


def _with_remedy(error: EventbatchError, source: FieldSource, remedy: str) -> BadValueError:
    """Add the field, the column and the remedy to the error of a conversion."""
    message = f"{source.place}: column {source.column!r}: {error} {remedy}"
    return BadValueError(message, getattr(error, "value", None), (source.table, source.column or ""))


def for_encoder(source: FieldSource, column: Column, encoder: Encoder, backend: Backend) -> Column:
    """Convert a column to the type that its encoder was fitted on."""
    if column.type != encoder.type and column.has_values(backend):
        _check_not_text(source, column)
    try:
        return encoder.convert(column, backend)
    except EventbatchError as error:
        remedy = f"The state was fitted on {types.type_name(encoder.type)}; give it that."
        raise _with_remedy(error, source, remedy) from error


def for_fitting(uses: Uses, backend: Backend, *, category: bool | None = None) -> list[Column]:
    """Convert the columns that share an encoder to one type."""
    first, _ = uses[0]
    columns = [column for _, column in uses]
    if category is None:
        category = not first.encoding.needs_numbers
    if not category:
        for source, column in uses:
            _check_not_text(source, column)
    if category and all(map(types.is_untyped, columns)):
        return columns
    with at(first.place):
        kind = _common_type(columns, category=category)
    converted = []
    for source, column in uses:
        try:
            converted.append(types.convert(column, kind, backend, parse=not category))
        except EventbatchError as error:
            raise _with_remedy(error, source, "Correct the value, or use `vocabulary` for text.") from error
    return converted


def _common_type(columns: Sequence[Column], *, category: bool) -> pa.DataType:
    """Return a type that holds all columns. The type of untyped text, as CSV has it, is inferred from its values."""
    typed = [column.type for column in columns if not types.is_untyped(column)]
    inferred = [
        types.infer(column.dictionary, category=category)
        for column in columns
        if isinstance(column, Codes) and column.untyped
    ]
    common = types.common_type(typed if TEXT in typed else typed + inferred)
    if pa.types.is_null(common):
        return TEXT if category else pa.float64()
    return common

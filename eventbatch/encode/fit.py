"""Fit the encoders of columns: each once, over all of its uses, on the rows that the fit split can see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import starmap

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, LinkedLists, Lists, Versions
from eventbatch.backend.device_ragged import owners_of, regroup, versions_at
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.encode import conversion
from eventbatch.encode.calendar import calendar_column
from eventbatch.encode.encodings.field_names import FieldName, NameEncoder
from eventbatch.encode.encodings.time_fields import Calendar
from eventbatch.encode.encodings.vocabulary import Vocabulary
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.encode.fit_data import ColumnFitData
from eventbatch.encode.state import FittedState
from eventbatch.encode.visible_rows import VisibleRows
from eventbatch.errors import EventbatchError
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupName
from eventbatch.progress import tracked
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT


def by_key(fields: Iterable[Field]) -> dict[str, list[Field]]:
    """Group the fields that each encoder is fitted on.

    A label adds nothing to an encoder that an input uses, unless that is a vocabulary with `cover_labels`.
    """
    groups: dict[str, list[Field]] = {}
    for field in fields:
        groups.setdefault(field.key, []).append(field)
    for key, group in groups.items():
        inputs = [field for field in group if not field.is_label]
        encoding = group[0].encoding
        if inputs and not (isinstance(encoding, Vocabulary) and encoding.cover_labels):
            groups[key] = inputs
    return groups


def _family(column: Column) -> str | None:
    """Say whether a column holds text, times or numbers. Return None if it could still become any of them."""
    if types.is_untyped(column) or pa.types.is_null(column.type):
        return None
    if column.type in (TEXT, BYTES):
        return "text"
    return "times" if pa.types.is_timestamp(column.type) else "numbers"


def _check_one_family(uses: conversion.Uses) -> None:
    families = {_family(column): field_source for field_source, column in uses if _family(column)}
    if len(families) > 1:
        (one, first), (other, second) = list(families.items())[:2]
        raise EventbatchError(
            f"{second.place}: holds {other}, but {first.place} shares its encoder and holds {one}. "
            "Declare one type under `types`, or give each an encoder of its own."
        )


class Fitter:
    """Finds the values that each encoder may be fitted on.

    Args:
        fit_rows: The samples of the fit split.
        reachable_until: For each row of each lookup table, the latest `visible_until` among the fit samples that can
            reach it. Under the place of a label that is fitted on other rows than usual, it has the same for its table.
            So it has under the place of a field of static rows.
    """

    def __init__(
        self, database: Database, fit_rows: Array, state: FittedState, reachable_until: Mapping[LookupName | str, Array]
    ) -> None:
        self._database = database
        self._backend: Backend = database.backend
        self._state = state
        self._reachable_until = reachable_until
        self._visibility = VisibleRows(database, fit_rows)
        # A closure over `self` would be a cycle, and keep the arrays alive after their workspace.
        visible = self._visible = cache(self._visibility.visible)
        self._visible_rows = cache(lambda table: database.backend.xp.flatnonzero(visible(table)))

    def data_to_fit(self, fields: Sequence[Field]) -> Iterator[ColumnFitData]:
        """Yield the data of each column's encoder that the state lacks. Ages, gaps and tuples are fitted later.

        What needs no values, such as the fields' shapes, goes straight into the state.
        """
        state = self._state
        for field in fields:
            if field.place not in state.shapes and field.field_sources:
                columns = {
                    source.table: conversion.column_of(source, self._database)
                    for source in field.field_sources
                    if source.column
                }
                state.shapes[field.place] = conversion.shape_of(field, columns)

        for key, group in tracked(by_key(fields).items(), "Fitting"):
            first = group[0]
            if key in state.encoders or first.time_delta:
                continue
            if first.field_sources:
                yield self._data_of(group)
            elif isinstance(first.encoding, FieldName):
                state.encoders[key] = NameEncoder(pa.null())

    def _data_of(self, group: Sequence[Field]) -> ColumnFitData:
        """Put the visible values of all fields that share an encoder end to end."""
        # Values that two fields read count once.
        distinct = {}
        for field in group:
            for source in field.field_sources:
                rows = source.table, source.view, source.place in self._reachable_until
                distinct[rows, source.column, source.encoding.time, source.by] = field, source
        columns = [(source, self._column(field, source)) for field, source in distinct.values()]

        uses = [(source, conversion.values_of(column)) for source, column in columns]
        if len(group) > 1:
            _check_one_family(uses)
        typed = conversion.for_fitting(uses, self._backend)
        visible_values, visible_rows = zip(*starmap(self._visible_part, columns), strict=True)
        values = self._joined(typed, visible_values)

        group_uses = []
        for source, _ in columns:
            group_column = conversion.groups_of(source, self._database)
            if group_column is not None:
                group_uses.append((source, group_column))
        groups = None
        if group_uses:
            groups = self._joined(conversion.for_fitting(group_uses, self._backend, category=True), visible_rows)

        first = group[0]
        return ColumnFitData(first.key, first.place, first.encoding, values, groups)

    def _column(self, field: Field, source: FieldSource) -> AnyColumn:
        time = source.encoding.time
        if isinstance(time, Calendar) and not source.encoding.learns:
            # Only its type is wanted.
            return calendar_column(self._backend.xp.zeros(0, np.int64), time, self._database.clock, self._backend)
        column = conversion.column_of(source, self._database)
        return conversion.in_shape(source, column, self._state.shapes[field.place], self._backend)

    def _joined(self, columns: Sequence[Column], selections: Sequence[Array | slice]) -> Column:
        selected = [column.select(selection) for column, selection in zip(columns, selections, strict=True)]
        return types.concatenate(selected, self._backend)

    def _visible_part(self, source: FieldSource, column: AnyColumn) -> tuple[Array | slice, Array | slice]:
        """Return which of the column's flat values fitting may see, and the row of each."""
        if not source.encoding.learns:
            return slice(0), slice(0)
        reachable_until = self._reachable_until.get(source.lookup_name or source.place)
        is_visible = self._visible(source.table) if reachable_until is None else reachable_until != NEVER

        if isinstance(column, LinkedLists):
            # A list counts once for each event that has it.
            rows = self._backend.xp.flatnonzero(is_visible)
            items, offsets = regroup(column.lists.offsets, column.rows[rows], self._backend)
            return items, slice(0) if source.by is None else rows[owners_of(offsets, self._backend)]
        if isinstance(column, Lists):
            rows = owners_of(column.offsets, self._backend)  # [items]
            return is_visible[rows], rows[is_visible[rows]]
        if isinstance(column, Versions):
            # Of each row, fitting sees the version that the latest of its fit samples sees.
            if reachable_until is None:
                reachable_until = self._visibility.visible_until_of_rows(source.table)
            versions = versions_at(column, reachable_until, self._backend)
            rows = self._backend.xp.flatnonzero(is_visible & (versions < len(column.values)))
            return versions[rows], rows
        selection = self._visible_rows(source.table) if reachable_until is None else is_visible
        return selection, selection

"""Fit the encoders of columns: each once, over all of its uses, on the rows that the fit split can see."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import pyarrow as pa

from eventbatch.backend.columns import AnyColumn, Codes, Column, Lists, Versions
from eventbatch.backend.groups import owners_of, versions_at
from eventbatch.backend.picks import NEVER
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoder
from eventbatch.encodings.field_names import FieldName
from eventbatch.encodings.groups import Groupable
from eventbatch.errors import EventbatchError, at
from eventbatch.fitting import conversion
from eventbatch.fitting.state import State
from eventbatch.pooling import pool
from eventbatch.progress import tracked
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.store.database import Database
from eventbatch.store.fields import Field, Origin
from eventbatch.store.views import ViewName


def by_key(fields: Iterable[Field]) -> dict[str, list[Field]]:
    """Group the fields that each encoder is fitted on. A label adds nothing to an encoder that an input uses."""
    groups: dict[str, list[Field]] = {}
    for field in fields:
        groups.setdefault(field.key, []).append(field)
    return {key: [field for field in group if not field.is_label] or group for key, group in groups.items()}


def _family(column: Column) -> str | None:
    if types.is_untyped(column) or pa.types.is_null(column.type):
        return None
    return "text" if column.type in (TEXT, BYTES) else "times" if pa.types.is_timestamp(column.type) else "numbers"


def _refuse_mixed_types(uses: conversion.Uses) -> None:
    families = {_family(column): origin for origin, column in uses if _family(column)}
    if len(families) > 1:
        (one, first), (other, second) = list(families.items())[:2]
        raise EventbatchError(
            f"{second.place}: holds {other}, but {first.place} shares its encoder and holds {one}. "
            "Declare one type under `types`, or give each an encoder of its own."
        )


class Fitter:
    def __init__(self, database: Database, fit_rows: Array, state: State, sights: Mapping[ViewName, Array]) -> None:
        """`sights` has, for each row of each view, the latest horizon among the fit samples that can reach it."""
        self._sights = sights
        self._database, self._fit_rows, self._state = database, fit_rows, state
        self._backend: Backend = database.backend
        # A closure over `self` would be a cycle, and keep the arrays alive after their workspace.
        visible = self._visible = cache(lambda table: database.visible_to(table, fit_rows))
        self._visible_rows = cache(lambda table: database.backend.xp.flatnonzero(visible(table)))

    def fit(self, fields: Sequence[Field]) -> None:
        """Add to the state what it lacks. Ages, gaps and tuples depend on other things, and are fitted later."""
        state = self._state
        for field in fields:
            if field.place not in state.shapes and field.origins:
                columns = {o.table: conversion.column_of(o, self._database) for o in field.origins if o.column}
                state.shapes[field.place] = conversion.shape_of(field, columns)
        for key, group in tracked(by_key(fields).items(), "Fitting"):
            first = group[0]
            if key not in state.encoders and isinstance(first.encoding, FieldName):
                state.encoders[key] = first.encoding.fit(Codes.missing(0, pa.null(), self._backend), self._backend)
            elif key not in state.encoders and first.origins and not first.lapse:
                state.encoders[key] = self._fit(group)

    def _fit(self, group: Sequence[Field]) -> Encoder:
        backend, encoding = self._backend, group[0].encoding
        distinct = {
            (o.table, o.view, o.column, o.encoding.time, o.by): (f, o) for f in group for o in f.origins
        }.values()
        origins = [origin for _, origin in distinct]
        columns = [
            conversion.in_shape(o, conversion.column_of(o, self._database), self._state.shapes[f.place], backend)
            for f, o in distinct
        ]
        uses = list(zip(origins, map(conversion.values_of, columns), strict=True))
        if len(group) > 1:
            _refuse_mixed_types(uses)
        typed = conversion.for_fitting(uses, backend)
        seen = [self._seen(origin, column) for origin, column in zip(origins, columns, strict=True)]
        values = types.concatenate([c.select(at_) for c, (at_, _) in zip(typed, seen, strict=True)], backend)
        if isinstance(encoding, Groupable) and encoding.by is not None:
            named = [(o, groups) for o in origins if (groups := conversion.groups_of(o, self._database)) is not None]
            typed = conversion.for_fitting(named, backend, category=True)
            groups = types.concatenate([c.select(rows) for c, (_, rows) in zip(typed, seen, strict=True)], backend)
            return pool().fit(group[0].key, encoding, values, groups, backend)
        with at(group[0].place):
            return pool().fit(group[0].key, encoding, values, None, backend)

    def _seen(self, origin: Origin, column: AnyColumn) -> tuple[Array | slice, Array | slice]:
        """Return which of the column's values fitting sees, and the row of each."""
        if not origin.encoding.learns:
            return slice(0), slice(0)
        backend, sight = self._backend, None if origin.viewed is None else self._sights[origin.viewed]
        visible = self._visible(origin.table) if sight is None else sight != NEVER
        if isinstance(column, Lists):
            rows = owners_of(column.edges, backend)
            return visible[rows], rows[visible[rows]]
        if isinstance(column, Versions):
            horizons = self._database.horizons_of_rows(origin.table, self._fit_rows) if sight is None else sight
            found = versions_at(column, horizons, backend)
            rows = backend.xp.flatnonzero(visible & (found < len(column.values)))
            return found[rows], rows
        return (self._visible_rows(origin.table) if sight is None else visible,) * 2

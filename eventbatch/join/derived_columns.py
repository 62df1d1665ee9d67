"""Compute a table's derived columns, from its own columns and from those that its links lead to.

A derived column that reads only its own table is computed once, and is then one of the table's own columns. One that
reads through links is computed for the table that asks for it, from the values that this table sees at the links' ends.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, LinkedLists, Lists, Numbers, Versions
from eventbatch.backend.device_ragged import (
    owners_of,
    run_starts,
    spelled_out,
    spread,
    take_or_missing,
    take_rows,
    versions_at,
)
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.join.expressions.coercion import as_condition
from eventbatch.join.expressions.evaluation import evaluate
from eventbatch.join.expressions.inputs import Typing
from eventbatch.join.expressions.outputs import column_of, for_each_row
from eventbatch.join.expressions.scope import Fault, Scope
from eventbatch.join.expressions.values import Value, flagged
from eventbatch.join.precision import Precisions
from eventbatch.join.schema import Schema, place_of
from eventbatch.join.versions import without_lists
from eventbatch.join.where import is_filter
from eventbatch.reducer import Reducer


def all_present(count: int, backend: Backend) -> Numbers:
    """Make the column that a name such as `shop.` ends at. It is then missing just where the link finds nothing."""
    flags = backend.xp.full(count, True, np.bool_)
    return Numbers(flags, flags, pa.bool_())


def names_to_fetch(schema: Schema, table: str | None, name: str) -> list[str]:
    """List what a derived column is computed from: stored columns, and `shop.` for a derived one such as `shop.fee`."""
    names = []
    for read in schema.lineage(table, name):
        names.append(read if schema.expression(table, read) is None else schema.links_in(table, read))
    return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True)
class RowsAtFault:
    """The rows of a table in which one of its derived columns has no value."""

    name: str
    fault: Fault
    rows: Array | None = None
    """The table's row for each of the fault's flags, where those are not the rows themselves."""

    def check(self, counts: Array | None, backend: Backend) -> None:
        """Raise the error, unless no row that `counts` is at fault."""
        if counts is not None and self.rows is not None:
            counts = counts[self.rows]
        positions = backend.xp.flatnonzero(flagged(self.fault.flags, counts))
        if len(positions):
            raise EventbatchError(self.fault.describe(int(positions[0])))


class Derivation:
    """Computes derived columns over some rows. Each column, stored or derived, becomes a value only once."""

    def __init__(
        self, schema: Schema, table: str | None, typing: Typing, stored: Callable[[str], Column | Lists], count: int
    ) -> None:
        """`stored` gives a column that is not derived, by its name as seen from `table`."""
        self._schema = schema
        self._table = table
        self._typing = typing
        self._stored = stored
        self._count = count
        self._values: dict[str, Value] = {}
        self.faults: list[RowsAtFault] = []

    def column(self, name: str, place: str) -> Column | Lists:
        """`place` is the part of the spec that asks, which an error names if the expression is a `where`."""
        value = self._value(name, place)
        with at(self._schema.place_of_derived(self._table, name) or place):
            if is_filter(name):
                value = as_condition(Scope(self._typing.backend), replace(value, literal=None, written=None))
            is_shared = any(other.data is value.data for read, other in self._values.items() if read != name)
            return column_of(value, self._count, self._typing.backend, owns_data=not is_shared)

    def _value(self, name: str, place: str) -> Value:
        if name not in self._values:
            self._values[name] = self._computed(name, self._schema.place_of_derived(self._table, name) or place)
        return self._values[name]

    def _computed(self, name: str, place: str) -> Value:
        expression = self._schema.expression(self._table, name)
        if expression is None:
            with at(place):
                return self._typing.value_of(name, self._stored(name))

        # Behind a link, the expression's names start with that link too.
        links = self._schema.links_in(self._table, name)
        columns = {read: self._value(links + read, place) for read in expression.names}
        scope = Scope(self._typing.backend, place=place)
        if links:
            is_found = self._stored(links)
            if isinstance(is_found, Lists):
                raise EventbatchError(f"{place}: an expression cannot read {name!r}, a list of derived values.")
            scope = scope.only(is_found.as_numbers(scope.backend).present)

        value = evaluate(expression, columns, scope)
        for fault in scope.faults:
            flags = for_each_row(fault.flags, self._count, scope.backend)
            self.faults.append(RowsAtFault(name, replace(fault, flags=flags)))
        return value if scope.active is None else _only_in(value, scope.active)


def _only_in(value: Value, flags: Array) -> Value:
    written = value.written and _only_in(value.written, flags)
    return replace(value, present=flagged(flags, value.present), written=written, literal=None)


def without_rows(
    names: Mapping[str, str],
    schema: Schema,
    table: str | None,
    heads: Mapping[str | None, Mapping[str, Column | Lists]],
    fitted: Precisions,
    backend: Backend,
) -> dict[str, Column | Lists]:
    """Compute derived columns over no rows, which finds wrong types. `names` has the place that asks for each."""

    def stored(name: str) -> Column | Lists:
        route = schema.route(table, name)
        column = heads[route.table][route.column] if route.column else all_present(0, backend)
        # Which type text spells goes by its dictionary, and that stays.
        empty = take_rows(column, backend.xp.zeros(0, np.int64), backend)
        assert not isinstance(empty, LinkedLists | Versions)
        if isinstance(empty, Lists) or not any(hop.link.many for hop in route.hops):
            return empty
        return Lists(backend.xp.zeros(1, np.int64), backend.xp.zeros(0, np.bool_), empty)

    def derive(types: Precisions) -> dict[str, Column | Lists]:
        derivation = Derivation(schema, table, typing_of(table, types, Reducer(), backend), stored, 0)
        return {name: derivation.column(name, place) for name, place in names.items()}

    found = dict(fitted)
    try:
        return derive(found)
    except EventbatchError as error:
        # What looks like dates in the first rows may have times of day further down.
        dates = [place for place, kind in found.items() if kind == pa.date32() and place not in fitted]
        with suppress(EventbatchError):
            return derive(fitted | dict.fromkeys(dates, pa.timestamp("us")))
        raise error


def typing_of(table: str | None, fitted: Precisions, reducer: Reducer, backend: Backend) -> Typing:
    return Typing(backend, f"{place_of(table)}.derive", fitted, reducer)


def derive_from(
    columns: Mapping[str, AnyColumn], name: str, place: str, schema: Schema, table: str | None, typing: Typing
) -> tuple[AnyColumn, list[RowsAtFault]]:
    """Compute one derived column from all that it reads. If any of that changes with the cut-off, so does the result.

    A row then gets a version for each time at which one of its inputs changes, and a first one from before all those
    times, when a link finds nothing yet. So `coalesce(shop.rating, 0)` is 0 until the shop is known.
    """
    backend = typing.backend
    count = len(next(iter(columns.values())))
    rows = None
    if any(isinstance(column, Versions) for column in columns.values()):
        rows, known = _changes(columns, count, backend)
        columns = {read: _as_of(take_rows(column, rows, backend), known, backend) for read, column in columns.items()}

    spelled = {read: spelled_out(column, backend) for read, column in columns.items()}
    fixed = {read: column for read, column in spelled.items() if not isinstance(column, Versions)}
    derivation = Derivation(schema, table, typing, fixed.__getitem__, count if rows is None else len(rows))
    values = derivation.column(name, place)
    if rows is None:
        return values, derivation.faults
    offsets = backend.find_offsets(rows, count)
    versions = without_lists(values)
    assert isinstance(versions, Column)
    faults = [replace(fault, rows=rows) for fault in derivation.faults]
    return Versions(offsets[:-1], offsets[1:], known, versions), faults


def _changes(columns: Mapping[str, AnyColumn], count: int, backend: Backend) -> tuple[Array, Array]:
    """List each row with NEVER, and with each time at which one of its values changes. Sort them by row and time."""
    xp = backend.xp
    all_rows, all_times = [xp.arange(count)], [xp.full(count, NEVER, np.int64)]
    for column in columns.values():
        if isinstance(column, Versions):
            versions, offsets = spread(column.starts, column.stops - column.starts, backend)
            all_rows.append(owners_of(offsets, backend))
            all_times.append(column.known[versions])
    rows, times = xp.concatenate(all_rows), xp.concatenate(all_times)
    order = backend.argsort(rows, times)
    order = order[run_starts(rows[order], times[order], backend=backend)]
    return rows[order], times[order]


def _as_of(column: AnyColumn, times: Array, backend: Backend) -> AnyColumn:
    if not isinstance(column, Versions):
        return column
    return take_or_missing(column.values, versions_at(column, times, backend), backend)

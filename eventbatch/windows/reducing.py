"""Make one value of the rows in each window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import AnyColumn, Codes, Column, Lists, Numbers, Versions, is_plain
from eventbatch.backend.groups import owners_of, regroup, run_starts, spread, take_rows, versions_at, with_missing_row
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError
from eventbatch.read import types
from eventbatch.relations.ties import group_keys, sort_keys
from eventbatch.store.database import Rows
from eventbatch.windows import sums
from eventbatch.windows.covers import Cover
from eventbatch.windows.finding import shifted, usable_rows


@dataclass(frozen=True)
class Reduction:
    """A table's rows in the samples' windows. Arrays with no other description have an element for each window."""

    cover: Cover
    table: Rows
    column: AnyColumn | None
    cutoffs: Array
    horizons: Array
    unit: int
    own_rows: Array | None = None
    """The current events, which are in no window of their own."""
    group: str | None = None
    """The table's column that makes baskets."""

    @property
    def backend(self) -> Backend:
        return self.cover.backend

    @cached_property
    def earliest(self) -> Array:
        """Each window's first row, or the number of rows."""
        return self._by_time().firsts(len(self.table))

    @cached_property
    def latest(self) -> Array:
        cover = self._by_time()
        return cover.select(self.backend.xp.arange(len(cover))[::-1]).firsts(len(self.table))

    def _by_time(self) -> Cover:
        return self.cover.select(self.backend.argsort(self.times_of(self.cover.rows)))

    def times_of(self, rows: Array) -> Array:
        return self.backend.xp.concatenate([self.table.times, self.backend.xp.zeros(1, np.int64)])[rows]

    def flattened(self) -> tuple[Cover, Column]:
        """Return the column's values, of which a list has several, and a cover of those that are present."""
        cover, column, backend = self.cover, self.column, self.backend
        assert column is not None
        if isinstance(column, Versions):
            return self._by_version(column), column.values
        if isinstance(column, Lists):
            items, edges = regroup(column.edges, cover.rows, backend)
            cover, column = replace(cover.select(owners_of(edges, backend)), rows=items), column.items
        return cover, column

    def _by_version(self, column: Versions) -> Cover:
        """Cut each entry into the runs of windows that see one version of its row."""
        cover, backend, xp = self.cover, self.backend, self.backend.xp
        firsts, ends = column.starts[cover.rows], column.stops[cover.rows]
        lows, highs = (
            backend.find_stops(column.known, firsts, ends, self.horizons[at]) for at in (cover.starts, cover.stops - 1)
        )
        lows = xp.maximum(lows - 1, firsts)
        versions, edges = spread(lows, highs - lows, backend)
        owners = owners_of(edges, backend)
        each = cover.select(owners)

        def first_to_see(chosen: Array) -> Array:
            before = shifted(column.known[xp.minimum(chosen, len(column.known) - 1)], -1, backend)
            return backend.find_stops(self.horizons, each.starts, each.stops, before)

        starts = first_to_see(versions)
        stops = xp.where(versions + 1 < highs[owners], first_to_see(versions + 1), each.stops)
        return replace(each, rows=versions, starts=starts, stops=stops).select(starts < stops)


@dataclass(frozen=True)
class Reduced:
    column: AnyColumn
    is_empty: Array


def as_seen(column: AnyColumn, horizons: Array, backend: Backend) -> AnyColumn:
    """Give each row the one version that the horizon beside it sees."""
    if not isinstance(column, Versions):
        return column
    return take_rows(with_missing_row(column.values, backend), versions_at(column, horizons, backend), backend)


def as_numbers(column: AnyColumn, backend: Backend, *, or_times: bool = False) -> Numbers:
    if isinstance(column, Lists | Versions):
        raise EventbatchError("needs one number for each sample, and the column holds lists. Name another.")
    if isinstance(column, Codes) and (column.untyped or not column.has_values(backend)):
        values = column.pruned(backend).dictionary
        kind = types.infer(values, category=False) if column.untyped else pa.null()
        column = types.convert(column, pa.float64() if pa.types.is_null(kind) else kind, backend, parse=True)
    if not is_plain(column.type) or (pa.types.is_timestamp(column.type) and not or_times):
        raise EventbatchError(
            f"needs numbers, and the column holds {types.type_name(column.type)}. Declare a number type under "
            "`types`, or use `count` or `distinct`."
        )
    return column.as_numbers(backend)


def _counted(counts: Array, backend: Backend) -> Reduced:
    return Reduced(Numbers(counts, backend.xp.full(len(counts), True, np.bool_), pa.int64()), counts == 0)


def _present(cover: Cover, column: Column) -> tuple[Cover, Array]:
    """Leave out the missing values. Also return, for each row, an integer that sorts as its value does."""
    missing, keys = sort_keys(column, cover.backend)
    return cover.select(missing[cover.rows] == 0), keys


def _count(source: Reduction) -> Reduced:
    cover = source.cover if source.column is None else _present(*source.flattened())[0]
    return _counted(cover.counts(), source.backend)


def _distinct(source: Reduction) -> Reduced:
    cover, keys = _present(*source.flattened())
    return _counted(cover.once_each(keys[cover.rows]).counts(), source.backend)


def _arithmetic(work_out: Callable[[Cover, Array], Array], source: Reduction) -> Reduced:
    cover, column = source.flattened()
    numbers = as_numbers(column, source.backend)
    cover = cover.select(numbers.present[cover.rows])
    values, counts = work_out(cover, numbers.values[cover.rows]), cover.counts()
    present = counts >= (0 if work_out is sums.total else 1)
    return Reduced(Numbers.of(values, present, pa.float64(), source.backend), counts == 0)


def _taken(column: AnyColumn | None, rows: Array, backend: Backend) -> Reduced:
    assert column is not None
    return Reduced(take_rows(with_missing_row(column, backend), rows, backend), rows == len(column))


def _of_row(source: Reduction, rows: Array) -> Reduced:
    found = _taken(source.column, rows, source.backend)
    return replace(found, column=as_seen(found.column, source.horizons, source.backend))


def _extreme(source: Reduction, *, greatest: bool) -> Reduced:
    (cover, column), backend = source.flattened(), source.backend
    numbers = as_numbers(column, backend, or_times=True)
    cover, keys = _present(cover, numbers)
    cover = cover.select(backend.argsort(~keys[cover.rows] if greatest else keys[cover.rows]))
    return _taken(numbers, cover.firsts(len(numbers)), backend)


def _lapse(source: Reduction, *, to_next: bool) -> Reduced:
    rows = source.earliest if to_next else source.latest
    found, times = rows < len(source.table), source.times_of(rows)
    lapses = (times - source.cutoffs if to_next else source.cutoffs - times).astype(np.float64) / float(source.unit)
    return Reduced(Numbers(source.backend.xp.where(found, lapses, 0.0), found, pa.float64()), ~found)


def _lists(windows: Array, values: Column, count: int, backend: Backend) -> Reduced:
    """`windows` rise, and say whose each value is."""
    edges = backend.xp.searchsorted(windows, backend.xp.arange(count + 1))
    is_empty = edges[1:] == edges[:-1]
    return Reduced(Lists(edges, ~is_empty, values), is_empty)


def _set(source: Reduction) -> Reduced:
    cover, column = source.flattened()
    cover, keys = _present(cover, column)
    windows, rows = cover.once_each(keys[cover.rows]).listed()
    order = source.backend.argsort(windows)
    return _lists(windows[order], column.select(rows[order]), cover.size, source.backend)


def _next_basket(source: Reduction) -> Reduced:
    """A basket is an entity's rows of one time, and of one `group` if the table has those."""
    backend, xp, table = source.backend, source.backend.xp, source.table
    rows = usable_rows(table, backend)
    keys: list[Array] = [table.entities, table.times]
    if isinstance(groups := table.columns.get(source.group or ""), Column):
        # A history keeps a group's late rows apart. A label has them all.
        keys += group_keys(groups, backend)
    keys = [key[rows] for key in keys]
    order = backend.argsort(*keys)
    rows, is_first = rows[order], run_starts(*(key[order] for key in keys), backend=backend)
    # One more basket, an empty one, serves the empty windows.
    edges = xp.concatenate([xp.flatnonzero(is_first), xp.full(2, len(rows), np.int64)])
    baskets = xp.full(len(table) + 1, len(edges) - 2, np.int64)
    baskets[rows] = xp.cumsum(is_first.astype(np.int64)) - 1
    chosen = baskets[source.earliest]
    places, edges = spread(edges[chosen], edges[chosen + 1] - edges[chosen], backend)
    windows = owners_of(edges, backend)
    cover = Cover(backend, source.cover.size, rows[places], windows, windows + 1)
    if source.own_rows is not None:
        cover = cover.select(cover.rows != source.own_rows[windows])
    return _set(replace(source, cover=cover))


REDUCERS: dict[str, Callable[[Reduction], Reduced]] = {
    "count": _count,
    "distinct": _distinct,
    "sum": partial(_arithmetic, sums.total),
    "mean": partial(_arithmetic, sums.mean),
    "deviation": partial(_arithmetic, sums.deviation),
    "min": partial(_extreme, greatest=False),
    "max": partial(_extreme, greatest=True),
    "first": lambda source: _of_row(source, source.earliest),
    "last": lambda source: _of_row(source, source.latest),
    "time_since_last": partial(_lapse, to_next=False),
    "time_to_next": partial(_lapse, to_next=True),
    "set": _set,
    "next_basket": _next_basket,
}

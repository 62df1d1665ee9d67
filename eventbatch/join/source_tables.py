"""The declared tables with their links followed and their filters applied, before any join to entities.

Tables depend on each other. A row's time or filter may lie behind a link, and a link finds only the rows that count in
the other table. So each value here is worked out when it is first asked for, and then cached. `check_schema` has ruled
out the cycles that would make this recurse for ever.

This module decides what is needed when. The algorithms are in `links.py`, `linked_columns.py`, `derived_columns.py`,
`row_times.py` and `visibility.py`. What needs no other table is in `own_columns.py`.
"""

import operator
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, Column, LinkedLists, Lists, Versions
from eventbatch.backend.device_ragged import spelled_out
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.join import visibility
from eventbatch.join.conditions import rows_meeting
from eventbatch.join.derived_columns import all_present, derive_from, names_to_fetch
from eventbatch.join.frequent_keys import rows_of_frequent_keys
from eventbatch.join.linked_columns import Walk, linked_column
from eventbatch.join.links import LinkTarget, MatchedLink, match_link
from eventbatch.join.own_columns import OwnColumns
from eventbatch.join.precision import Precisions, in_fitted_precision
from eventbatch.join.readers import Readers, TableReader
from eventbatch.join.request_keys import with_requests
from eventbatch.join.row_times import RowTimes, TimeColumn
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Route
from eventbatch.join.table_options import Table
from eventbatch.join.versions import with_one_version
from eventbatch.join.where import Condition, Where
from eventbatch.read import durations
from eventbatch.read.clock import Clock, check_zones, choose_clock
from eventbatch.read.keys import read_keys
from eventbatch.read.times import Times, read_times
from eventbatch.reducer import Reducer


@dataclass
class Relations:
    """The tables that are in use, by name, and what they share. A table works only while this object is held."""

    readers: Readers
    backend: Backend
    fitted_clock: Clock | None = None
    counts_ticks: bool = False
    include_cutoff: bool = False
    compared: Precisions = field(default_factory=dict)
    """The fitted state's precisions. A filter adds the columns that are not there yet."""
    reducer: Reducer = field(default_factory=Reducer)
    """Gives the values that depend on all partitions. The default is for tables that are read whole."""

    def __post_init__(self) -> None:
        self.tables = {name: WholeTable(reader, self) for name, reader in self.readers.items()}

    @property
    def cutoff_margin(self) -> int:
        """1 if a row at the cut-off is hidden, and 0 if it is seen."""
        return 0 if self.include_cutoff else 1

    def __getitem__(self, name: str | None) -> "WholeTable":
        return self.tables[name]

    @property
    def time_columns(self) -> dict[str, Times]:
        """The tables' columns of times, by their place in the spec."""
        tables = self.tables.values()
        return {f"{table.place}.{key}": times for table in tables for key, times in table.time_columns.items()}

    @cached_property
    def clock(self) -> Clock:
        """The unit of all times. Every table has a say in it, so the first use reads them all."""
        time_columns = self.time_columns
        check_zones(time_columns, self.reducer)
        return self.fitted_clock or choose_clock(time_columns.values(), self.reducer, counts_ticks=self.counts_ticks)


class EntityColumn(NamedTuple):
    """Each row's entity. If timed links lead to it, `links_known` says when their rows had become known."""

    keys: Codes
    links_known: Array | None


class WholeTable(OwnColumns):
    """A table with all that its links lead to."""

    def __init__(self, reader: TableReader, relations: Relations) -> None:
        super().__init__(reader, relations.backend, relations.compared, relations.reducer)
        # A cycle of references would keep the arrays alive after their workspace.
        self.relations: Relations = weakref.proxy(relations)
        self.matched_links: dict[str, MatchedLink] = {}
        """The links that have been followed so far."""
        self._time_names = reader.schema.time_names(self.name)

    # Columns and keys

    @cached_property
    def columns(self) -> dict[str, AnyColumn]:
        """Its own columns, and the linked ones that were asked for."""
        columns: dict[str, AnyColumn] = dict(self.own)
        for name, place in self.reader.named.items():
            if name not in columns or self._route(name).hops:
                columns[name] = self._column(name, place)
        return columns

    def _column(self, name: str, place: str, until: int | None = None) -> AnyColumn:
        """For the samples, links find only the rows that were known by `until` too."""
        route = self._route(name)
        if not self._is_derived_through_links(name):
            column = self._end_of(route)
        elif self.reader.schema.is_list_of_derived(self.name, name):
            column = self.relations[route.table].column_for_lists(route.column, place)
        else:
            fetched = names_to_fetch(self.reader.schema, self.name, name)
            return self._derive(name, place, {read: self._column(read, place, until) for read in fetched})
        if not route.hops:
            return column
        with at(place):
            as_of = self._as_of
            links = self._match_route(route)
            if not isinstance(self.options, Samples):
                linked = linked_column(links, column, self.times, self.visible_from, self.backend)
                return self._alike_in_all_partitions(name, linked)
            if as_of is not None and until is not None:
                as_of = self.backend.xp.minimum(as_of, until)
            return Walk(self.backend, as_of).known_by(links, column, until=as_of)

    def _alike_in_all_partitions(self, name: str, linked: AnyColumn) -> AnyColumn:
        """A column has versions once any row's link is late. Shards mix only if all of them store it in one way."""
        if isinstance(linked, Lists | LinkedLists) or not any(hop.is_timed for hop in self._route(name).hops):
            return linked
        has_versions = self.relations.reducer.largest(f"{self.place}.{name} changes", isinstance(linked, Versions))
        if has_versions and not isinstance(linked, Versions):
            return with_one_version(linked, self.backend)
        return linked

    def column_for_lists(self, name: str, place: str) -> Column | Lists:
        """Compute a column that is derived through links, for another table that lists this one's rows."""
        for hop in self.reader.schema.hops(self.name, name):
            if hop.is_timed:
                raise EventbatchError(
                    f"{place}: the items of a list cannot be derived from the timed table {hop.link.table!r}. "
                    f"List the rows of {self.name!r} under `events`."
                )
        column = spelled_out(self._column(name, place), self.backend)
        assert not isinstance(column, Versions)
        return column

    def column_until(self, name: str, until: int) -> AnyColumn:
        """Return a column of the samples whose links find only the rows that were known by `until` too."""
        if not any(hop.is_timed for hop in self.reader.schema.hops(self.name, name)):
            return self.columns[name]
        return self._column(name, self.reader.named[name], until)

    def _fixed_column(self, name: str, place: str) -> tuple[AnyColumn, Array | None]:
        """Return a column with one value for each row, and when the timed rows that it reads had all become known."""
        if not self._is_derived_through_links(name):
            route = self._route(name)
            walk = self._walk(route)
            return walk.take_column(self._end_of(route)), walk.links_known
        fetched = {
            read: self._fixed_column(read, place) for read in names_to_fetch(self.reader.schema, self.name, name)
        }
        waits = [known for _, known in fetched.values() if known is not None]
        column = self._derive(name, place, {read: column for read, (column, _) in fetched.items()})
        return column, reduce(self.backend.xp.maximum, waits) if waits else None

    def _end_of(self, route: Route) -> Column | Lists:
        holder = self.relations[route.table]
        return holder.own[route.column] if route.column else all_present(len(holder), self.backend)

    @cached_property
    def entity_parts(self) -> list[EntityColumn]:
        """Its `entity` columns, or its key if it names none. Only a table with a `sample_key` can have several."""
        if self.options.entity is None:
            return [EntityColumn(self.keys[0], None)]
        parts = []
        place = f"{self.place}.entity"
        for name in self.options.entity_columns:
            if self._is_derived_through_links(name):
                column, links_known = self._fixed_column(name, place)
                assert not isinstance(column, LinkedLists | Versions)
                with at(place):
                    derived = read_keys(column, self.backend)
                derived = with_requests(derived, self.reader.source.requests, self.backend)
                parts.append(EntityColumn(derived, links_known))
                continue
            route = self._route(name)
            walk = self._walk(route)
            keys = walk.take_column(self.relations[route.table].read_key_column(route.column, place))
            assert isinstance(keys, Codes)
            parts.append(EntityColumn(keys, walk.links_known))
        return parts

    @property
    def entity(self) -> EntityColumn:
        return self.entity_parts[0]

    @property
    def has_entity(self) -> Array:
        """False where any of the entity's columns is missing."""
        flags = [part.keys.is_present(self.backend) for part in self.entity_parts]
        has_all: Array = reduce(operator.and_, flags)
        return has_all

    # Derived columns

    def _is_derived_through_links(self, name: str) -> bool:
        return self.reader.schema.is_derived_through_links(self.name, name)

    def _derive(self, name: str, place: str, columns: Mapping[str, AnyColumn]) -> AnyColumn:
        column, faults = derive_from(columns, name, place, self.reader.schema, self.name, self._typing)
        self._add_faults(faults)
        return column

    def check_derived_values(self) -> None:
        """Raise an error if a derived column has no value, as after an overflow, in a row that passes the filters."""
        if self._faults:
            passes = reduce(operator.and_, [self.relations[name].passes_where() for name in self._filtered_by])
            for fault in self._faults:
                fault.check(passes, self.backend)

    # Times

    @cached_property
    def time_columns(self) -> dict[str, Times]:
        """The columns that its `time` and `recorded` name, under those keys, with the rows of the table that has them.

        The clock is chosen from these. So they follow no link, since that needs the clock, and a time that is derived
        through links is not among them.
        """
        schema = self.reader.schema
        columns = {}
        for key, name in self._time_names.items():
            if not self._is_derived_through_links(name):
                route = self._route(name)
                holder = self.relations[route.table]
                options = schema.time_options(self.name, name)
                with holder.reader.source.at(route.column, f"{self.place}.{key}"):
                    columns[key] = read_times(holder.own[route.column], options, self.backend)
        return columns

    @cached_property
    def _row_times(self) -> RowTimes:
        """The `time_columns` with their links followed, so that they have this table's rows."""
        columns = {}
        for key, times in self.time_columns.items():
            walk = self._walk(self._route(self._time_names[key]))
            columns[key] = TimeColumn.at_end_of(walk, times)
        for key, name in self._time_names.items():
            if key not in columns:
                columns[key] = self._derived_times(name, f"{self.place}.{key}")
        return RowTimes(self.place, columns)

    def _derived_times(self, name: str, place: str) -> TimeColumn:
        column, links_known = self._fixed_column(name, place)
        assert not isinstance(column, LinkedLists | Versions)
        with at(place):
            times = read_times(column, self.reader.schema.time_options(self.name, name), self.backend)
        check_zones(self.relations.time_columns | {place: times}, self.relations.reducer)
        return TimeColumn(times, links_known)

    def times_of(self, key: str) -> Times | None:
        """Return each row's `time` or `recorded`, not yet on the clock."""
        if key not in self._time_names:
            return None
        return self._row_times.columns[key].times

    @cached_property
    def times(self) -> Array | None:
        """Each row's time on the clock, which means nothing where a row is not `kept`. Samples get no `offset` here."""
        if "time" not in self._time_names:
            return None
        return self._row_times.on_clock("time", self.relations.clock)

    @property
    def has_time(self) -> Array:
        """False where the time is missing. In a table with no time, it is true for every row."""
        times = self.times_of("time")
        return self._all_rows() if times is None else times.present

    @cached_property
    def time_range(self) -> tuple[int, int] | None:
        """Its earliest and its latest time, or None if no row has one."""
        assert self.times is not None
        return self.backend.find_extremes(self.times, self.has_time)

    @cached_property
    def _as_of(self) -> Array | None:
        """The times at which its `as_of` links choose a version: an event's time, or a sample's `visible_until`."""
        if not isinstance(self.options, Samples):
            return self.times
        if self.times is None:
            return self.backend.xp.full(len(self), ALWAYS, np.int64)
        offset = durations.on_clock(self.options.offset or 0, self.relations.clock)
        return self.times + (offset - self.relations.cutoff_margin)

    # Links

    def link(self, name: str) -> Array:
        """Return the row that a link finds, or -1. Of several versions, it is the one as of the event.

        The row found may have become known later than the one that links to it: see its table's `visible_from`.
        """
        hop = self.reader.schema.hop(self.name, name)
        as_of = self._as_of if hop.link.as_of else None
        if hop.link.many or (hop.link.as_of and as_of is None):
            raise EventbatchError(f"{hop.place}: finds several rows, and here a link must find one.")
        link = self.match(name)
        return link.target_rows.last(link.keys, as_of)

    def match(self, name: str) -> MatchedLink:
        """Match the keys of one of its links, unless that has been done."""
        if name not in self.matched_links:
            hop = self.reader.schema.hop(self.name, name)
            target = self.relations[hop.link.table].as_link_target()
            self.matched_links[name] = match_link(hop, self.reader, self.own, target, self.backend)
        return self.matched_links[name]

    def as_link_target(self) -> LinkTarget:
        return LinkTarget(self.reader, self.own, self.kept, self.times, self.known)

    def _route(self, name: str) -> Route:
        return self.reader.schema.route(self.name, name)

    def _match_route(self, route: Route) -> list[MatchedLink]:
        return [self.relations[hop.table].match(hop.name) for hop in route.hops]

    def _walk(self, route: Route) -> Walk:
        """Follow a route whose links each give one row."""
        # The route may be the one that leads to this table's time, so ask for that only if a link needs it.
        chooses_versions = any(hop.link.as_of for hop in route.hops)
        start = Walk(self.backend, self._as_of if chooses_versions else None)
        return start.along(self._match_route(route))

    # Which rows count, and from when

    @property
    def kept(self) -> Array:
        """Flags the rows that pass `where` and `min_rows`, and have a time if any does. No link finds the others."""
        return self._visibility.kept

    @property
    def known(self) -> Array | None:
        """When each row became known. None if no row is late."""
        return self._visibility.known

    @property
    def visible_from(self) -> Array | None:
        """The least `visible_until` that sees each row. None in a table with no time."""
        return self.times if self.known is None else self.known

    def passes_where(self) -> Array:
        """Flag the rows that pass `where`, whether or not they have a time."""
        if self.options.where is None:
            return self._all_rows()
        passes: Array = self._wait_for_where(self.options.where) != ALWAYS
        return passes

    @cached_property
    def _visibility(self) -> visibility.Visibility:
        found = visibility.Visibility(self.has_time)
        waits = self._waits()
        if waits:
            # A sample's time is its cut-off, so a sample is never late.
            times = None if isinstance(self.options, Samples) else self.times
            found = visibility.visibility_after(waits, found.kept, times, self.backend)
        if not isinstance(self.options, Table) or not self.options.min_rows:
            return found
        place = f"{self.place}.min_rows"
        minimums = [(self.read_key_column(name, place), least) for name, least in self.options.min_rows.items()]
        return visibility.Visibility(rows_of_frequent_keys(found.kept, minimums, self.backend), found.known)

    def _waits(self) -> list[Array]:
        """List all that its rows wait for. `visibility.py` says what a wait is."""
        options = self.options
        waits = [] if options.where is None else [self._wait_for_where(options.where)]
        if isinstance(options, Table) and self._time_names:
            waits += self._row_times.waits(options, self.times, self.relations.clock, self.backend)
        return waits

    def _wait_for_where(self, where: Where) -> Array:
        return self.wait_for_where(where, f"{self.place}.where")

    def wait_for_where(self, where: Where, place: str) -> Array:
        """Return when each row passes a filter, such as an aggregate's own. `place` is where the spec has it."""
        return visibility.wait_for_where(where, partial(self._wait_for_condition, place=place), self.backend)

    def _wait_for_condition(self, condition: Condition, place: str) -> Array:
        name = condition.column
        if isinstance(self.options, Samples):
            # A sample cannot wait. Its linked values are those that were known by its cut-off.
            column, links_known = self._column(name, place), None
        else:
            column, links_known = self._fixed_column(name, place)
        with at(place):
            meets_it = self._rows_meeting(condition, column)
        return visibility.wait_for_condition(meets_it, links_known, self.backend)

    def _rows_meeting(self, condition: Condition, column: AnyColumn) -> Array:
        name = condition.column
        time_key = next((key for key, own in self._time_names.items() if own == name), None)
        timezone = None
        if time_key is not None and condition.has_text and not self.relations.counts_ticks:
            timezone = self.reader.schema.time_options(self.name, name).timezone
            column = self._row_times.as_column(time_key, self.relations.clock)
        if condition.has_numbers:
            place = f"{self.place}.where.{name}"
            column = in_fitted_precision(column, name, place, self.relations.compared, self.backend)
        return rows_meeting(condition, column, self.backend, timezone)

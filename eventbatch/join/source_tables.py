"""The declared tables with their links followed and their filters applied, before any join to entities.

Tables depend on each other. A row's time or filter may lie behind a link, and a link finds only the rows that count in
the other table. So each value here is worked out when it is first asked for, and then cached. `Schema.check` has ruled
out the cycles that would make this recurse for ever.

This module decides what is needed when. The algorithms are in `links.py`, `linked_columns.py` and `visibility.py`.
"""

import operator
import weakref
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, Column, Lists, Numbers
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.join import visibility
from eventbatch.join.conditions import rows_meeting
from eventbatch.join.frequent_keys import rows_of_frequent_keys
from eventbatch.join.linked_columns import Walk, linked_column
from eventbatch.join.links import LinkTarget, MatchedLink, match_link
from eventbatch.join.precision import Precisions, in_fitted_precision
from eventbatch.join.readers import Readers, TableReader
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Route
from eventbatch.join.table_options import Table
from eventbatch.join.where import Condition, Where
from eventbatch.read import durations
from eventbatch.read.clock import Clock, check_zones, choose_clock, on_clock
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

    @cached_property
    def clock(self) -> Clock:
        """The unit of all times. Every table has a say in it, so the first use reads them all."""
        time_columns = {}
        for table in self.tables.values():
            for key, times in table.time_columns.items():
                time_columns[f"{table.place}.{key}"] = times
        check_zones(time_columns, self.reducer)
        return self.fitted_clock or choose_clock(time_columns.values(), self.reducer, counts_ticks=self.counts_ticks)


class EntityColumn(NamedTuple):
    """Each row's entity. If timed links lead to it, `links_known` says when their rows had become known."""

    keys: Codes
    links_known: Array | None


class _TimeColumn(NamedTuple):
    """The same for each row's `time` or `recorded`."""

    times: Times
    links_known: Array | None


class WholeTable:
    """One declared table, or the samples. Arrays have an element for each row of the source, in its order."""

    def __init__(self, reader: TableReader, relations: Relations) -> None:
        self.reader = reader
        self.name = reader.name
        self.place = reader.source.place
        self.options = reader.options
        self.backend = relations.backend
        # A cycle of references would keep the arrays alive after their workspace.
        self.relations: Relations = weakref.proxy(relations)
        self.matched_links: dict[str, MatchedLink] = {}
        """The links that have been followed so far."""

    def __len__(self) -> int:
        return len(next(iter(self.own.values()), ()))

    # Columns and keys

    @cached_property
    def own(self) -> dict[str, Column | Lists]:
        """The columns that were read from its own source."""
        return self.reader.source.read(self.backend)

    @cached_property
    def columns(self) -> dict[str, AnyColumn]:
        """Its own columns, and the linked ones that were asked for."""
        columns: dict[str, AnyColumn] = dict(self.own)
        for name, place in self.reader.named.items():
            with at(place):
                columns[name] = self._column(name)
        return columns

    def _column(self, name: str) -> AnyColumn:
        route = self._route(name)
        if not route.hops:
            return self.own[name]
        as_of = self._as_of
        links = self._match_route(route)
        column = self.relations[route.table].own[route.column]
        if isinstance(self.options, Samples):
            return Walk(self.backend, as_of).known_by(links, column, until=as_of)
        return linked_column(links, column, self.times, self.visible_from, self.backend)

    def column_until(self, name: str, until: int) -> AnyColumn:
        """Return a column of the samples whose links find only the rows that were known by `until` too."""
        route = self._route(name)
        if not any(hop.is_timed for hop in route.hops):
            return self.columns[name]
        assert self._as_of is not None
        as_of = self.backend.xp.minimum(self._as_of, until)
        column = self.relations[route.table].own[route.column]
        return Walk(self.backend, as_of).known_by(self._match_route(route), column, until=as_of)

    @cached_property
    def keys(self) -> list[Codes]:
        """The columns of its `key`."""
        return [self.read_key_column(name, f"{self.place}.key") for name in self.reader.key]

    @cached_property
    def entity_parts(self) -> list[EntityColumn]:
        """Its `entity` columns, or its key if it names none. Only a table with a `sample_key` can have several."""
        if self.options.entity is None:
            return [EntityColumn(self.keys[0], None)]
        parts = []
        for route in map(self._route, self.options.entity_columns):
            walk = self._walk(route)
            keys = walk.take_column(self.relations[route.table].read_key_column(route.column, f"{self.place}.entity"))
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

    def read_key_column(self, name: str, place: str) -> Codes:
        """Read one of its own columns as keys. `place` is the part of the spec that an error blames."""
        with self.reader.source.at(name, place):
            return read_keys(self.own[name], self.backend)

    # Times

    @cached_property
    def time_columns(self) -> dict[str, Times]:
        """The columns that its `time` and `recorded` name, under those keys, with the rows of the table that has them.

        The clock is chosen from these. So they follow no link, since that needs the clock.
        """
        schema = self.reader.schema
        columns = {}
        for key, name in schema.structure(self.name):
            if key in ("time", "recorded"):
                route = self._route(name)
                holder = self.relations[route.table]
                options = schema.time_options(self.name, name)
                with holder.reader.source.at(route.column, f"{self.place}.{key}"):
                    columns[key] = read_times(holder.own[route.column], options, self.backend)
        return columns

    @cached_property
    def _row_times(self) -> dict[str, _TimeColumn]:
        """The `time_columns` with their links followed, so that they have this table's rows."""
        columns = {}
        for key, times in self.time_columns.items():
            walk = self._walk(self._route(getattr(self.options, key)))
            whole = walk.take_array(times.whole, fill=0)
            present = walk.take_array(times.present, fill=False)
            nanos = None if times.nanos is None else walk.take_array(times.nanos, fill=0)
            columns[key] = _TimeColumn(Times(whole, present, nanos, times.zone), walk.links_known)
        return columns

    def times_of(self, key: str) -> Times | None:
        """Return each row's `time` or `recorded`, not yet on the clock."""
        if key not in self.time_columns:
            return None
        return self._row_times[key].times

    def _on_clock(self, key: str) -> Array:
        times = self._row_times[key].times
        clock = self.relations.clock
        with at(f"{self.place}.{key}"):
            return on_clock(times, clock)

    @cached_property
    def times(self) -> Array | None:
        """Each row's time on the clock, which means nothing where a row is not `kept`. Samples get no `offset` here."""
        return self._on_clock("time") if "time" in self.time_columns else None

    @property
    def has_time(self) -> Array:
        """False where the time is missing. In a table with no time, it is true for every row."""
        times = self.times_of("time")
        return self._all_rows() if times is None else times.present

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
        if not isinstance(options, Table):
            return waits
        for column in self._row_times.values():
            if column.links_known is not None:
                waits.append(column.links_known)
        if options.recorded is not None:
            is_present = self._row_times["recorded"].times.present
            waits.append(visibility.wait_for_recording(self._on_clock("recorded"), is_present, self.backend))
        if options.delay:
            assert self.times is not None
            delay = durations.on_clock(options.delay, self.relations.clock)
            waits.append(visibility.wait_for_delay(self.times, delay, self.backend))
        return waits

    def _wait_for_where(self, where: Where) -> Array:
        return self.wait_for_where(where, f"{self.place}.where")

    def wait_for_where(self, where: Where, place: str) -> Array:
        """Return when each row passes a filter, such as an aggregate's own. `place` is where the spec has it."""
        with at(place):
            return visibility.wait_for_where(where, self._wait_for_condition, self.backend)

    def _wait_for_condition(self, condition: Condition) -> Array:
        name = condition.column
        is_samples = isinstance(self.options, Samples)
        route = self._route(name)
        walk = self._walk(route)
        time_key = next((key for key in self.time_columns if getattr(self.options, key) == name), None)

        column: AnyColumn
        timezone = None
        if time_key is not None and condition.has_text and not self.relations.counts_ticks:
            # The table's own time is compared as it was parsed, so a date can filter a column of epoch seconds.
            timezone = self.reader.schema.time_options(self.name, name).timezone
            is_present = self._row_times[time_key].times.present
            column = Numbers(self._on_clock(time_key), is_present, pa.timestamp(self.relations.clock))
        elif is_samples:
            column = self._column(name)
        else:
            column = walk.take_column(self.relations[route.table].own[route.column])
        if condition.has_numbers:
            place = f"{self.place}.where.{name}"
            column = in_fitted_precision(column, name, place, self.relations.compared, self.backend)

        meets_it = rows_meeting(condition, column, self.backend, timezone)
        # A sample cannot wait. Its linked values are those that were known by its cut-off.
        return visibility.wait_for_condition(meets_it, None if is_samples else walk.links_known, self.backend)

    def _all_rows(self) -> Array:
        return self.backend.xp.full(len(self), True, np.bool_)

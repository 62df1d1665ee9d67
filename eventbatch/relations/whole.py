"""Each declared table whole, joined to no entity: its columns, times and keys, and the rows that its links find."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa

from eventbatch import durations
from eventbatch.backend.columns import AnyColumn, Codes, Column, Lists, Numbers
from eventbatch.backend.picks import ALWAYS, NEVER
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.read.clock import Clock, check_zones, choose_clock, on_clock
from eventbatch.read.keys import read_keys
from eventbatch.read.tables import RawTable
from eventbatch.read.times import Times, read_times
from eventbatch.relations.conditions import holds
from eventbatch.relations.following import Walk
from eventbatch.relations.links import Match, match_link
from eventbatch.relations.readers import Readers, TableReader
from eventbatch.relations.versions import picked
from eventbatch.relations.where import Condition
from eventbatch.store.database import SAMPLES


@dataclass
class Relations:
    """The tables that are in use, by name. Each is read when it is first needed, and works while this is held."""

    readers: Readers
    backend: Backend
    fitted_clock: Clock | None = None
    counts_ticks: bool = False
    include_cutoff: bool = False

    def __post_init__(self) -> None:
        self.tables = {name: WholeTable(reader, self) for name, reader in self.readers.items()}

    def __getitem__(self, name: str | None) -> "WholeTable":
        return self.tables[name]

    @cached_property
    def clock(self) -> Clock:
        written = {f"{t.place}.{key}": times for t in self.tables.values() for key, times in t.written.items()}
        check_zones(written)
        return self.fitted_clock or choose_clock(written.values(), counts_ticks=self.counts_ticks)


class WholeTable:
    """Every array has an element for each row of the source, in its order."""

    def __init__(self, reader: TableReader, relations: Relations) -> None:
        self.reader, self.backend = reader, relations.backend
        # A cycle of references would keep the arrays alive after their workspace.
        self.relations: Relations = weakref.proxy(relations)
        self.name, self.place, self.options = reader.name, reader.source.place, reader.options
        self.matches: dict[str, Match] = {}
        """The links that have been followed."""

    def __len__(self) -> int:
        return len(next(iter(self.own.values()), ()))

    @cached_property
    def own(self) -> dict[str, Column | Lists]:
        """The columns that were read from its source."""
        return self.reader.source.read(self.backend)

    @cached_property
    def columns(self) -> dict[str, AnyColumn]:
        """Its own columns, and the linked ones that were wanted."""
        columns = dict[str, AnyColumn](self.own)
        for name, place in self.reader.named.items():
            with at(place):
                columns[name] = self._column(name)
        return columns

    @cached_property
    def keys(self) -> list[Codes]:
        """The columns of its `key`."""
        return [self.read_key(name, "key") for name in getattr(self.options, "key", None) or ()]

    @cached_property
    def times(self) -> Array | None:
        """On the clock, and meaningless where a row is not `kept`. For the samples, with no offset."""
        return self._on_clock("time")

    @property
    def known(self) -> Array | None:
        """When each row became known, if any did after its time."""
        return self._screened[1]

    @property
    def visible_from(self) -> Array | None:
        """The first horizon that sees each row. None in a table with no time."""
        return self.times if self.known is None else self.known

    @property
    def kept(self) -> Array:
        """Flags the rows that pass `where` and, in a timed table, have a time. No link finds the others."""
        return self._screened[0]

    def link(self, name: str) -> Array:
        """Return the row that a link finds, or -1. Of several versions, it is the one as of the event.

        The row found may have become known later than the one that links to it: see its `visible_from`.
        """
        hop = self.reader.schema.hop(self.name, name)
        if hop.link.many or (hop.link.as_of and self._moments is None):
            raise EventbatchError(f"{hop.place}: finds several rows, and here a link must find one.")
        return self._start(timed=bool(hop.link.as_of)).along([hop]).rows

    def beyond(self, link: str) -> "WholeTable":
        return self.relations[self.options.links[link].table]

    def match(self, link: str) -> Match:
        if link not in self.matches:
            self.matches[link] = match_link(self, self.reader.schema.hop(self.name, link))
        return self.matches[link]

    def read_key(self, name: str, key: str) -> Codes:
        with self.reader.source.at(name, f"{self.place}.{key}"):
            return read_keys(self.own[name], self.backend)

    @cached_property
    def entity(self) -> tuple[Codes, Array | None]:
        """Each row's entity and, if that comes through timed links, when it became known."""
        if (name := getattr(self.options, "entity", None)) is None:
            return self.keys[0], None
        walk, column = self._walk(name)
        with walk.table.reader.source.at(column, f"{self.place}.entity"):
            keys = walk.values(read_keys(walk.table.own[column], self.backend))
        assert isinstance(keys, Codes)
        return keys, walk.gates

    @property
    def raw(self) -> RawTable:
        """The table before its times are put on the clock."""
        return RawTable(self.place, self.columns, self.entity[0], self._timing["time"][0] if self.written else None)

    @cached_property
    def written(self) -> dict[str, Times]:
        """Its `time` and `recorded`, as far as it has them. They need no clock, as they choose it."""
        return dict(self._read_times())

    def _read_times(self) -> Iterator[tuple[str, Times]]:
        schema, backend = self.reader.schema, self.backend
        for key, name in schema.structure(self.name):
            if key in ("time", "recorded"):
                route = schema.route(self.name, name)
                holder = self.relations[route.table]
                with holder.reader.source.at(route.column, f"{self.place}.{key}"):
                    yield key, read_times(holder.own[route.column], schema.time_options(self.name, name), backend)

    @cached_property
    def _timing(self) -> dict[str, tuple[Times, Array | None]]:
        """The same for each of its own rows, with the gates of the links that lead there."""
        timing = {}
        for key, times in self.written.items():
            walk, _ = self._walk(getattr(self.options, key))
            if walk.rows is not None:
                arrays = times.whole, times.present, times.nanos
                whole, present, nanos = (None if a is None else picked(a, walk.rows, 0, self.backend) for a in arrays)
                times = Times(whole, present, nanos, times.zone)
            timing[key] = times, walk.gates
        return timing

    def times_of(self, key: str) -> Times | None:
        """Return each row's `time` or `recorded`, not yet on the clock."""
        return self._timing[key][0] if key in self.written else None

    def _on_clock(self, key: str) -> Array | None:
        if key not in self.written:
            return None
        times, clock = self._timing[key][0], self.relations.clock
        with at(f"{self.place}.{key}"):
            return on_clock(times, clock)

    @property
    def has_time(self) -> Array:
        return self._timing["time"][0].present if self.written else self.backend.xp.full(len(self), True, np.bool_)

    @cached_property
    def _moments(self) -> Array | None:
        """What versions are read as of: an event's time, or the last time that a sample can see."""
        if self.name is not SAMPLES:
            return self.times
        if self.times is None:
            return self.backend.xp.full(len(self), ALWAYS, np.int64)
        offset = durations.on_clock(getattr(self.options, "offset", None) or 0, self.relations.clock)
        return self.times + (offset - (not self.relations.include_cutoff))

    def _start(self, *, timed: bool) -> Walk:
        return Walk(self, self._moments if timed else None)

    def _walk(self, name: str) -> tuple[Walk, str]:
        route = self.reader.schema.route(self.name, name)
        return self._start(timed=any(hop.link.as_of for hop in route.hops)).along(route.hops), route.column

    def _column(self, name: str) -> AnyColumn:
        route = self.reader.schema.route(self.name, name)
        if not route.hops:
            return self.own[name]
        walk = self._start(timed=True)
        if self.name is SAMPLES:
            return walk.fixed(route.hops, route.column, self._moments)
        is_list = any(hop.link.many for hop in route.hops)
        if self.times is None or not (is_list or isinstance(self.relations[route.table].own[route.column], Lists)):
            return walk.varying(route.hops, route.column, self.visible_from)
        for hop in (hop for hop in route.hops if hop.link.as_of == "cutoff"):
            raise EventbatchError(f"a list cannot change with the cut-off. Set `as_of: event` at {hop.place}.")
        return walk.fixed(route.hops, route.column, self.visible_from)

    @cached_property
    def _screened(self) -> tuple[Array, Array | None]:
        xp, kept = self.backend.xp, self.has_time
        waits = [gates for _, gates in self._timing.values() if gates is not None and self.name is not SAMPLES]
        if self.options.where:
            waits.append(self._passes_from())
        if "recorded" in self.written:
            waits.append(xp.where(self._timing["recorded"][0].present, self._on_clock("recorded"), NEVER))
        if delay := getattr(self.options, "delay", None):
            length = durations.on_clock(delay, self.relations.clock)
            waits.append(xp.minimum(self.times, ALWAYS - 1 - length) + length)
        if not waits:
            return kept, None
        known = reduce(xp.maximum, waits)
        kept = kept & (known != ALWAYS)
        if self.name is SAMPLES or self.times is None or not bool((kept & (known > self.times)).any()):
            return kept, None
        return kept, xp.where(kept, xp.maximum(known, self.times), self.times)

    @property
    def passes_where(self) -> Array:
        """Flags the rows that pass `where`, be they without a time."""
        return self._passes_from() != ALWAYS if self.options.where else self.backend.xp.full(len(self), True, np.bool_)

    def _passes_from(self) -> Array:
        xp, alternatives = self.backend.xp, self.options.where.root if self.options.where else ()
        with at(f"{self.place}.where"):
            return reduce(xp.minimum, [reduce(xp.maximum, map(self._holds_from, each)) for each in alternatives])

    def _holds_from(self, condition: Condition) -> Array:
        """Say when it became known that each row meets a condition, or ALWAYS if it does not."""
        xp, name, zone = self.backend.xp, condition.column, None
        key = next((key for key in self.written if getattr(self.options, key) == name), None)
        walk, column = self._walk(name)
        if key and not self.relations.counts_ticks and any(isinstance(value, str) for value in condition.values):
            kind, zone = pa.timestamp(self.relations.clock), self.reader.schema.time_options(self.name, name).timezone
            values: AnyColumn = Numbers(self._on_clock(key), self._timing[key][0].present, kind)
        elif self.name is SAMPLES:
            values = self._column(name)
        else:
            values = walk.values(walk.table.own[column])
        since = NEVER if walk.gates is None or self.name is SAMPLES else walk.gates
        return xp.where(holds(condition, values, self.backend, zone), since, ALWAYS)

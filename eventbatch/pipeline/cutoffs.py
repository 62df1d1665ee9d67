"""Choose the samples: which rows of their source become any, and at which cut-offs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from eventbatch import durations
from eventbatch.backend.groups import run_starts
from eventbatch.backend.picks import ALWAYS, NEVER
from eventbatch.backend.protocol import Array, Backend
from eventbatch.errors import EventbatchError, at
from eventbatch.randomness import Purpose, epoch_key
from eventbatch.read.clock import on_clock
from eventbatch.read.keys import hash_keys, positions_in
from eventbatch.read.moments import moment_on_clock
from eventbatch.relations.samples import Samples
from eventbatch.relations.splits import OnClock, TimeSplit
from eventbatch.relations.whole import Relations
from eventbatch.store.database import SAMPLES, Rows
from eventbatch.windows.schedules import Grid, Lottery, Stretches, scheduled

_LONGEST_SCHEDULE = 2**62


@dataclass(frozen=True)
class Chosen:
    rows: Array
    """Each sample's row in their source: for a schedule, the first of its entity."""
    entities: Array
    cutoffs: Array | None
    lottery: Lottery | None = None


@dataclass(frozen=True)
class Chooser:
    options: Samples
    relations: Relations
    tables: dict[str, Rows]
    entity_keys: pa.Array

    @property
    def backend(self) -> Backend:
        return self.relations.backend

    @property
    def on_clock(self) -> OnClock:
        return partial(moment_on_clock, zoned_as=self.options, clock=self.relations.clock, backend=self.backend)

    def choose(self, rows: Array) -> Chosen:
        """`rows` are those of the source that passed its filters."""
        source, options = self.relations[SAMPLES].raw, self.options
        entities = source.keys.look_up(positions_in(self.entity_keys, source.keys.dictionary), self.backend)
        if options.is_scheduled:
            return self._on_schedule(rows, entities[rows])
        if source.times is None:
            return Chosen(rows, entities[rows], None)
        if options.every and options.table and (leaders := self.tables[options.table].leaders) is not None:
            rows = self.backend.xp.sort(self._least(rows, leaders[rows]))
        with at("samples.time"):
            cutoffs = on_clock(replace(source.times, whole=source.times.whole + options.shift), self.relations.clock)
        if active := self._active():
            rows = rows[active.hold(entities[rows], cutoffs[rows])]
        return Chosen(rows, entities[rows], cutoffs[rows])

    def _least(self, rows: Array, groups: Array, *keys: Array) -> Array:
        """Keep the row with the least keys of each group, by rising group."""
        order = self.backend.argsort(groups, *keys)
        return rows[order[run_starts(groups[order], backend=self.backend)]]

    @property
    def _strictness(self) -> int:
        return int(not self.relations.include_cutoff)

    def _active(self) -> Stretches | None:
        if (active := self.options.active) is None:
            return None
        length = durations.on_clock(active.window, self.relations.clock)
        return Stretches.of_activity(self.tables[active.table], length, self._strictness, self.backend)

    def _on_schedule(self, rows: Array, entities: Array) -> Chosen:
        """An entity of a timed table has no sample until it can see a row of its own. Else the future would pick it."""
        backend, xp, count, name = self.backend, self.backend.xp, len(self.entity_keys), self.options.table or ""
        known = self.relations[name].visible_from if self.tables[name].known is None else self.tables[name].known
        # Every entity has a row here, as the entities are those of these rows.
        firsts = self._least(rows, entities, *([] if known is None else [known[rows]]))
        since = xp.full(count, NEVER, np.int64) if known is None else known[firsts] + self._strictness
        always = Stretches(backend, xp.arange(count, dtype=np.int32), since, xp.full(count, ALWAYS, np.int64))
        stretches, lottery = (self._active() or always).since(since), None
        if self.options.random:
            periods = self.options.split.bounds(self.on_clock) if isinstance(self.options.split, TimeSplit) else []
            hashes = backend.upload(hash_keys(self.entity_keys))
            lottery, entities = Lottery.of(stretches, self._grid(), periods, self.options.random, hashes)
            cutoffs = lottery.draw(epoch_key(0, 0, Purpose.CUTOFF), backend)
        else:
            entities, cutoffs = scheduled(stretches, self._grid())
        return Chosen(firsts[entities], entities, cutoffs, lottery)

    def _grid(self) -> Grid:
        options, clock = self.options, self.relations.clock
        with at("samples"):
            if options.start is None or options.end is None:
                listed = np.unique(np.array(list(map(self.on_clock, options.at)), np.int64))
                return Grid(0, 0, len(listed), self.backend.upload(listed))
            first, last = self.on_clock(options.start), self.on_clock(options.end)
        if not 0 <= last - first < _LONGEST_SCHEDULE:
            fault = "is before `start`" if last < first else "is further from `start` than the clock can count"
            raise EventbatchError(f"samples.end: {options.end} {fault}. Correct one of them.")
        step = durations.on_clock(options.every or (1 if clock == "ticks" else "1us"), clock)
        return Grid(first, step, (last - first) // step + 1)

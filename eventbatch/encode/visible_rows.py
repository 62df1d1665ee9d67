"""Which rows of each table some of the samples can see."""

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import run_starts
from eventbatch.backend.event_ranges import NEVER
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.own_rows import VisibleTies
from eventbatch.join.table_rows import SecondKey


class VisibleRows:
    """One of these serves all tables, so that the samples are sorted only once for each key."""

    def __init__(self, database: Database, sample_rows: Array) -> None:
        self._database = database
        self._sample_rows = sample_rows
        self._by_key: dict[SecondKey | None, Array] = {}

    def _visible_until_by_entity(self, table: str | None) -> Array:
        """The latest `visible_until` of each entity's samples. Element 0 serves the rows whose entity is -1."""
        database = self._database
        key = database.tables[table].second_key
        if key not in self._by_key:
            latest = database.latest_of_each_entity(self._sample_rows, table)
            visible_until = database.backend.xp.full(database.entity_count_of(table) + 1, NEVER, np.int64)
            visible_until[database.sample_entities(table)[latest] + 1] = database.latest_visible_until[latest]
            self._by_key[key] = visible_until
        return self._by_key[key]

    def visible_until_of_rows(self, table: str | None) -> Array:
        """Give each row of a table the latest `visible_until` among its entity's samples, or NEVER if it has none."""
        database = self._database
        if table is SAMPLES:
            visible_until = database.backend.xp.full(len(database.samples), NEVER, np.int64)
            visible_until[self._sample_rows] = database.visible_until[self._sample_rows]
        else:
            visible_until = self._visible_until_by_entity(table)[database.tables[table].entities + 1]
        return visible_until

    def visible(self, table: str | None) -> Array:
        """Flag the rows of a table that one of the samples can see."""
        visible_from = self._database.tables[table].visible_from
        visible_until = self.visible_until_of_rows(table)
        if table is SAMPLES or visible_from is None:
            has_sample: Array = visible_until != NEVER
            return has_sample
        is_visible: Array = visible_from <= visible_until
        ties = self._database.visible_ties
        if ties and ties.table == table:
            is_tie = visible_from - 1 == visible_until
            is_visible = is_visible | (is_tie & (ties.ranks < self._rank_stops_of_rows(ties)))
        return is_visible

    def _rank_stops_of_rows(self, ties: VisibleTies) -> Array:
        """Give each row of the samples' own table the rank stop of its entity's sample that sees furthest, or 0."""
        database, backend, samples = self._database, self._database.backend, self._sample_rows
        entities = database.samples.entities
        order = backend.argsort(entities[samples], database.visible_until[samples], ties.rank_stops[samples])
        latest_first = samples[order][::-1]
        latest = latest_first[run_starts(entities[latest_first], backend=backend)]
        rank_stops = backend.xp.zeros(database.entity_count + 1, np.int64)
        rank_stops[entities[latest] + 1] = ties.rank_stops[latest]
        return backend.xp.take(rank_stops, database.tables[ties.table].entities + 1, axis=0)

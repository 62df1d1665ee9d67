"""The result of the join: all tables on one clock, with their rows assigned to the samples' entities."""

from dataclasses import dataclass, replace

import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Numbers
from eventbatch.backend.device_ragged import run_starts, take_rows
from eventbatch.backend.protocol import Backend
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.lookup_tables import LookupName, LookupTable
from eventbatch.join.own_rows import OwnRows, VisibleTies
from eventbatch.join.table_rows import TableRows
from eventbatch.read.clock import Clock

SAMPLES = None
"""Stands for the samples table where a table's name is expected."""


@dataclass(frozen=True)
class Database:
    """Everything that fitting and the features read. Its arrays are working arrays, so it lives in one workspace."""

    backend: Backend
    tables: dict[str | None, TableRows]
    """The tables that are joined to entities, and the samples under `SAMPLES`."""
    lookup_tables: dict[LookupName, LookupTable]
    entity_keys: pa.Array
    """[entities] The distinct keys, sorted. An entity's number is its position here."""
    clock: Clock
    cutoff_margin: int
    """A cut-off less its `visible_until`: 1 if a row at the cut-off is hidden, and 0 if it is seen."""
    visible_until: Array
    """[samples] The last time that each sample can see. It is ALWAYS where there are no cut-offs."""
    sample_keys: Array
    """[samples] The 64 bits from which each sample's random draws are hashed. A request that draws nothing has none."""
    tiles: Array | None = None
    """[samples] Each sample's number among those that a stride made of one row."""
    furthest: Array | None = None
    """[samples] With random cut-offs, the latest `visible_until` that each sample can draw."""
    label_bounds: Bounds | None = None
    """It is set when the samples get their aggregates and labels."""
    own_rows: OwnRows | None = None
    """It is set if the samples are the rows of an event table."""

    @property
    def visible_ties(self) -> VisibleTies | None:
        """The rows after `visible_until` that the samples see all the same, if there are any."""
        return self.own_rows.ties if self.own_rows else None

    @property
    def samples(self) -> TableRows:
        return self.tables[SAMPLES]

    @property
    def entity_count(self) -> int:
        return len(self.entity_keys)

    def entity_count_of(self, table: str | None) -> int:
        """Count the entities that a table's rows can have. They are the samples' own, unless it has a second key."""
        second_key = self.tables[table].second_key
        return self.entity_count if second_key is None else second_key.entity_count

    def sample_entities(self, table: str | None) -> Array:
        """[samples] Return the entity whose rows of a table each sample sees."""
        second_key = self.tables[table].second_key
        if second_key is None:
            return self.samples.entities
        column = self.samples.columns[second_key.column]
        assert isinstance(column, Numbers)
        return column.values

    def rows_of(self, table: str | None, lookup_name: LookupName | None) -> TableRows:
        """Return the rows of the lookup table if one is named, and otherwise those of the joined table."""
        if lookup_name is None:
            return self.tables[table]
        return self.lookup_tables[lookup_name].rows

    @property
    def latest_visible_until(self) -> Array:
        """[samples] The latest `visible_until` that each sample has in any epoch. Fitting goes by these."""
        return self.visible_until if self.furthest is None else self.furthest

    def latest_of_each_entity(self, sample_rows: Array, table: str | None = SAMPLES) -> Array:
        """Among the samples in `sample_rows`, return the one of each of a table's entities that sees furthest."""
        entities = self.sample_entities(table)
        order = self.backend.argsort(entities[sample_rows], self.latest_visible_until[sample_rows])
        latest_first = sample_rows[order][::-1]
        is_latest = run_starts(entities[latest_first], backend=self.backend)
        return latest_first[self.backend.xp.flatnonzero(is_latest)]

    def with_samples(self, rows: Array) -> "Database":
        """Return a database with only these samples. A row may be listed more than once."""
        old = self.samples
        samples = TableRows(
            columns={name: take_rows(column, rows, self.backend) for name, column in old.columns.items()},
            entities=old.entities[rows],
            times=None if old.times is None else old.times[rows],
            sources=rows if old.sources is None else old.sources[rows],
        )
        return replace(
            self,
            tables=self.tables | {SAMPLES: samples},
            visible_until=self.visible_until[rows],
            sample_keys=self.sample_keys[rows],
            own_rows=self.own_rows and self.own_rows.of_samples(rows),
            label_bounds=self.label_bounds and self.label_bounds.of_samples(rows),
        )

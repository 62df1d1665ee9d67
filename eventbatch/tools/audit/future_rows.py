"""Hold a spec's tables on the host, and make copies of them in which the future is deleted or scrambled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.join.database import SAMPLES
from eventbatch.join.entities import entities_of
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.read import durations
from eventbatch.read.arrow import mark_untyped, to_arrow
from eventbatch.read.clock import on_clock
from eventbatch.spec.resolved import ResolvedSpec

Frames = dict[str | None, pa.Table]
"""Arrow tables by name. That of the samples is under `SAMPLES`."""


def known_times(table: WholeTable) -> np.ndarray | None:
    """Return when each row became known, or None for a table with no time.

    This works from the table's options alone, and so does not rely on the code that the audit tests.
    """
    if table.times is None or table.name is SAMPLES:
        return None
    clock = table.relations.clock
    known = table.times
    delay = durations.on_clock(getattr(table.options, "delay", None) or 0, clock)
    if delay:
        known = np.minimum(known, np.iinfo(np.int64).max - delay) + delay
    recorded = table.times_of("recorded")
    if recorded:
        known = np.where(recorded.present, np.maximum(known, on_clock(recorded, clock)), known)
    if getattr(table.options, "static_rows", False):
        known = np.where(table.has_time, known, np.iinfo(np.int64).min)
    return np.asarray(known)


@dataclass(frozen=True)
class TableAtCutoff:
    """The rows of one table that a copy may hold, and which of them a cut-off cannot see."""

    frame: pa.Table
    rows: np.ndarray
    is_future: np.ndarray
    """`[rows]`."""
    fixed_columns: set[str]
    """The columns that say whose a row is and when it is known. Scrambling leaves them alone."""

    def with_future_deleted(self) -> pa.Table:
        return self.frame.take(self.rows[~self.is_future])

    def with_future_scrambled(self, rng: np.random.Generator) -> pa.Table:
        """Give each future row the values of some other row."""
        row_count = len(self.frame)
        shifts = rng.integers(1, max(row_count, 2), len(self.rows))
        other_rows = (self.rows + shifts) % max(row_count, 1)
        donors = np.where(self.is_future, other_rows, self.rows)
        columns = []
        for name in self.frame.column_names:
            rows = self.rows if name in self.fixed_columns else donors
            columns.append(self.frame[name].take(rows))
        return pa.Table.from_arrays(columns, schema=self.frame.schema)


class HostTables:
    """All tables of a spec as Arrow frames, which can be split into past and future at any time."""

    def __init__(self, spec: ResolvedSpec, relations: Relations) -> None:
        self._spec = spec
        self._relations = relations
        # Samples that are made from a table have no frame of their own.
        self._samples_table = spec.samples.table if spec.samples else SAMPLES

        # So one source may have been read twice: as a table, and as the samples.
        readings: dict[str | None, list[WholeTable]] = {}
        for name, table in relations.tables.items():
            source_name = self._samples_table if name is SAMPLES else name
            readings.setdefault(source_name, []).append(table)

        self.frames: Frames = {}
        self._fixed_columns: dict[str | None, set[str]] = {}
        self._known_times: dict[str | None, np.ndarray | None] = {}
        for name, tables in readings.items():
            self.frames[name] = _as_frame(tables)
            self._fixed_columns[name] = {column for table in tables for column in _structural_columns(table)}
            self._known_times[name] = known_times(relations[name])

    def split_at(
        self, visible_until: int, entities: pa.Array, sample_rows: np.ndarray
    ) -> dict[str | None, TableAtCutoff]:
        """Mark the rows that become known after a time. To save time, drop those that cannot reach the entities."""
        defining_rows = self._defining_rows(sample_rows)
        tables = {}
        for name, frame in self.frames.items():
            if name is SAMPLES:
                rows = np.unique(sample_rows)
            elif self._reaches_only_own_entity(name):
                rows = np.flatnonzero(entities_of(self._relations[name], entities) >= 0)
            else:
                rows = np.arange(len(frame))

            known = self._known_times[name]
            is_future = np.zeros(len(rows), bool) if known is None else known[rows] > visible_until
            if known is not None and name == self._samples_table:
                is_future &= ~self._may_be_earlier_tie(rows, known[rows] == visible_until + 1, sample_rows)
            # Without the rows that define a sample there would be no sample to compare.
            for table, needed in defining_rows:
                if table == name:
                    is_future &= ~np.isin(rows, needed)
            tables[name] = TableAtCutoff(frame, rows, is_future, self._fixed_columns[name])
        return tables

    def _may_be_earlier_tie(self, rows: np.ndarray, is_at_cutoff: np.ndarray, sample_rows: np.ndarray) -> np.ndarray:
        """Flag the rows that `earlier_ties` may show. Unless ties go by the source's order, that is all of them."""
        samples = self._spec.samples
        if samples is None or not samples.earlier_ties:
            return np.zeros(len(rows), bool)
        table = self._spec.tables[samples.table or ""]
        if table.ties.column is not None or table.ties.shuffle is not None or table.group is not None:
            return is_at_cutoff
        flags: np.ndarray = is_at_cutoff & (rows < sample_rows.max())
        return flags

    def _reaches_only_own_entity(self, name: str | None) -> bool:
        """Say whether a table's rows can appear in the samples of their own entity alone."""
        readers = self._relations.readers
        shared: set[str | None] = {table for reader in readers.values() for table in reader.needs}
        for options in self._spec.inputs.values():
            shared.update(request.table for request in options.lookup_tables(self._spec.tables))
        shared.update(each for each, table in self._spec.tables.items() if table.sample_key)
        # Static rows are no events, so `entities_of` would lose them.
        shared.update(each for each, table in self._spec.tables.items() if table.static_rows)
        return readers[name].is_joined and name not in shared

    def _defining_rows(self, sample_rows: np.ndarray) -> list[tuple[str | None, np.ndarray]]:
        """List by table the samples' own rows, and the linked rows that give them their entity or time."""
        schema = self._spec.schema
        found = [(self._samples_table, sample_rows)]
        for key, column in schema.structure(SAMPLES):
            if key == "where":
                continue
            for read in schema.lineage(SAMPLES, column):
                rows = sample_rows
                for hop in schema.route(SAMPLES, read).hops:
                    rows = self._relations[hop.table].link(hop.name)[rows]
                    rows = rows[rows >= 0]
                    found.append((hop.link.table, rows))
        return found


def _structural_columns(table: WholeTable) -> set[str]:
    """Find the table's stored columns that give its key, entity, times and filters, directly or through a link."""
    schema = table.reader.schema
    names = set(getattr(table.options, "key", None) or ())
    for _, column in schema.structure(table.name):
        for read in schema.lineage(table.name, column):
            route = schema.route(table.name, read)
            names.update(schema.ends(route.hops[0])[0] if route.hops else [read])
    return {stored for name in names for stored in schema.stored_in(table.name, name)}


def _as_frame(readings: Sequence[WholeTable]) -> pa.Table:
    """Put the columns that were read from one source back into an Arrow table."""
    read = {name: column for table in readings for name, column in table.stored.items()}
    columns = {name: to_arrow(column, readings[0].backend) for name, column in read.items()}
    for table in readings:
        for key in getattr(table.options, "min_rows", ()):
            for name in table.reader.schema.stored_in(table.name, key):
                columns[name] = pc.if_else(table.kept, columns[name], None)

    # The columns of a link that nothing follows, or of an expression that nothing uses, only have to exist.
    for table in readings:
        columns |= {name: pa.nulls(len(readings[0])) for name in table.reader.source.named if name not in columns}

    untyped = [name for name, column in read.items() if _is_untyped(column)]
    return mark_untyped(pa.table(columns), untyped)


def _is_untyped(column: Column | Lists) -> bool:
    values = column.items if isinstance(column, Lists) else column
    return isinstance(values, Codes) and values.untyped

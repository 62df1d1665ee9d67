"""Hide from the inputs all that became known after the spec's `inputs_until`.

The cut-offs stay as they are, so ages and look-backs still count from them. Only the rows change.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Versions
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.table_rows import FilterWaits, TableRows

_AFTER_EVERY_CUTOFF = ALWAYS - 1


def hidden_after(database: Database, until: int, labels: Container[tuple[str | None, str | None]]) -> Database:
    """Return the database as it stood at `until`. The versions of `labels`, given as (table, column), all stay."""
    backend = database.backend
    tables = dict(database.tables)
    for name, rows in database.tables.items():
        if name is SAMPLES:
            continue
        of_labels = [column for column in rows.columns if (name, column) in labels]
        rows = _without_later_versions(rows, until, of_labels, backend)
        if rows.visible_from is not None:
            rows = replace(rows, entities=backend.xp.where(rows.visible_from > until, np.int32(-1), rows.entities))
        tables[name] = rows

    # Links and labels refer to the rows of a lookup table by number. So a later row stays, and never becomes known.
    lookup_tables = {}
    for lookup_name, table in database.lookup_tables.items():
        rows = _without_later_versions(table.rows, until, (), backend)
        if rows.visible_from is not None:
            rows = replace(rows, known=_postponed(rows.visible_from, until, backend))
        lookup_tables[lookup_name] = replace(table, rows=rows)
    return replace(database, tables=tables, lookup_tables=lookup_tables)


def _without_later_versions(rows: TableRows, until: int, spared: Container[str], backend: Backend) -> TableRows:
    columns = dict(rows.columns)
    for name, column in rows.columns.items():
        if isinstance(column, Versions) and name not in spared:
            columns[name] = replace(column, known=_postponed(column.known, until, backend))
    # A row that passes a filter only by a later linked row does not pass it.
    filters = {
        name: FilterWaits(backend.xp.where(waits.until > until, ALWAYS, waits.until))
        for name, waits in rows.filters.items()
    }
    return replace(rows, columns=columns, filters=filters)


def _postponed(known: Array, until: int, backend: Backend) -> Array:
    """Move the times after `until` beyond every cut-off. Times that were sorted stay so."""
    return backend.xp.where(known > until, _AFTER_EVERY_CUTOFF, known)

"""Static rows: in a table of events, the rows with no time, which describe their entity at every cut-off.

They are no events, so they keep the entity -1 like any row with no time, and no history, window or link finds them.
Their entities are stored apart, for the inputs that ask for them.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.join.source_tables import WholeTable
from eventbatch.join.table_options import Table
from eventbatch.join.table_rows import TableRows


def has_static_rows(table: WholeTable) -> bool:
    return isinstance(table.options, Table) and table.options.static_rows


def is_static(table: WholeTable) -> Array:
    """Flag the rows that have no time and pass `where`."""
    flags: Array = ~table.has_time & table.passes_where()
    return flags


def with_static_entities(rows: TableRows, table: WholeTable, entity_keys: pa.Array) -> TableRows:
    if not has_static_rows(table):
        return rows
    backend = table.backend
    keys = table.entity.keys
    entities = backend.find_keys(entity_keys, keys.dictionary)[keys.codes]
    return replace(rows, static_entities=backend.xp.where(is_static(table), entities, np.int32(-1)))

"""Join source tables to the samples' entities."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, counted
from eventbatch.join.left_out import filter_of
from eventbatch.join.links import as_versions
from eventbatch.join.rows_by_key import RowsByKey, take_or_null
from eventbatch.join.source_tables import WholeTable
from eventbatch.join.static_rows import has_static_rows, is_static
from eventbatch.join.table_options import Table
from eventbatch.join.table_rows import TableRows
from eventbatch.join.versions import as_of_cutoff
from eventbatch.reducer import Reducer

_log = logging.getLogger("eventbatch")


def kept_entities(table: WholeTable) -> Codes:
    """Return the entity keys of the rows that count."""
    return table.entity.keys.select(table.kept | is_static(table) if has_static_rows(table) else table.kept)


def check_unique_keys(table: WholeTable) -> None:
    """Check that no entity has several rows, which a table with no time could not choose between."""
    keys, counts = kept_entities(table).value_counts(table.backend)
    if (counts > 1).any():
        repeated = keys.filter(counts > 1).sort()
        option = "entity" if table.options.entity else "key"
        raise EventbatchError(
            f"{table.place}.{option}: there are several rows for {counted(len(repeated), 'key')}, such as "
            f"{repeated[0].as_py()!r}. Keep one row for each key, or declare a table of events, with `entity` and "
            "`time`."
        )


def entities_of(table: WholeTable, entity_keys: pa.Array) -> Array:
    """Return each row's position in `entity_keys`, or -1 if its key is not there or the row does not count."""
    backend = table.backend
    keys = table.entity.keys
    entities = backend.find_keys(entity_keys, keys.dictionary)[keys.codes]
    return backend.xp.where(table.kept, entities, np.int32(-1))


def join(table: WholeTable, entities: Array, entity_count: int) -> TableRows:
    """Return the table as the `Database` holds it. `entities` is what `entities_of` gave."""
    if isinstance(table.options, Table) and table.options.has_events:
        return _join_events(table, entities)
    if table.times is None:
        return _join_keyed_rows(table, entities, entity_count)
    return _join_versions(table, entities, entity_count)


def _join_events(table: WholeTable, entities: Array) -> TableRows:
    """Events stay in their order. One whose entity lies behind timed links is hidden until those are known."""
    backend = table.backend
    assert table.times is not None
    known = table.known
    for _, links_known in table.entity_parts:
        if links_known is None:
            continue
        has_entity = entities >= 0
        visible_from = table.times if known is None else known
        if backend.count_true(has_entity & (links_known > visible_from)):
            known = backend.xp.maximum(visible_from, backend.xp.where(has_entity, links_known, table.times))
    return TableRows(table.columns, entities, table.times, known)


def _join_keyed_rows(table: WholeTable, entities: Array, entity_count: int) -> TableRows:
    """Give each entity its one row, or missing values if it has none."""
    backend = table.backend
    xp = backend.xp
    matched_rows = xp.flatnonzero(entities >= 0)
    sources = xp.full(entity_count, -1, np.int64)
    sources[entities[matched_rows]] = matched_rows
    columns = {name: take_or_null(column, sources, backend) for name, column in table.columns.items()}
    return TableRows(columns, xp.arange(entity_count, dtype=np.int32), None, sources=sources)


def _join_versions(table: WholeTable, entities: Array, entity_count: int) -> TableRows:
    """Give each entity one row, whose values are those of the newest version that a sample sees."""
    backend = table.backend
    all_entities = backend.xp.arange(entity_count, dtype=np.int32)
    rows_by_entity = RowsByKey.of(entities, entity_count, table.visible_from, backend)
    versions = as_versions(rows_by_entity, table.as_link_target())
    columns: dict[str, AnyColumn] = {}
    for name, place in table.reader.named.items():
        with at(place):
            columns[name] = as_of_cutoff(table.columns[name], versions, all_entities, backend)
    return TableRows(columns, all_entities, None, sources=backend.xp.full(entity_count, -1, np.int64))


def check_keys_match(
    tables: Mapping[str, WholeTable],
    entities: Mapping[str, Array],
    entity_keys: Mapping[str, pa.Array],
    backend: Backend,
    reducer: Reducer,
) -> None:
    """Warn of each table in which no row has a sample's key. It is an error if all tables are like that.

    This is for fitting, when such keys mean a wrong column or spelling far more often than new customers.
    """
    match_counts = backend.count_true_in_each(*(entities[name] >= 0 for name in tables))
    unmatched = []
    for name, count in zip(tables, match_counts, strict=True):
        if not reducer.largest(f"{name} matches", count > 0):
            unmatched.append(name)

    # Every partition must give the reducer the same names, so this asks about the tables that match too.
    emptied_by_filter = set()
    for name, table in tables.items():
        if not filter_of(table):
            continue
        if not reducer.largest(f"{name} has rows", backend.count_true(table.kept) > 0):
            emptied_by_filter.add(name)

    for name in unmatched:
        if name in emptied_by_filter:
            message = f"{tables[name].place}.{filter_of(tables[name])}: keeps no row. Check it."
        else:
            message = _describe_mismatch(tables[name], entity_keys[name])
        if len(unmatched) == len(tables):
            raise EventbatchError(message)
        _log.warning(message)


def _describe_mismatch(table: WholeTable, entity_keys: pa.Array) -> str:
    keys = table.entity.keys.dictionary.drop_null()
    if not len(keys) and not len(entity_keys):
        return f"{table.place}: no row has a sample's key, since no row has a key at all. Check the source."
    and_where = "" if table.options.where is None else ", and `where`"
    return (
        f"{table.place}: no row has a sample's key. Samples have keys like {entity_keys[:3].to_pylist()}, and this "
        f"table has {keys[:3].to_pylist()}. Check the key columns and their spelling{and_where}."
    )

"""Read the tables, and join them to the samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.protocol import Backend
from eventbatch.encode.state import FittedState
from eventbatch.errors import at
from eventbatch.features.windows.random_cutoffs import RandomCutoffs
from eventbatch.join import database as db
from eventbatch.join import entities as by_entity
from eventbatch.join.key_matches import TableMatches, count_matches
from eventbatch.join.left_out import count_left_out
from eventbatch.join.sample_index import SampleIndex
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.join.static_rows import with_static_entities
from eventbatch.join.table_rows import TableRows
from eventbatch.join.ties import has_rules_for_ties, settle_ties
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.lookup_tables import make_lookup_tables
from eventbatch.pipeline.open import Readers
from eventbatch.pipeline.samples import add_samples, read_samples
from eventbatch.pipeline.second_keys import NumberedKey, number_second_keys
from eventbatch.pipeline.windows import with_filters
from eventbatch.progress import tracked
from eventbatch.read.clock import Clock
from eventbatch.read.keys import sorted_distinct
from eventbatch.reducer import Reducer
from eventbatch.spec.resolved import ResolvedSpec

LeftOut = dict[str, dict[str, int]]
"""How many rows were left out, by table and reason."""


@dataclass(frozen=True)
class Joined:
    database: db.Database
    samples: SampleIndex
    left_out: dict[str, dict[str, int]]
    relations: Relations
    """Every table in use, whole."""
    entities: dict[str, Array]
    """For each joined table, the entity of each row of its source, or -1."""
    entity_keys: dict[str, pa.Array]
    """For each joined table, the keys of those entities. Of a key of several columns, this is the first."""
    random_cutoffs: RandomCutoffs | None = None
    """For samples with random cut-offs."""


def join_tables(
    spec: ResolvedSpec,
    readers: Readers,
    state: FittedState,
    fitted_clock: Clock | None,
    backend: Backend,
    reducer: Reducer,
    *,
    will_fit: bool = False,
    will_draw: bool = True,
    log: LogOnce | None = None,
) -> Joined:
    """Read every table that is in use, number its rows by entity, and choose the samples.

    Data that will be fitted on gets more checks. That is so if `will_fit` is set, or if nothing has been fitted yet.
    Without `will_draw`, the samples get no random keys. Calls that share a `log` give each warning once.
    """
    will_fit = will_fit or not fitted_clock
    relations = Relations(
        readers, backend, fitted_clock, spec.counts_ticks, spec.include_cutoff, state.compared, reducer
    )

    # 1. Read. Small tables come first, so that their faults show before the events are read.
    samples = read_samples(spec, relations, will_fit=will_fit)
    tables = {name: relations[name] for name in spec.tables if name in readers and readers[name].is_joined}
    for table in tables.values():
        if table.options.time is None:
            by_entity.check_unique_keys(table)
    for table in tracked(relations.tables.values(), "Reading"):
        # A table is read when its columns are first asked for.
        _ = table.own
    _ = relations.clock

    # 2. List the entities. Sorted keys give entities the same numbers whichever reader coded them.
    key_columns = [samples.keys] if samples else map(by_entity.kept_entities, tables.values())
    entity_keys = sorted_distinct([keys.pruned(backend).dictionary for keys in key_columns])
    if not samples:
        entity_keys = reducer.own_entities(entity_keys)

    # 3. Give each row its entity's number, and settle the order of rows that have the same time.
    second_keys = number_second_keys(spec, relations, tables, samples.rows) if samples else {}
    entities, keys, joined = {}, {}, {}
    for name, table in tables.items():
        numbered = second_keys.get(name)
        keys[name] = entity_keys if numbered is None else numbered.numbers.first_values
        entities[name] = by_entity.entities_of(table, entity_keys) if numbered is None else numbered.entities_of(table)
        joined[name] = _joined_rows(spec, name, table, entities[name], keys[name], numbered)
    if will_fit:
        by_entity.check_keys_match(tables, entities, keys, backend, reducer)

    # 4. Add the lookup tables and the samples.
    lookup_tables = make_lookup_tables(spec, relations)
    log = log or LogOnce()
    counted = {name or "samples": count_left_out(table, log) for name, table in relations.tables.items()}
    left_out = {name: counts for name, counts in counted.items() if counts}
    key_numbers = {numbered.second_key.column: numbered.of_samples for numbered in second_keys.values()}
    database, index, random_cutoffs = add_samples(
        spec,
        relations,
        samples,
        joined,
        lookup_tables,
        entity_keys,
        key_numbers,
        will_fit=will_fit,
        will_draw=will_draw,
    )
    for table in relations.tables.values():
        table.check_derived_values()
    return Joined(database, index, left_out, relations, entities, keys, random_cutoffs)


def count_key_matches(
    spec: ResolvedSpec, joined: Joined, file_ends: Mapping[str, Sequence[int]]
) -> dict[str, TableMatches]:
    """`file_ends` has, for each joined table, the row at which each of its files ends."""
    tables = {name: joined.relations[name] for name in joined.entities}
    lists_samples = spec.samples is not None
    return count_matches(
        tables, joined.entities, joined.entity_keys, joined.database, file_ends, lists_samples=lists_samples
    )


def _joined_rows(
    spec: ResolvedSpec, name: str, table: WholeTable, entities: Array, keys: pa.Array, numbered: NumberedKey | None
) -> TableRows:
    """Return a table as the database holds it. `keys` are those that its `entities` refer to."""
    if numbered is None:
        rows = with_static_entities(by_entity.join(table, entities, len(keys)), table, keys)
    else:
        rows = by_entity.join(table, entities, numbered.second_key.entity_count)
        rows = replace(rows, second_key=numbered.second_key)
    options = spec.tables[name]
    if has_rules_for_ties(options):
        with at(table.place):
            rows = settle_ties(rows, options, spec.shown_columns(name), keys, table.relations.clock, table.backend)
    return with_filters(spec, name, table, rows)

"""Read the tables, and join them to the samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from eventbatch.backend.array_types import Array
from eventbatch.backend.protocol import Backend
from eventbatch.encode.state import FittedState
from eventbatch.errors import at
from eventbatch.features.windows.random_cutoffs import RandomCutoffs
from eventbatch.join import database as db
from eventbatch.join import entities as by_entity
from eventbatch.join.key_matches import TableMatches, count_matches
from eventbatch.join.sample_index import SampleIndex
from eventbatch.join.source_tables import Relations
from eventbatch.join.ties import settle_ties
from eventbatch.pipeline.lookup_tables import make_lookup_tables
from eventbatch.pipeline.open import Readers
from eventbatch.pipeline.samples import add_samples, read_samples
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
) -> Joined:
    """Read every table that is in use, number its rows by entity, and choose the samples.

    Data that will be fitted on gets more checks. That is so if `will_fit` is set, or if nothing has been fitted yet.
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
    clock = relations.clock

    # 2. List the entities. Sorted keys give entities the same numbers whichever reader coded them.
    key_columns = [samples.keys] if samples else map(by_entity.kept_entities, tables.values())
    entity_keys = sorted_distinct([keys.pruned(backend).dictionary for keys in key_columns])
    if not samples:
        entity_keys = reducer.own_entities(entity_keys)

    # 3. Give each row its entity's number, and settle the order of rows that have the same time.
    entities = {name: by_entity.entities_of(table, entity_keys) for name, table in tables.items()}
    joined = {name: by_entity.join(table, entities[name], len(entity_keys)) for name, table in tables.items()}
    if will_fit:
        by_entity.check_keys_match(tables, entities, entity_keys, backend, reducer)
    for name, rows in joined.items():
        with at(f"tables.{name}"):
            joined[name] = settle_ties(rows, spec.tables[name], _content(spec, name), entity_keys, clock, backend)

    # 4. Add the lookup tables and the samples.
    lookup_tables = make_lookup_tables(spec, relations)
    counted = {name or "samples": by_entity.count_left_out(table) for name, table in relations.tables.items()}
    left_out = {name: counts for name, counts in counted.items() if counts}
    database, index, random_cutoffs = add_samples(
        spec, relations, samples, joined, lookup_tables, entity_keys, will_fit=will_fit
    )
    return Joined(database, index, left_out, relations, entities, random_cutoffs)


def count_key_matches(
    spec: ResolvedSpec, joined: Joined, file_ends: Mapping[str, Sequence[int]]
) -> dict[str, TableMatches]:
    """`file_ends` has, for each joined table, the row at which each of its files ends."""
    tables = {name: joined.relations[name] for name in joined.entities}
    return count_matches(tables, joined.entities, joined.database, file_ends, lists_samples=spec.samples is not None)


def _content(spec: ResolvedSpec, table: str) -> Iterator[str]:
    """Yield the columns that a shuffle of ties goes by: those that inputs read."""
    for field_source in spec.input_field_sources:
        read = field_source.columns if field_source.table == table else []
        aggregate = field_source.aggregate
        if aggregate and aggregate.table == table and aggregate.column:
            read = [*read, aggregate.column]
        yield from spec.schema.fixed(table, read)

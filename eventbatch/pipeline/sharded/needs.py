"""What a spec needs of the partitions: which tables are cut by entity, which each gets whole, and what cannot be."""

from collections.abc import Iterator, Mapping

from eventbatch.errors import EventbatchError
from eventbatch.join.database import SAMPLES
from eventbatch.join.table_options import Table
from eventbatch.pipeline.lookup_tables import lookup_requests
from eventbatch.pipeline.open import Readers
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.read.memory import in_units
from eventbatch.spec.resolved import ResolvedSpec

_BY_ENTITY = {"tokens", "columns", "nested", "composite", "masked", "next_token", "next_event", "label"}
_BY_ENTITY |= {"matching_group", "views", "structured", "aligned", "time_to_event"}
"""The kinds whose tensors depend on nothing but their entity's rows, what those link to, and the fitted state."""

_OF_ITEMS = {"candidates", "catalogue", "item", "relevance"}
"""The kinds that also need a table of items, which every partition then has whole."""

_OF_WHAT_IS_READ = 6
"""The peak of preparing in one piece, as a multiple of the tables' size."""


def table_of_samples(spec: ResolvedSpec) -> str | None:
    return spec.samples.table if spec.samples else SAMPLES


def _own_entity(readers: Readers, name: str | None) -> str | None:
    """Return the table's column that holds the samples' entity, unless it has none or gets it through a link."""
    reader = readers[name]
    options = reader.options
    columns = options.entity_columns
    if isinstance(options, Table) and options.sample_key:
        pairs = zip(columns, options.sample_key, strict=True)
        columns = tuple(column for column, matched in pairs if matched == reader.schema.options[SAMPLES].entity)
    return columns[0] if columns and not reader.schema.hops(name, columns[0]) else None


def _rows_by_second_key(spec: ResolvedSpec, readers: Readers) -> Iterator[str]:
    """Yield the places of the fields that encode a table's rows which several partitions see.

    Fitting must count each such row once. An aggregate is no such field, as its encoder is fitted on the samples.
    """
    columns = partition_columns(spec, readers)
    for source in spec.field_sources:
        if (
            source.lookup_name is None
            and source.table is not SAMPLES
            and spec.tables[source.table].sample_key
            and columns[source.table] is None
        ):
            yield source.place


def partition_columns(spec: ResolvedSpec, readers: Readers) -> dict[str | None, str | None]:
    """Name the column by which each table is cut, or None where any sample can reach any of its rows."""
    columns = {name: _own_entity(readers, name) for name in readers}
    columns |= {table: None for table, _ in lookup_requests(spec)}
    links = []
    for name, reader in readers.items():
        for link in reader.options.links:
            hop = reader.schema.hop(name, link)
            if hop.link.table in reader.needs:
                own_columns, other_columns = reader.schema.ends(hop)
                links.append((hop, list(zip(own_columns, other_columns, strict=True))))

    # A link stays within a partition only if it matches the two tables' partition columns with each other. A table
    # that is needed whole passes that on along its own links, and no chain of links is longer than this loop.
    for _ in readers:
        for hop, matched_columns in links:
            if (columns[hop.table], columns[hop.link.table]) not in matched_columns:
                columns[hop.link.table] = None
    return columns


def _obstacles(spec: ResolvedSpec, readers: Readers) -> Iterator[tuple[str, str]]:
    """Yield each reason why the spec cannot be sharded by entity, with another remedy than a higher limit."""
    no_limit = "give none"
    for section, components in (("inputs", spec.inputs), ("targets", spec.targets)):
        for name, component in components.items():
            if component.kind not in _BY_ENTITY | _OF_ITEMS:
                yield f"{section}.{name}: `{component.kind}` looks across entities", no_limit
    for name, kind in lookup_requests(spec):
        if kind == "events":
            yield f"tables.{name}: an aggregate for each item looks across entities", no_limit

    columns = partition_columns(spec, readers)
    if spec.samples and columns[spec.samples.table] is None:
        has_entity = _own_entity(readers, spec.samples.table) is not None
        remedy = "make the samples from a second table with the same `path`" if has_entity else no_limit
        yield "samples: a link leads to their table or gives them their entity", remedy
    for table, column in columns.items():
        if table is not SAMPLES and column is not None and set(spec.tables[table].min_rows) - {column}:
            yield f"tables.{table}.min_rows: counts rows across entities", no_limit
    for place in _rows_by_second_key(spec, readers):
        yield f"{place}: its table's `sample_key` looks across entities", no_limit


def fits_whole(spec: ResolvedSpec, readers: Readers, limit: Limit) -> bool:
    """Say whether the spec is prepared in one piece. Raise an error if it must be, and the limit is too low for that.

    Items and random cut-offs can be sharded, but are quicker in one piece where that fits.
    """
    obstacle = next(_obstacles(spec, readers), None)
    has_items = any(component.kind in _OF_ITEMS for component in spec.components.values())
    if obstacle is None and not has_items and not (spec.samples and spec.samples.random):
        return False
    needed = _OF_WHAT_IS_READ * sum(reader.source.memory_needed() for reader in readers.values())
    if obstacle is not None and needed > limit.size:
        reason, remedy = obstacle
        raise EventbatchError(
            f"{reason}, so it cannot be sharded by entity. It needs all tables in memory at once: about "
            f"{in_units(needed)}, and `memory_limit` is {in_units(limit.size)}. Raise the limit, or {remedy}."
        )
    return needed <= limit.size


def budget_beside(whole: Mapping[str | None, float], limit: Limit) -> float:
    """Return what a partition's own rows may cost, beside the tables that it has whole."""
    needed = sum(whole.values())
    if needed > limit.partition * 3 / 4:
        raise EventbatchError(
            f"tables.{max(whole, key=whole.__getitem__)}: cannot be sharded by entity, since links lead to it or give "
            "it its entity, or it has items or a `sample_key`. Every partition needs such tables whole, which "
            f"takes about {in_units(int(needed))}. Raise `memory_limit` to {in_units(int(needed * 2))}, or copy the "
            "linked columns into the table that uses them."
        )
    return limit.partition - needed

"""Check what is computed over windows of events: aggregates, and labels that look ahead."""

from collections.abc import Iterable, Mapping

from eventbatch.encode.encodings.base import Encoding
from eventbatch.encode.fields import Field
from eventbatch.errors import choices
from eventbatch.features.inputs import Columns
from eventbatch.join.table_options import Table
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec


def check_aggregate_places(spec: ResolvedSpec, values: Iterable[tuple[str, object]]) -> None:
    """Check that aggregates are only under `entity` or `items`. `values` has each value of the spec after its place."""
    entity_places: tuple[str, ...] = ()
    for name in spec.components:
        entity_places += (f"inputs.{name}.entity.", f"inputs.{name}.items.", f"targets.{name}.entity.")
    for place, value in values:
        if isinstance(value, Encoding) and value.aggregate and not place.startswith(entity_places):
            raise option_error(f"{place}.aggregate", "an aggregate is a field of the entity. List it under `entity`.")


def check_aggregates(spec: ResolvedSpec) -> None:
    """Check that each aggregate has events to read, and a cut-off if it counts back from one."""
    for place, aggregate in spec.aggregates:
        if aggregate.table not in spec.event_tables:
            known = choices(aggregate.table, spec.event_tables)
            raise option_error(place, f"{aggregate.table!r} is no table of events {known}")
        for column in aggregate.where.columns if aggregate.where else ():
            _check_tested_column(f"{place}.where", aggregate.table, column, spec)
        if aggregate.is_future or spec.has_cutoffs:
            continue
        if aggregate.window or aggregate.gap or aggregate.kind == "time_since_last":
            raise option_error(place, "counts back from the cut-off, and the samples have no `time`. Add one.")
    for name, fields in spec.fields.items():
        for field in fields:
            _check_per_id(field, spec, is_column=isinstance(spec.components[name], Columns))


def _check_tested_column(place: str, table: str, column: str, spec: ResolvedSpec) -> None:
    for hop in spec.schema.hops(table, column):
        if hop.link.many:
            raise option_error(place, f"needs one value for each row, and the link {hop.name!r} gives a list.")
        if hop.link.as_of == "cutoff":
            raise option_error(place, f"needs a fixed value, and the link {hop.name!r} is read as of the cut-off.")


def _check_per_id(field: Field, spec: ResolvedSpec, *, is_column: bool) -> None:
    """Check a field that has a value for each id of its encoding."""
    aggregate = field.per_id
    if aggregate is None:
        return
    is_label = field.is_label and field.use == "values"
    if not (is_column or is_label):
        raise option_error(field.place, f"`{aggregate.kind}` gives a vector. List it in a `columns` input.")
    if not field.encoding.gives_ids:
        raise option_error(
            field.place,
            f"`{aggregate.kind}` has a value for each id of {aggregate.column!r}, and `{field.encoding.kind}` gives "
            "no ids. Use `vocabulary`, `buckets` or `hash`.",
        )
    hops = spec.schema.hops(aggregate.table, aggregate.column or "")
    if is_label and any(hop.link.as_of == "cutoff" for hop in hops):
        raise option_error(field.place, "each row needs a fixed code here. Read it as of the event.")


def check_observed_until(tables: Mapping[str, Table]) -> None:
    """Check each `observed_until`, which is a time, or a column that holds one for each entity."""
    tables_without_time = [name for name, table in tables.items() if table.time is None]
    for name, table in tables.items():
        place = f"tables.{name}.observed_until"
        if table.observed_until is not None and not table.has_events:
            raise option_error(place, "applies only to events. Remove it.")
        if not table.observed_column:
            continue
        other_table, _ = table.observed_column
        if other_table not in tables_without_time:
            known = choices(other_table, tables_without_time)
            raise option_error(place, f"{other_table!r} is no table with a row for each entity {known}")
        if tables[other_table].sample_key != table.sample_key:
            raise option_error(place, f"{other_table!r} has other entities. Give both tables the same `sample_key`.")


def check_second_keys(spec: ResolvedSpec) -> None:
    """Check that there are samples for each `sample_key` to name, and that those are not made of such a table."""
    for name, table in spec.tables.items():
        if not table.sample_key:
            continue
        if spec.samples is None:
            raise option_error(f"tables.{name}.sample_key", "names a column of the samples. Add `samples`.")
        active_table = spec.samples.active and spec.samples.active.table
        for place, named in (("samples.table", spec.samples.table), ("samples.active.table", active_table)):
            if named == name:
                raise option_error(place, f"{name!r} has a `sample_key`. Name a table of the samples' own entity.")

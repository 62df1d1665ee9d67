"""Find the fields that read static rows, and check the keys that go with those rows or with grouped ones."""

from eventbatch.encode.fields import FieldSource, sources_of
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.tokens import Tokens
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec


def _static_sources_of(spec: ResolvedSpec, name: str) -> list[FieldSource]:
    part = spec.inputs[name]
    if not isinstance(part, Tokens) or part.events:
        return []
    sources = [source for source in sources_of(spec.fields[name]) if source.table and not source.windowed]
    return [source for source in sources if spec.tables[str(source.table)].static_rows]


def static_sources(spec: ResolvedSpec) -> list[FieldSource]:
    """List what the tokens of an entity read of tables with `static_rows`."""
    return [source for name in spec.inputs for source in _static_sources_of(spec, name)]


def _reads_timed_table(spec: ResolvedSpec, table: str | None, column: str) -> bool:
    return any(hop.is_timed for hop in spec.schema.hops(table, column))


def check_static_rows(spec: ResolvedSpec) -> None:
    """Every cut-off sees a static row, so nothing about it may become known at some time."""
    for name, table in spec.tables.items():
        if not table.static_rows:
            continue
        place = f"tables.{name}.static_rows"
        if not table.has_events:
            raise option_error(place, "applies only to events, which have an `entity` and a `time`. Remove it.")
        for key in ("recorded", "sample_key", "min_rows"):
            if getattr(table, key):
                raise option_error(place, f"does not go with `{key}`. Declare the table again for its static rows.")
        for key, column in spec.schema.structure(name):
            # A link that finds nothing gives no time, and its row would pass for a static one.
            is_linked_time = key == "time" and spec.schema.hops(name, column)
            if is_linked_time or _reads_timed_table(spec, name, column):
                raise option_error(place, f"does not go with a `{key}` that is read through a link, as {column!r} is.")

    for name, part in spec.inputs.items():
        for source in _static_sources_of(spec, name):
            assert isinstance(part, Tokens)
            if source.encoding.time or any(_reads_timed_table(spec, source.table, each) for each in source.columns):
                raise option_error(source.place, "needs a time, and static rows have none. Remove this field.")
            if part.first_only or part.missing == "error":
                key = "first_only" if part.first_only else "missing"
                raise option_error(f"inputs.{name}.{key}", "this value does not go with static rows. Remove it.")


def check_first_in_group(spec: ResolvedSpec) -> None:
    for name, fields in spec.fields.items():
        part = spec.inputs.get(name)
        event_tables = part.event_tables if isinstance(part, EventInput) else []
        for field in fields:
            for source in field.field_sources:
                is_grouped = source.table in event_tables and spec.tables[str(source.table)].group is not None
                if source.encoding.first_in_group and not (is_grouped and field.use == "values"):
                    raise option_error(
                        f"{source.place}.first_in_group",
                        "applies only to an input's columns of events, in a table with a `group`. Remove it.",
                    )

"""What the inputs share whose rows belong to no one entity: catalogues, candidates and graphs."""

from collections.abc import Iterable
from dataclasses import replace

from eventbatch.encode.encodings.keys import Keys
from eventbatch.encode.encodings.time_fields import Gap
from eventbatch.encode.fields import Field
from eventbatch.errors import choices
from eventbatch.features.inputs.base import CheckContext, Input
from eventbatch.features.inputs.fields import Encodings, table_fields
from eventbatch.join.lookup_tables import LookupKind
from eventbatch.options import option_error

FieldsByTable = dict[str, Encodings]
"""A table may have no fields."""


def lookup_fields(place: str, tables: FieldsByTable, kind: LookupKind) -> list[Field]:
    """List fields that are read from lookup tables."""
    fields = []
    for field in table_fields(place, tables, use=kind):
        source = replace(field.field_sources[0], view=kind)
        fields.append(replace(field, field_sources=(source,)))
    return fields


def key_field(place: str, column: str, table: str | None, *, use: str, counted: bool = False) -> Field:
    """Make a field for a column of keys. It gives no tensor, but makes the pipeline read the column."""
    return Field.of(place, column, Keys(counted=counted), table, use=use)


def check_keyed(place: str, table: str, context: CheckContext) -> None:
    if len(context.tables[table].key or ()) != 1:
        raise option_error(place, f"{table!r} needs a `key` of one column here. Give it one.")


class WholeTableInput(Input):
    def _check_lookup_fields(self, place: str, tables: Iterable[str], name: str, context: CheckContext) -> None:
        for table in tables:
            if table not in context.tables:
                raise option_error(f"{place}.{table}", f"there is no such table {choices(table, context.tables)}")
        others = {field.key: field for own, fields in context.fields.items() if own != name for field in fields}
        for field in context.fields[name]:
            if isinstance(field.time_delta, Gap):
                raise option_error(field.place, "a gap is between the events of a history. Use `age`.")
            if field.time_delta and field.encoding.learns and field.key in others:
                raise option_error(
                    field.place, f"cannot share its fit with {others[field.key].place}. Give it its own."
                )

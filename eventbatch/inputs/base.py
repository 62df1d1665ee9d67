"""What every input and target offers, and how they list their fields."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Self

import pydantic

from eventbatch.backend.protocol import Array
from eventbatch.encodings import AnyEncoding
from eventbatch.encodings.base import UnpinnableError
from eventbatch.errors import choices
from eventbatch.fitting.state import State
from eventbatch.histories.selection import Site
from eventbatch.options import Options, refusal
from eventbatch.relations.tables import Table
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field, Space

if TYPE_CHECKING:
    from eventbatch.inputs.events import Input

Encodings = dict[str, AnyEncoding]
EncodingsByTable = dict[str, Annotated[Encodings, pydantic.Field(min_length=1)]]


@dataclass(frozen=True)
class Surroundings:
    """The rest of the spec, for the checks that need it."""

    tables: Mapping[str, Table]
    inputs: Mapping[str, "Input"]
    fields: Mapping[str, Sequence[Field]]
    has_cutoffs: bool

    def check_tables(self, place: str, names: Iterable[str], *, timed: bool | None) -> None:
        for name in names:
            if name not in self.tables:
                raise refusal(f"{place}.{name}", f"there is no such table {choices(name, self.tables)}")
            table = self.tables[name]
            if table.entity_column is None or (timed is not None and table.has_events != timed):
                raise refusal(
                    f"{place}.{name}",
                    "`events` takes tables with a `time` and an `entity`, and `entity` those with one `key` column.",
                )

    def refuse_several(self, fields: Iterable[Field], consequence: str, *, by_event: bool = True) -> None:
        """Refuse fields with several values for an event, as far as a spec shows: only the data shows a list."""
        for field in fields:
            for origin in field.origins:
                table = self.tables.get(origin.table or "")
                if origin.encoding.gives_pieces:
                    raise refusal(
                        origin.place, f"`{origin.encoding.kind}` gives several ids for a value, {consequence}"
                    )
                if by_event and table and table.group is not None and origin.column is not None:
                    raise refusal(origin.place, f"`group` gives an event several of these values, {consequence}")


class Component(Options):
    """An input or a target."""

    kind: str

    @abstractmethod
    def fields(self, name: str) -> list[Field]:
        """List the fields of the component called `name`, with named encoders and id spaces not yet looked up."""

    def check(self, name: str, around: Surroundings) -> None:
        """Refuse what makes no sense beside the rest of the spec."""

    def fit(self, name: str, site: Site, fit_rows: Array) -> None:
        """Fit what is made of other fields' ids."""

    def pinned(self, name: str, fields: Sequence[Field], state: State) -> Self:
        """Return options that hold what `fit` learned. Each encoding does so for its own."""
        if any(not field.origins and field.use != "field_ids" for field in fields):
            raise UnpinnableError
        return self

    def _refuse_given(self, keys: Iterable[str], reason: str) -> None:
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].get_default(call_default_factory=True):
                raise refusal(key, reason)


def read_by_row(tables: EncodingsByTable) -> list[str]:
    """Name the tables that have a field which is no aggregate."""
    return [table for table, fields in tables.items() if not all(each.aggregate for each in fields.values())]


def table_fields(place: str, tables: EncodingsByTable, *, use: str = "values") -> list[Field]:
    return [
        Field.of(f"{place}.{table}.{name}", name, encoding, table, use=use)
        for table, fields in tables.items()
        for name, encoding in fields.items()
    ]


def sample_fields(place: str, fields: Encodings, *, use: str = "values") -> list[Field]:
    return [Field.of(f"{place}.{name}", name, encoding, SAMPLES, use=use) for name, encoding in fields.items()]


def merged_by_name(fields: Iterable[Field]) -> list[Field]:
    """One name under several tables is one column, with one encoder."""
    merged: dict[str, Field] = {}
    for field in fields:
        first = merged.get(field.name)
        if first and (first.encoding.settings(), first.lapse) != (field.encoding.settings(), field.lapse):
            raise refusal(field.place, NAME_IS_TAKEN)
        merged[field.name] = replace(first, table=None, origins=first.origins + field.origins) if first else field
    return list(merged.values())


NAME_IS_TAKEN = (
    "this name is used above. Only event tables can share a field, and with equal encodings. "
    "To keep the two apart, rename one and give it a `column`."
)


def refuse_repeated_names(fields: Iterable[Field]) -> None:
    seen = set[str]()
    for field in fields:
        if field.name in seen:
            raise refusal(field.place, NAME_IS_TAKEN)
        seen.add(field.name)


def in_spaces(fields: Iterable[Field], shared: str | None, *, is_label: bool = False) -> list[Field]:
    """Put each field in the shared id space, or else in one of its own. A label's own has no special ids."""

    def space(field: Field) -> Space:
        return Space.named(shared) if shared is not None else Space(field.place, ()) if is_label else Space(field.place)

    return [replace(field, space=space(field), is_label=is_label) for field in fields]


def used_as(use: str, fields: Iterable[Field]) -> list[Field]:
    return [field for field in fields if field.use == use]

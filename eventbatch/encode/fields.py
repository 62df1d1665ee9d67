"""`Field`: one line of a spec, such as `amount: zscore`, with all that the stages need to know about it.

Inputs and targets list their fields. Reading, fitting and encoding then work on fields alone, whatever their kinds.
A `place` is the path of a key in the spec, such as `inputs.history.events.payments.amount`, and starts every error.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from eventbatch.backend.special_ids import ROLES
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.encodings.base import Encoding
from eventbatch.encode.encodings.named import Named, as_used, check_use
from eventbatch.encode.encodings.time_fields import TimeDelta
from eventbatch.errors import choices
from eventbatch.join.lookup_tables import LookupKind, LookupName
from eventbatch.options import option_error


@dataclass(frozen=True)
class FieldSource:
    """Where a field's values come from in one table. A field that several event tables share has several sources."""

    table: str | None
    name: str
    encoding: Encoding
    place: str
    aggregate: Aggregate | None = None
    """If set, the column is one that is computed for the samples, or for the items of a lookup table."""
    known_at: str | None = None
    view: LookupKind | None = None
    """If set, the values are those of a lookup table, and are not joined to the samples' entities."""
    per_id: Aggregate | None = None
    """If set, a batch does not show the column's ids. It has this aggregate of the rows with each id."""

    @property
    def windowed(self) -> Aggregate | None:
        """What it computes over a window, whether before it is encoded or afterwards."""
        return self.aggregate or self.per_id

    @cached_property
    def lookup_name(self) -> LookupName | None:
        return None if self.view is None or self.table is None else (self.table, self.view)

    @cached_property
    def column(self) -> str | None:
        """The column that holds the values. A field that is made of the time has none."""
        if self.aggregate:
            return str(self.aggregate)
        if self.encoding.time:
            return None
        return self.encoding.column or self.name

    @cached_property
    def by(self) -> str | None:
        """The column whose groups are fitted separately, for the encodings that have such an option."""
        return vars(self.encoding).get("by")

    @property
    def columns(self) -> list[str]:
        """The columns to read from the table's file or frame."""
        own = None if self.aggregate else self.column
        return [name for name in (own, self.by, self.known_at) if name is not None]


@dataclass(frozen=True)
class Space:
    """Which id space a field's ids are in."""

    key: str
    roles: tuple[str, ...] = ROLES
    name: str | None = None
    """Its name under the spec's `id_spaces`, if it is shared."""

    @classmethod
    def named(cls, name: str) -> "Space":
        return cls(f"id_spaces.{name}", name=name)


@dataclass(frozen=True)
class Field:
    name: str
    place: str
    table: str | None
    """None for the samples, and where there are several."""
    encoding: Encoding
    field_sources: tuple[FieldSource, ...]
    key: str
    """Names the encoder in the fitted state. Fields with one key share one fit, and in one space one block."""
    space: Space | None = None
    use: str = "values"
    """What its input or target does with it."""
    is_label: bool = False

    @classmethod
    def of(cls, place: str, name: str, encoding: Encoding, table: str | None, *, use: str = "values") -> "Field":
        """Make a field with one source. An aggregate has a value for each sample, so it belongs to the samples."""
        aggregate = None if table is None else encoding.aggregate_of(table, name)
        field = cls(name, place, table, encoding, (FieldSource(table, name, encoding, place),), key=place, use=use)
        return field if aggregate is None else field.computed_as(aggregate)

    def computed_as(self, aggregate: Aggregate) -> "Field":
        """Make the field an aggregate. One that goes by ids needs them first, so its source is the table's column."""
        source = self.field_sources[0]
        if aggregate.is_per_id:
            source = replace(source, table=aggregate.table, per_id=aggregate)
        else:
            source = replace(source, table=None, aggregate=aggregate)
        return replace(self, table=source.table, field_sources=(source,))

    @property
    def per_id(self) -> Aggregate | None:
        return self.field_sources[0].per_id if self.field_sources else None

    @cached_property
    def time_delta(self) -> TimeDelta | None:
        return self.encoding.time if isinstance(self.encoding.time, TimeDelta) else None

    def settings(self) -> object:
        """Return what fields must agree on in order to share an encoder."""
        return self.encoding.settings(), self.time_delta and (self.time_delta.unit, self.time_delta.soft_log)

    def field_source(self, table: str | None) -> FieldSource | None:
        """Return the field's source in a table, if it has one there."""
        for source in self.field_sources:
            if source.table == table:
                return source
        return None

    def resolved(self, encoders: Mapping[str, Encoding], roles: Mapping[str, tuple[str, ...]]) -> "Field":
        """Put the spec's named encoders and id spaces in place of their names."""
        field = self
        if isinstance(self.encoding, Named):
            field = self._with_named_encoder(self.encoding.encoder, encoders)
        if not field.encoding.gives_ids:
            return replace(field, space=None)

        space = self.space
        if space is None or space.name is None:
            return field
        if self.field_sources and not isinstance(self.encoding, Named):
            # Inputs that share a space also share the block of a (table, name).
            tables = "+".join(source.table or "" for source in self.field_sources)
            field = replace(field, key=f"{space.key}.{tables}.{self.name}")
        return replace(field, space=replace(space, roles=(*ROLES, *roles[space.name])))

    def _with_named_encoder(self, name: str, encoders: Mapping[str, Encoding]) -> "Field":
        if name not in encoders:
            raise option_error(f"{self.place}.encoder", f"there is no encoder {name!r} {choices(name, encoders)}")
        sources = []
        for source in self.field_sources:
            check_use(encoders[name], source.encoding, source.place)
            sources.append(replace(source, encoding=as_used(encoders[name], source.encoding)))
        return replace(self, encoding=sources[0].encoding, field_sources=tuple(sources), key=f"encoders.{name}")


def sources_of(fields: Iterable[Field]) -> list[FieldSource]:
    """List the sources of all these fields."""
    return [source for field in fields for source in field.field_sources]

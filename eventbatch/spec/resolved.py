"""A spec with what follows from it worked out. The checks, the stages and the tools read this, and not the `Spec`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from eventbatch.encode.encodings import AnyEncoding
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import Field, FieldSource, sources_of
from eventbatch.features.inputs import AnyInput
from eventbatch.features.inputs.base import Component
from eventbatch.features.targets import AnyTarget, TimeToEvent
from eventbatch.features.targets.base import InputTarget
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Schema
from eventbatch.join.table_options import Table


@dataclass(frozen=True, eq=False)
class ResolvedSpec:
    """Made by `resolve(spec)`. The attributes are the spec's keys, and each property is worked out once."""

    tables: dict[str, Table]
    samples: Samples | None
    include_cutoff: bool
    inputs_until: int | str | None
    fit_splits: tuple[str, ...]
    """Empty where the samples have no splits."""
    encoders: dict[str, AnyEncoding]
    id_space_roles: Mapping[str, tuple[str, ...]]
    """The special ids that each shared id space adds."""
    inputs: dict[str, AnyInput]
    targets: dict[str, AnyTarget]
    pinned: Mapping[str, str]
    """The fitted encoders that the spec holds as text, by `Field.key`."""

    @cached_property
    def schema(self) -> Schema:
        """The tables and the links between them."""
        return Schema(self.tables, self.samples)

    @cached_property
    def event_tables(self) -> list[str]:
        """The names of the tables that have both an entity and a time."""
        return [name for name, table in self.tables.items() if table.has_events]

    @cached_property
    def has_cutoffs(self) -> bool:
        """Whether the samples have cut-offs. Without them, a sample sees its entity's whole history."""
        return self.samples is not None and self.samples.has_cutoffs

    @cached_property
    def counts_ticks(self) -> bool:
        """Whether the clock counts ticks, and so is no date."""
        sources = [self.samples, *self.tables.values()]
        return any(source is not None and source.time_unit == "ticks" for source in sources)

    @cached_property
    def sees_own_time(self) -> bool:
        """Whether a sample's history reaches the time of the row that the sample is made of."""
        if self.samples is None:
            return False
        if self.include_cutoff:
            return self.samples.shift >= 0
        return self.samples.shift > 0

    @cached_property
    def components(self) -> dict[str, Component]:
        """The inputs and then the targets, by name."""
        return {**self.inputs, **self.targets}

    @cached_property
    def fields(self) -> dict[str, list[Field]]:
        """The fields of each input and target, with shared encoders and id spaces filled in."""
        fields = {}
        for name, component in self.components.items():
            fields[name] = [field.resolved(self.encoders, self.id_space_roles) for field in component.fields(name)]
        return fields

    @cached_property
    def all_fields(self) -> list[Field]:
        """The fields of all inputs and targets, in one list."""
        return [field for fields in self.fields.values() for field in fields]

    @cached_property
    def field_sources(self) -> list[FieldSource]:
        """What all fields read, with one element for each field and table."""
        return sources_of(self.all_fields)

    @cached_property
    def input_field_sources(self) -> list[FieldSource]:
        """What the inputs' fields read."""
        input_fields = [field for name in self.inputs for field in self.fields[name]]
        return sources_of(input_fields)

    @cached_property
    def aggregates(self) -> list[tuple[str, Aggregate]]:
        """All that is computed over windows, each after its place in the spec."""
        placed = [(source.place, source.windowed) for source in self.field_sources if source.windowed]
        for name, target in self.targets.items():
            if isinstance(target, TimeToEvent) and not self.fields[name]:
                placed.append((f"targets.{name}", target.aggregate))
        return placed

    @cached_property
    def computes_columns(self) -> bool:
        """Whether any field reads a column that is computed as of the cut-off: an aggregate, or a label's outcome."""
        return any(source.aggregate or source.known_at is not None for source in self.field_sources)

    @cached_property
    def item_event_tables(self) -> set[str]:
        """The tables that the aggregates of candidates and catalogues are made of."""
        return {source.aggregate.table for source in self.field_sources if source.aggregate and source.view}

    def second_key_of(self, source: FieldSource) -> list[str]:
        """List the samples' columns, other than their entity, that choose which rows a field reads."""
        table = (source.aggregate or source).table
        if table is None or table not in self.tables or source.view is not None or self.samples is None:
            return []
        return [column for column in self.tables[table].sample_key or () if column != self.samples.entity]

    def shown_columns(self, table: str) -> list[str]:
        """List the columns of a table that inputs read, and that no cut-off changes. A shuffle of ties goes by them."""
        columns = []
        for source in self.input_field_sources:
            if source.table == table:
                columns += source.columns
            if source.windowed and source.windowed.table == table:
                columns += source.windowed.columns
        return list(self.schema.fixed(table, columns))

    def sources_of(self, *, labels: bool) -> list[FieldSource]:
        """List what the labels read, or what all other fields read."""
        fields = [field for field in self.all_fields if field.is_label == labels]
        return sources_of(fields)

    def owner_of(self, name: str) -> str:
        """Return the input or target whose fields describe the ids under `name`.

        That is `name` itself, but for a target such as `masked`, whose labels are the ids of its input.
        """
        target = self.targets.get(name)
        if isinstance(target, InputTarget) and target.has_input_ids:
            return target.input
        return name

"""`tokens`: one stream of ids for each sample, of its events, or of its entity's values and dated facts."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Versions
from eventbatch.backend.device_ragged import run_starts, spelled_out
from eventbatch.backend.event_ranges import UNDATED
from eventbatch.backend.randomness import mix64
from eventbatch.encode.conversion import column_of, groups_of
from eventbatch.encode.encodings.time_fields import Gap
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError
from eventbatch.features.histories.missing_values import complete_events
from eventbatch.features.histories.timeline import TableEvents, Timeline, merge_tables
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import (
    Encodings,
    EncodingsByTable,
    check_distinct_names,
    read_by_row,
    sample_fields,
    table_fields,
    used_as,
)
from eventbatch.features.inputs.streams import Stream
from eventbatch.join.database import Database
from eventbatch.join.ties import hash_values
from eventbatch.options import option_error


def _repeats(field: Field, database: Database) -> Array:
    """Flag the rows whose entity had the same value before.

    "Before" goes by when a row became known. Otherwise a row that a sample cannot see could remove one that it can.
    """
    backend = database.backend
    rows = database.tables[field.table]
    source = field.field_sources[0]
    column = spelled_out(column_of(source, database), backend)
    if isinstance(column, Versions):
        raise EventbatchError(f"{field.place}: `first_only` needs a fixed value. Read it as of the event.")
    hashes = hash_values(column, backend)
    groups = groups_of(source, database)
    if groups is not None:
        hashes = mix64(hashes) ^ hash_values(groups, backend)
    hashes = hashes.view(np.int64)

    order = backend.xp.arange(len(rows)) if rows.order is None else rows.order
    sort_keys = [key[order] for key in (rows.entities, hashes, rows.known, rows.times) if key is not None]
    order = order[backend.argsort(*sort_keys)]
    repeats = backend.xp.empty(len(rows), np.bool_)
    repeats[order] = ~run_starts(rows.entities[order], hashes[order], backend=backend)
    return repeats


class Tokens(Stream):
    """This input gives one stream of ids for each sample, in which an event is a token for each of its fields.

    All fields share one numbering of ids, with a block for each field of each table.
    """

    kind: Literal["tokens"] = "tokens"
    entity: EncodingsByTable = pydantic.Field(default_factory=dict)
    """These fields, listed by table, describe the entity, in place of `events`.

    A table with a `time` gives the facts that are known at the cut-off. Each value counts as an event.
    """
    sample: Encodings = pydantic.Field(default_factory=dict)
    """These fields read the samples' own columns, in place of `events`."""
    first_only: bool = False
    """If true, only the first of an entity's facts with the same value is kept."""

    @pydantic.model_validator(mode="after")
    def _check_sections(self) -> Self:
        if self.events and (self.entity or self.sample):
            raise ValueError("give either `events`, or `entity` or `sample`. Make two inputs of them.")
        if self.events:
            self._forbid(["first_only"], "applies only to the dated facts of an `entity`. Remove it.")
        else:
            self._forbid(["window", "stride"], "applies only to `events`. Remove it.")
        return self

    @property
    def has_history(self) -> bool:
        return True

    @property
    def _timeline_tables(self) -> list[str]:
        return [*self.events, *read_by_row(self.entity)]

    @property
    def _is_per_sample(self) -> bool:
        """Whether it has values that belong to a sample and not to its entity: the samples' columns, or aggregates."""
        encodings = [encoding for fields in self.entity.values() for encoding in fields.values()]
        return bool(self.sample) or any(encoding.aggregate for encoding in encodings)

    def _token_fields(self, place: str) -> list[Field]:
        entity = table_fields(f"{place}.entity", self.entity, use="tokens")
        return super()._token_fields(place) + entity + sample_fields(f"{place}.sample", self.sample, use="tokens")

    def check(self, name: str, context: CheckContext) -> None:
        context.check_tables(f"inputs.{name}.entity", self.entity, timed=None)
        if not self._is_per_sample:
            context.check_one_key(f"inputs.{name}.entity", self.entity)
        super().check(name, context)
        # An aggregate is a field of the sample, and is known by its name alone.
        check_distinct_names(f for f in used_as("tokens", context.fields[name]) if f.table is None)
        has_facts = any(context.tables[table].has_events for table in self._timeline_tables)
        if self.first_only and not has_facts:
            raise option_error(f"inputs.{name}.first_only", "its tables have no dated facts to repeat. Remove it.")
        if self._is_per_sample and has_facts:
            key, what = ("sample", "does") if self.sample else ("entity", "aggregates do")
            raise option_error(f"inputs.{name}.{key}", f"{what} not go with dated facts. Make another input of it.")
        if self.events:
            return
        for field in context.fields[name]:
            if isinstance(field.time_delta, Gap):
                raise option_error(field.place, "a gap is between events, and these are an entity's facts. Use `age`.")
            if field.time_delta and field.use == "tokens" and self.first_only:
                raise option_error(field.place, "an age has no first value. List it under `columns`.")

    def _fields_by_table(self, name: str, context: BuildContext) -> list[list[Field]]:
        if self.events:
            return super()._fields_by_table(name, context)
        return [[field] for field in used_as("tokens", context.fields[name])]

    def _timeline(self, name: str, context: BuildContext) -> Timeline:
        if self.events:
            return super()._timeline(name, context)
        tables = [self._events_of_field(field, context) for field in used_as("tokens", context.fields[name])]
        by_table = self.order == "fields"
        if self._is_per_sample:
            return merge_tables(tables, len(context.database.samples), context.database.backend, by_table=by_table)
        return context.merged(tables, by_table=by_table)

    def _events_of_field(self, field: Field, context: BuildContext) -> TableEvents:
        """Make each value of a field an event of its own, even where its table groups rows."""
        database = context.database
        events = TableEvents.of(field.table, database, per_sample=self._is_per_sample)
        events = replace(events, groups=None)
        static_entities = database.tables[field.table].static_entities
        if static_entities is not None:
            undated = database.backend.xp.full(events.row_count, UNDATED, np.int64)
            events = TableEvents(field.table, events.row_count, None, static_entities, undated)
        if self.first_only and database.tables[field.table].times is not None:
            events = events.without(_repeats(field, database), database.backend)
        if self.missing == "skip_event":
            events = complete_events(events, [field], context.encoders)
        return events

    def _owners(self, context: BuildContext) -> Array:
        if self._is_per_sample:
            return context.database.backend.xp.arange(len(context.database.samples))
        return super()._owners(context)

"""`composite`: one id for each row's tuple of encoded fields."""

from collections.abc import Sequence
from typing import Literal, Self, cast

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.special_ids import MISSING
from eventbatch.encode.encodings.base import Encoded, encoded_ids
from eventbatch.encode.encodings.tuples import TupleEncoder, Tuples, Value
from eventbatch.encode.fields import Field
from eventbatch.encode.fit_data import TupleFitData
from eventbatch.encode.state import FittedState
from eventbatch.encode.tuples import ONE_OF_EACH, TupleMembers
from eventbatch.encode.visible_rows import VisibleRows
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.histories.timeline import TableEvents, Timeline
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import table_fields, used_as
from eventbatch.features.inputs.streams import Stream
from eventbatch.options import Count, option_error

_Rows = tuple[tuple[Value, ...], ...]


def _tuple_field(fields: Sequence[Field]) -> Field:
    """Return the field of the tuples. That of any gap tokens comes before it."""
    return used_as("tokens", fields)[-1]


class Composite(Stream):
    """This input gives one stream of ids for each sample, with one id for each row's combination of fields."""

    kind: Literal["composite"] = "composite"
    top_k: Count | None = None
    """At most this many of the commonest combinations get an id. The others are unknown."""
    required: tuple[str, ...] = ()
    """A row is dropped if it lacks one of these fields. In other fields, missing is a value like any other."""
    vocabulary: _Rows | dict[str, _Rows] | None = None
    """These combinations get the ids, in this order, in place of the commonest.

    List them by table if there are several tables.
    """

    @pydantic.model_validator(mode="after")
    def _check_tuples(self) -> Self:
        self._forbid(["missing"], "a tuple takes a missing value as one of its own. Use `required`.")
        names = dict.fromkeys(name for fields in self.events.values() for name in fields)
        for name in self.required:
            if name not in names:
                raise option_error("required", f"there is no field {name!r} {choices(name, names)}")
        if self._given is not None:
            self._check_vocabulary(self._given)
        if not self.events:
            raise option_error("events", "is empty. Fill it.")
        return self

    def _check_vocabulary(self, tuples_by_table: dict[str, _Rows]) -> None:
        if self.top_k:
            raise option_error("top_k", "a given `vocabulary` is kept whole. Remove one of them.")
        if isinstance(self.vocabulary, tuple) and len(self.events) != 1:
            raise option_error("vocabulary", "there are several tables, so give each table's tuples under its name.")
        if self.events and not tuples_by_table:
            raise option_error("vocabulary", "is empty. Fill it.")
        for table, tuples in tuples_by_table.items():
            if table not in self.events:
                raise option_error(f"vocabulary.{table}", f"this input has no such table {choices(table, self.events)}")
            fields = self.events[table]
            if not tuples or any(len(values) != len(fields) for values in tuples):
                raise option_error("vocabulary", f"list tuples with a value for each of: {', '.join(fields)}.")

    @property
    def _given(self) -> dict[str, _Rows] | None:
        """The given `vocabulary`, by table."""
        if isinstance(self.vocabulary, tuple):
            return dict.fromkeys(self.events, self.vocabulary)
        return self.vocabulary

    def _token_fields(self, place: str) -> list[Field]:
        """The spec's fields are the members of the tuple. The tuple is one more field, and gives the tokens."""
        encoding = Tuples(top_k=self.top_k, required=self.required, given=self._given)
        table = next(iter(self.events)) if len(self.events) == 1 else None
        tuples = Field("tuple", place, table, encoding, (), place, use="tokens")
        return [*table_fields(f"{place}.events", self.events, use="members"), tuples]

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        for field in used_as("members", context.fields[name]):
            if field.time_delta:
                raise option_error(field.place, "depends on the sample, and a tuple may not. List it under `columns`.")
        context.check_single_values(used_as("members", context.fields[name]), ONE_OF_EACH, by_event=False)

    def _members(self, name: str, context: BuildContext) -> TupleMembers:
        by_table: dict[str | None, list[Field]] = {table: [] for table in self.events}
        for member in used_as("members", context.fields[name]):
            if context.encoders.has_versions(member):
                raise EventbatchError(f"{member.place}: a tuple needs a fixed value. Read it as of the event.")
            if member.table in by_table:
                by_table[member.table].append(member)
        return TupleMembers(by_table, context.encoders)

    def _missing_required(self, members: TupleMembers, table: str) -> list[Array]:
        """For each required field of the table, flag the rows without it."""
        return [members.ids(member) == MISSING for member in members.by_table[table] if member.name in self.required]

    def tuples_to_fit(self, name: str, context: BuildContext, fit_rows: Array) -> list[TupleFitData]:
        field = _tuple_field(context.fields[name])
        members = self._members(name, context)
        if field.key in context.encoders.state.encoders:
            return []
        seen: dict[str | None, Sequence[Array]] = {}
        visible_rows = VisibleRows(context.database, fit_rows)
        for table in self.events:
            is_fitted = visible_rows.visible(table)
            for is_missing in self._missing_required(members, table):
                is_fitted = is_fitted & ~is_missing
            rows = context.database.backend.xp.flatnonzero(is_fitted)
            seen[table] = [members.ids(member)[rows] for member in members.by_table[table]]
        return [members.data_to_fit(field, seen)]

    def pinned(self, name: str, fields: Sequence[Field], state: FittedState) -> Self:
        if self.vocabulary is not None:
            return self
        field = _tuple_field(fields)
        vocabulary = cast(TupleEncoder, state.encoders[field.key]).examples()
        return self.model_copy(update={"vocabulary": vocabulary, "top_k": None})

    def _fields_by_table(self, name: str, context: BuildContext) -> list[list[Field]]:
        return [[_tuple_field(context.fields[name])]] * len(self.events)

    def encoded(self, name: str, context: BuildContext, field: Field, table: str | None) -> Encoded:
        members = self._members(name, context)
        member_ids = [members.ids(member) for member in members.by_table[table]]
        return encoded_ids(members.find(field, table, member_ids))

    def _timeline(self, name: str, context: BuildContext) -> Timeline:
        if not self.required:
            return super()._timeline(name, context)
        database = context.database
        members = self._members(name, context)
        tables = []
        for table in self.events:
            events = TableEvents.of(table, database)
            for is_missing in self._missing_required(members, table):
                events = events.without(is_missing, database.backend, whole_events=False)
            tables.append(events)
        return context.merged(tables)

"""What `tokens`, `nested` and `composite` share: events that are made of ids in one space."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
import pydantic

from eventbatch.backend import output_groups
from eventbatch.backend.array_types import Array
from eventbatch.backend.output_groups import Output
from eventbatch.backend.sources import Stored
from eventbatch.backend.special_ids import ROLES
from eventbatch.encode.encodings.field_names import FieldName
from eventbatch.encode.fields import Field, Space, sources_of
from eventbatch.features.histories.clipping import Caps
from eventbatch.features.histories.missing_values import MissingPolicy, complete_events
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.timeline import TableEvents, Timeline
from eventbatch.features.histories.token_ids import computed_ids, select_tokens, stored_ids
from eventbatch.features.inputs.base import BuildContext, CheckContext, Input
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.fields import EncodingsByTable, in_spaces, merged_by_name, table_fields, used_as
from eventbatch.features.memory_costs import Cost, Sizes
from eventbatch.options import Count, option_error

_MOST_FIELDS = 2**16
_HELD_BYTES_OF_A_TOKEN = 10
_WORKING_BYTES_OF_A_TOKEN = 20
_BYTES_OF_AN_EXTRA = 10


class TokenInput(EventInput):
    missing: MissingPolicy = "emit"
    """A missing value gives the missing id under `emit`, and no token under `omit`.

    With `skip_event` its whole event is left out, and with `error` it is refused.
    """
    max_tokens: Count | None = None
    """A sample has at most this many tokens, markers included. Whole events are kept, unless not even one fits."""
    max_event_tokens: Count | None = None
    """An event has at most this many tokens."""
    keep_event_tokens: Literal["first", "last"] = "first"
    """An event that has too many tokens keeps those at this end."""
    columns: EncodingsByTable = pydantic.Field(default_factory=dict)
    """These fields, listed by table, come beside the ids as `values` and `present`, and are no tokens.

    Use them for numbers and times.
    """
    field_id_space: str | None = None
    """The extra `field_ids` is numbered in this one of the spec's `id_spaces`.

    By default it has a numbering of its own.
    """

    possible_extras: ClassVar[tuple[str, ...]] = (*EventInput.possible_extras, "table", "field_ids", "value_positions")

    @pydantic.model_validator(mode="after")
    def _check_tokens(self) -> Self:
        if self.stride and self.max_tokens:
            raise option_error("stride", "`max_tokens` would drop events between the tiles. Use `max_event_tokens`.")
        if not self.max_event_tokens:
            self._forbid(["keep_event_tokens"], "applies only with `max_event_tokens`. Add that, or remove this.")
        if "field_ids" not in self.extras:
            self._forbid(["field_id_space"], "applies only with `extras: [field_ids]`. Add that, or remove this.")
        for table in self.columns:
            if table not in self._timeline_tables:
                raise option_error(f"columns.{table}", "this input has no tokens of this table.")
        return self

    @property
    def _roles(self) -> tuple[str, ...]:
        """The special ids that it needs in its id space, beside the usual ones."""
        return ()

    def _token_fields(self, place: str) -> list[Field]:
        return table_fields(f"{place}.events", self.events, use="tokens")

    def _gap_fields(self, place: str) -> list[Field]:
        """List the field of its gap tokens, if it has them."""
        return []

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}"
        if self.id_space is None:
            space = Space(place, roles=tuple(dict.fromkeys(ROLES + self._roles)))
        else:
            space = Space.named(self.id_space)

        fields = []
        for field in self._gap_fields(place) + self._token_fields(place):
            fields.append(replace(field, space=space) if field.use == "tokens" else field)
        fields += in_spaces(merged_by_name(table_fields(f"{place}.columns", self.columns)), None)
        if "field_ids" in self.extras:
            fields += self._field_names(place, used_as("tokens", fields))
        return fields

    def _field_names(self, place: str, tokens: Sequence[Field]) -> list[Field]:
        """For `field_ids`, the name of each field of tokens is a field too, with one id."""
        space = Space(f"{place}.field_ids") if self.field_id_space is None else Space.named(self.field_id_space)
        keys = [f"{space.key}.names.{field.table or ''}.{field.name}" for field in tokens]
        return [
            Field(field.name, f"{field.place}.name", field.table, FieldName(), (), key, space, use="field_ids")
            for field, key in zip(tokens, keys, strict=True)
        ]

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        fields = [field for field in context.fields[name] if field.use in ("tokens", "members")]
        if not 0 < len(fields) <= _MOST_FIELDS:
            raise option_error(
                f"inputs.{name}.events", f"name at least one table, and at most {_MOST_FIELDS:,} fields."
            )
        for field in fields:
            if not field.encoding.gives_ids:
                raise option_error(
                    field.place,
                    f"`{field.encoding.kind}` gives numbers, and tokens are ids. "
                    "Use `buckets` or `vocabulary`, or list it under `columns`.",
                )
        for role in self._roles:
            space = used_as("tokens", fields)[0].space
            if space and role not in space.roles:
                raise option_error(
                    f"inputs.{name}.markers", f"{space.key} has no role {role!r}. Add it to its `roles`."
                )

    def memory_cost(self, fields: Sequence[Field], inputs: Mapping[str, Input], sizes: Sizes) -> Cost:
        """The tokens of all fields are put in order together, and each event has its own copy of linked ones."""
        counted = filter(None, map(sizes.values, sources_of(used_as("tokens", fields))))
        tokens = sum((counts.of_rows + counts.of_samples for counts in counted), 0.0)
        held = _HELD_BYTES_OF_A_TOKEN + _BYTES_OF_AN_EXTRA * len({"field_ids", "value_positions"} & set(self.extras))
        return super().memory_cost(fields, inputs, sizes) + Cost(held * tokens, _WORKING_BYTES_OF_A_TOKEN * tokens)

    def _caps(self) -> Caps:
        return replace(super()._caps(), max_tokens=self.max_tokens)

    def _fields_by_table(self, name: str, context: BuildContext) -> list[list[Field]]:
        """List the fields of tokens for each of the timeline's tables."""
        fields = used_as("tokens", context.fields[name])
        return [[field for field in fields if field.table == table] for table in self.events]

    def _timeline(self, name: str, context: BuildContext) -> Timeline:
        if self.missing != "skip_event":
            return super()._timeline(name, context)
        database = context.database
        tables = []
        for table, fields in zip(self.events, self._fields_by_table(name, context), strict=True):
            tables.append(complete_events(TableEvents.of(table, database), fields, context.encoders))
        return context.merged(tables)

    def _add_tokens(self, name: str, selection: Selection, context: BuildContext) -> Selection:
        tokens = select_tokens(
            selection.timeline,
            self._fields_by_table(name, context),
            partial(self.encoded, name, context),
            context.encoders,
            missing=self.missing,
            max_event_tokens=self.max_event_tokens,
            keeps_last=self.keep_event_tokens == "last",
        )
        return replace(selection, tokens=tokens)

    def _tokens(self, name: str, context: BuildContext, markers: output_groups.Markers) -> output_groups.Tokens:
        """Describe the tensor `ids`."""
        selection = context.selections[name]
        assert selection.tokens
        return output_groups.Tokens(
            ("inputs", name, "ids"),
            stored_ids(selection.tokens, context.encoders),
            np.dtype(self.id_dtype),
            computed_ids(selection, context.encoders),
            markers,
            trims_front=self.keep == "last",
        )

    def _token_extras(self, name: str, context: BuildContext) -> list[Output]:
        """Describe the tensors `field_ids` and `value_positions`, as far as `extras` names them."""
        tokens = context.selections[name].tokens
        assert tokens
        extras: dict[str, Array] = {}
        if "field_ids" in self.extras:
            names = {(field.table, field.name): field for field in used_as("field_ids", context.fields[name])}
            ids = [context.encoders.ids(names[field.table, field.name]).start for field in tokens.fields]
            extras["field_ids"] = tokens.order.tag_items(ids, np.min_scalar_type(max(ids)))
        if "value_positions" in self.extras:
            extras["value_positions"] = tokens.order.value_positions()
        dtype = np.dtype(self.id_dtype)
        return [Output(("inputs", name, key), Stored(values, "piece"), dtype) for key, values in extras.items()]

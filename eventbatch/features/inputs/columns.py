"""`columns`: one tensor for each field, of a sample's events, of its entity, or of its own row."""

from typing import Literal, Self

import pydantic

from eventbatch.backend.output_groups import OutputGroup
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.event_outputs import event_extras, event_outputs
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.sample_outputs import store_sample_fields
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.event_choice import CHOICE_KEYS
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.fields import (
    Encodings,
    EncodingsByTable,
    check_distinct_names,
    in_spaces,
    merged_by_name,
    read_by_row,
    sample_fields,
    table_fields,
)
from eventbatch.options import option_error


class Columns(EventInput):
    """This input gives a tensor for each field, with a value for each event or for each sample.

    Each field that gives ids numbers them by itself, unless the input names an `id_space`.
    """

    kind: Literal["columns"] = "columns"
    entity: EncodingsByTable = pydantic.Field(default_factory=dict)
    """These fields have one value for each sample.

    They are listed by table: columns of a keyed table, or aggregates of a table of events.
    """
    sample: Encodings = pydantic.Field(default_factory=dict)
    """These fields read the samples' own columns."""
    follows: str | None = None
    """The input takes exactly the events that this other input kept, in each epoch."""

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        if bool(self.events) == bool(self.entity or self.sample):
            raise ValueError("give either `events` (a value for each event), or `entity` or `sample` (one a sample).")
        if not self.events:
            self._forbid((*CHOICE_KEYS, "layout", "extras", "follows"), "applies only to `events`. Remove it.")
        if self.follows is not None:
            self._forbid(CHOICE_KEYS, f"{self.follows!r} chooses the events. Set it there.")
        check_distinct_names(table_fields("entity", self.entity) + sample_fields("sample", self.sample))
        return self

    @property
    def leader(self) -> str | None:
        return self.follows

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}"
        fields = merged_by_name(table_fields(f"{place}.events", self.events))
        fields += table_fields(f"{place}.entity", self.entity) + sample_fields(f"{place}.sample", self.sample)
        return in_spaces(fields, self.id_space)

    def check(self, name: str, context: CheckContext) -> None:
        place = f"inputs.{name}"
        context.check_tables(f"{place}.entity", read_by_row(self.entity), timed=False)
        if self.follows is not None:
            leader = context.named_input(
                f"{place}.follows", self.follows, EventInput, _chooses_events, "that chooses events"
            )
            for table in self.events:
                if table not in leader.events:
                    raise option_error(f"{place}.events.{table}", f"{self.follows!r} has no events of this table.")
        super().check(name, context)

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        batch_key = ("inputs", name)
        builder = OutputBuilder(batch_key, context.encoders, self.id_dtype)
        if not self.events:
            return store_sample_fields(builder, context.fields[name])
        selection = context.selections[name]
        outputs, list_groups = event_outputs(builder, context.fields[name], selection)
        outputs += event_extras(builder, ("table", *self.extras), selection.timeline)
        events = GroupLayout(OutputGroup(outputs=tuple(outputs)), batch_key, layout_outputs=self._layout_extras)
        return self._store_history(name, context, [events, *list_groups])


def _chooses_events(options: EventInput) -> bool:
    return bool(options.events) and not options.leader

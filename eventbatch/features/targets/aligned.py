"""`aligned`: labels for each event that an input kept, from columns that no input shows."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import pydantic

from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.event_outputs import CANNOT_ALIGN_WITH_TOKENS, event_outputs, token_aligned_outputs
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.fields import EncodingsByTable, in_spaces, merged_by_name, table_fields
from eventbatch.features.inputs.streams import Stream
from eventbatch.features.targets.base import InputTarget
from eventbatch.options import option_error


class Aligned(InputTarget):
    """This target gives labels for each event that an input kept. In a stream of tokens, each token has its event's."""

    kind: Literal["aligned"] = "aligned"
    events: Annotated[EncodingsByTable, pydantic.Field(min_length=1)]
    """For each table of the input's events, this maps the names of the labels to their encodings."""
    id_space: str | None = None
    """The classes get their ids in this one of the spec's `id_spaces`. By default they count from 0."""

    has_input_ids: ClassVar[bool] = False

    def fields(self, name: str) -> list[Field]:
        fields = merged_by_name(table_fields(f"targets.{name}.events", self.events))
        return in_spaces(fields, self.id_space, is_label=True)

    def check(self, name: str, context: CheckContext) -> None:
        input_options = self._input(name, context, EventInput, "events")
        for table in self.events:
            if table not in input_options.chooser(context.inputs).events:
                raise option_error(f"targets.{name}.events.{table}", f"{self.input!r} has no events of this table.")
        if isinstance(input_options, Stream):
            context.check_single_values(context.fields[name], CANNOT_ALIGN_WITH_TOKENS)

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        history = self._history(built)
        builder = OutputBuilder(("targets", name), context.encoders)
        fields = context.fields[name]
        selection = context.selections[self.input]
        if isinstance(context.inputs[self.input], Stream):
            history = history.with_outputs(token_aligned_outputs(builder, fields, selection))
        else:
            outputs, list_groups = event_outputs(builder, fields, selection)
            history = history.with_outputs(outputs).with_groups(list_groups, context.encoders.backend)
        return FeatureStore({self.input: history})

"""`nested`: events, and within each its tokens. Each axis is padded or packed."""

from dataclasses import replace
from typing import Literal

from eventbatch.backend.output_groups import Markers, Output, OutputGroup
from eventbatch.backend.sources import Counted
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.event_outputs import event_extras, event_outputs
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import BOOL, INT64, OutputBuilder
from eventbatch.features.inputs.base import BuildContext
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.inputs.token_inputs import TokenInput


class Nested(TokenInput):
    """This input has two levels: a sample's events, and the tokens within each event.

    `layout` places the events, whose tensors stand under `events` in a batch.
    """

    kind: Literal["nested"] = "nested"
    token_layout: Literal["padded", "packed"] = "padded"
    """The tokens of each event are `padded` to one width, or all events' tokens are `packed` end to end."""

    @property
    def has_fixed_width(self) -> bool:
        """Whether the spec sets the slots of an event. Otherwise the longest event in the data does."""
        return self.token_layout == "padded" and self.max_event_tokens is not None

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        batch_key = ("inputs", name, "events")
        selection = context.selections[name]
        builder = OutputBuilder(batch_key, context.encoders, self.id_dtype)
        outputs, list_groups = event_outputs(builder, used_as("values", context.fields[name]), selection)
        outputs += event_extras(builder, self.extras, selection.timeline)
        outputs.append(Output((*batch_key, "owner"), Counted("sample"), INT64))
        events = GroupLayout(OutputGroup(outputs=tuple(outputs)), batch_key, layout_outputs=frozenset({"position_ids"}))
        return self._store_history(name, context, [events, self._token_group(name, context), *list_groups])

    def _token_group(self, name: str, context: BuildContext) -> GroupLayout:
        """Return the tensors that have a slot for each token."""
        batch_key = ("inputs", name)
        selected = context.selections[name].tokens
        assert selected
        tokens = self._tokens(name, context, Markers())
        outputs = self._token_extras(name, context)
        if "position_ids" in self.extras:
            outputs.append(Output((*batch_key, "position_ids"), Counted("place"), INT64))

        items = selected.order.event_items
        if items.offsets is not None and not self.has_fixed_width:
            # All shards must agree on the width.
            items = replace(items, width=context.reducer.largest(f"{name} width", items.width))

        if self.token_layout == "packed":
            grouping = tuple((key, (*batch_key, key)) for key in ("lengths", "offsets", "cu_seqlens"))
            group = OutputGroup(items, tuple(outputs), tokens, grouping=grouping)
            return GroupLayout(group, batch_key, "packed", frozenset({"max_seqlen"}))
        outputs.append(Output((*batch_key, "valid"), Counted("real"), BOOL))
        row_width = self.max_event_tokens or items.width
        grouping = (("lengths", (*batch_key, "lengths")),)
        return GroupLayout(OutputGroup(items, tuple(outputs), tokens, row_width, grouping), batch_key, "grid")

"""What `tokens` and `composite` share: one flat stream of ids for each sample, with markers."""

from dataclasses import replace
from typing import Annotated, ClassVar, Self

import pydantic

from eventbatch.backend import output_groups
from eventbatch.backend.output_groups import Output, OutputGroup
from eventbatch.backend.protocol import Backend
from eventbatch.backend.sources import Counted
from eventbatch.encode.encodings import Gap
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError, counted
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.clipping import Caps
from eventbatch.features.histories.event_outputs import CANNOT_ALIGN_WITH_TOKENS, event_extras, token_aligned_outputs
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import INT64, OutputBuilder
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.token_ids import with_gap_tokens
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.inputs.gap_tokens import GapToken
from eventbatch.features.inputs.token_inputs import TokenInput
from eventbatch.options import Options, option_error

_Roles = Annotated[
    tuple[str, ...],
    pydantic.Field(max_length=256),
    pydantic.BeforeValidator(lambda roles: [roles] if isinstance(roles, str) else roles),
]


class Markers(Options):
    """A marker is a special token around a history's events. Each is named by a role, such as `bos`."""

    before: _Roles = ()
    """These markers start each history."""
    after: _Roles = ()
    """These markers end each history."""
    between: _Roles = ()
    """These markers stand between each two events."""
    after_each: _Roles = ()
    """These markers follow every event, the last one too."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.between and self.after_each:
            raise option_error("after_each", "give `between` or `after_each`, not both.")
        if "pad" in self.roles:
            raise ValueError("`pad` cannot be a marker: a model could not tell it from padding.")
        return self

    @property
    def roles(self) -> tuple[str, ...]:
        return self.before + self.between + self.after_each + self.after

    def with_mask(self) -> Self:
        """Return the markers under which a history ends as if it had one more event, whose only token is the mask."""
        after = ("mask", *self.after_each, *self.after)
        return self.model_copy(update={"between": (), "after_each": self.between + self.after_each, "after": after})

    def as_ids(self, role_ids: dict[str, int]) -> output_groups.Markers:
        return output_groups.Markers(
            head=tuple(role_ids[role] for role in self.before),
            separator=tuple(role_ids[role] for role in self.between + self.after_each),
            tail=tuple(role_ids[role] for role in self.after),
            trails=bool(self.after_each),
        )


class Stream(TokenInput):
    markers: Markers = Markers()
    """These special tokens are put before, between or after the events."""
    gap_token: GapToken | None = None
    """This puts a token before an event for the time since the event before it."""
    append_mask: bool = False
    """If true, the history ends with the mask token in evaluation and inference.

    That token stands for the next event.
    """

    possible_extras: ClassVar[tuple[str, ...]] = (*TokenInput.possible_extras, "event_index", "event_positions")

    @pydantic.model_validator(mode="after")
    def _check_room(self) -> Self:
        markers = self.markers.with_mask() if self.append_mask else self.markers
        always = len(markers.roles) - len(markers.between)
        if self.max_tokens and self.max_tokens <= always:
            raise option_error("max_tokens", f"the markers take {always} of them, which leaves no room. Raise it.")
        if self.append_mask and self.max_events == 1:
            raise option_error("max_events", "the appended mask counts as an event, which leaves no room. Raise it.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.events or self.order != "ascending":
            self._forbid(["gap_token", "append_mask"], "applies only to `events` in ascending `order`. Remove it.")
        if self.stride or self.keep == "first":
            self._forbid(
                ["append_mask"], "must follow the newest event, which `stride` and `keep: first` may not keep."
            )
        return self

    def for_inference(self) -> Self:
        options = super().for_inference()
        if not self.append_mask:
            return options
        max_events = self._caps().beside_mask().max_events
        changes = {"append_mask": False, "markers": self.markers.with_mask(), "max_events": max_events}
        return options.model_copy(update=changes)

    def _gap_fields(self, place: str) -> list[Field]:
        return [self.gap_token.field(f"{place}.gap_token", list(self.events))] if self.gap_token else []

    @property
    def _roles(self) -> tuple[str, ...]:
        return self.markers.roles

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        context.check_single_values(
            used_as("values", context.fields[name]), CANNOT_ALIGN_WITH_TOKENS, by_event=bool(self.events)
        )

        if self.gap_token:
            counts_ticks = any(table.time_unit == "ticks" for table in context.tables.values())
            self.gap_token.check_clock(f"inputs.{name}.gap_token", counts_ticks=counts_ticks)
            for field in used_as("tokens", context.fields[name])[1:]:
                if isinstance(field.time_delta, Gap):
                    raise option_error(field.place, "`gap_token` gives the gaps already. Remove one of them.")

    def _add_tokens(self, name: str, selection: Selection, context: BuildContext) -> Selection:
        selection = super()._add_tokens(name, selection, context)
        if self.gap_token:
            assert selection.tokens
            field = used_as("tokens", context.fields[name])[0]
            least_gap = self.gap_token.least_on(context.database.clock)
            tokens = with_gap_tokens(selection.tokens, field, selection.timeline, least_gap, context.encoders)
            selection = replace(selection, tokens=tokens)
            if self.dropout:
                _check_no_event_is_empty(name, tokens.order.event_items, context.database.backend)
        if self.append_mask:
            selection = replace(selection, caps_beside_mask=self._caps_of(selection).beside_mask())
        return selection

    def _caps(self) -> Caps:
        # Only the number of markers matters here, and their ids are not known yet.
        return replace(super()._caps(), markers=self.markers.as_ids(dict.fromkeys(self._roles, 0)))

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        batch_key = ("inputs", name)
        selection = context.selections[name]
        assert selection.tokens
        space = context.encoders.space(selection.tokens.fields[0])
        markers = self.markers.as_ids({role: space.role_id(role) for role in self._roles})
        tokens = self._tokens(name, context, markers)

        builder = OutputBuilder(batch_key, context.encoders, self.id_dtype)
        outputs = token_aligned_outputs(builder, used_as("values", context.fields[name]), selection)
        outputs += self._token_extras(name, context)
        outputs += event_extras(builder, self.extras, selection.timeline)
        if "event_index" in self.extras:
            outputs.append(Output((*batch_key, "event_index"), Counted("event"), INT64, marker_fill=-1))
        if "event_positions" in self.extras:
            outputs.append(Output((*batch_key, "event_positions"), Counted("place"), INT64))

        group = OutputGroup(selection.tokens.order.event_items, tuple(outputs), tokens)
        return self._store_history(name, context, [GroupLayout(group, batch_key, layout_outputs=self._layout_extras)])


def _check_no_event_is_empty(name: str, items: output_groups.EventItems, backend: Backend) -> None:
    """Dropping an event may join two short gaps into one with a token. That fits only if the event had a token too."""
    assert items.offsets is not None
    offsets = backend.as_working(items.offsets)
    empty = backend.count_true(offsets[1:] - offsets[:-1] == 1)
    if empty:
        raise EventbatchError(
            f"inputs.{name}.dropout: {counted(empty, 'event')} would have no token but a gap token, so dropout could "
            "make a history longer. Give each a token, as with `missing: emit`, or leave them out with `where`."
        )

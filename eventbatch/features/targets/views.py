"""`views`: random runs of one history, new in each epoch, for contrastive training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

import pydantic

from eventbatch.backend.placement import BatchKey
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.clipping import RandomCrop
from eventbatch.features.histories.event_dropout import EventDropout
from eventbatch.features.histories.history import History
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.event_choice import DropoutRate
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.targets.base import InputTarget
from eventbatch.options import Count, option_error

_Share = Annotated[float, pydantic.Field(gt=0, le=1)]
_MOST_VIEWS = 1024
_NO_LIMIT = 2**31


def _moved(layout: GroupLayout, prefix: BatchKey) -> GroupLayout:
    """Copy one of an input's groups, with `prefix` in place of `("inputs", name)` in every key."""

    def moved(batch_key: BatchKey) -> BatchKey:
        return prefix + batch_key[2:]

    group = layout.output_group
    outputs = tuple(replace(output, batch_key=moved(output.batch_key)) for output in group.outputs)
    tokens = None if group.tokens is None else replace(group.tokens, batch_key=moved(group.tokens.batch_key))
    grouping = tuple((name, moved(batch_key)) for name, batch_key in group.grouping)
    group = replace(group, outputs=outputs, tokens=tokens, grouping=grouping)
    return replace(layout, output_group=group, batch_key=moved(layout.batch_key))


class Views(InputTarget):
    """This target gives random runs of an input's events, anew in each epoch, for contrastive learning.

    Each view has the input's keys, and is never masked or shifted.
    """

    kind: Literal["views"] = "views"
    min_share: _Share = 0.25
    """A view holds at least this share of the history, rounded, and at least one event."""
    max_share: _Share = 0.75
    """A view holds at most this share of the history, rounded."""
    count: Annotated[Count, pydantic.Field(le=_MOST_VIEWS)] = 2
    """Each sample gets this many views. They are named `first`, `second`, `view_3` and so on."""
    min_events: Count | None = None
    """A view holds at least this many events, or all of a shorter history. With this key, the shares do not apply."""
    max_events: Count | None = None
    """A view holds at most this many events. With this key, the shares do not apply."""
    dropout: DropoutRate = 0
    """Each event of a view is left out with this chance. The input's own `dropout` does not apply to views."""

    changes_input: ClassVar[bool] = False

    @pydantic.model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self._event_counts:
            self._forbid(["min_share", "max_share"], "give the lengths in shares or in events, not both.")
            fewest, most = self._event_counts
            if fewest > most:
                raise option_error("min_events", f"is above `max_events`, {most}. Lower it.")
        if self.min_share > self.max_share:
            raise option_error("min_share", f"is above `max_share`, {self.max_share}. Lower it.")
        return self

    @property
    def _event_counts(self) -> tuple[int, int] | None:
        if self.min_events is None and self.max_events is None:
            return None
        return self.min_events or 1, self.max_events or _NO_LIMIT

    def check(self, name: str, context: CheckContext) -> None:
        self._input(name, context, EventInput, "events")

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        history = self._history(built)
        is_descending = history.event_ranges.is_descending
        # The views of one input are numbered across all of its targets, so that no two make the same draws.
        first_number = 1 + sum(_is_view_of(feature, self.input) for feature in built.values())

        views: dict[str, StoredFeature] = {}
        for index, view in enumerate(view_names(self.count)):
            crop = RandomCrop(first_number + index, self.min_share, self.max_share, is_descending, self._event_counts)
            views[f"{name}.{view}"] = History(
                history.name,
                history.layout,
                history.event_ranges,
                history.sizes,
                tuple(_moved(group, ("targets", name, view)) for group in history.group_layouts),
                draws=(*history.draws, crop),
                sample_keys=context.database.sample_keys,
                dropout=EventDropout(self.dropout, f"{name}.{view}") if self.dropout else None,
            )
        return FeatureStore(views)


def view_names(count: int) -> list[str]:
    """Name a target's views.

    >>> view_names(4)
    ['first', 'second', 'view_3', 'view_4']
    """
    return ["first", "second", *(f"view_{number}" for number in range(3, count + 1))][:count]


def _is_view_of(feature: StoredFeature, input_name: str) -> bool:
    if not isinstance(feature, History) or feature.name != input_name:
        return False
    return any(isinstance(draw, RandomCrop) for draw in feature.draws)

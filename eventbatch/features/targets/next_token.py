"""`next_token`: each slot's label is the token after it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from eventbatch.backend.output_groups import OutputGroup
from eventbatch.backend.special_ids import IGNORE
from eventbatch.encode.fields import Field, sources_of
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import INT64
from eventbatch.features.inputs.base import BuildContext, CheckContext, Input
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.inputs.streams import Stream
from eventbatch.features.layouts import Rows
from eventbatch.features.targets.base import TokenTarget, values_shown
from eventbatch.features.targets.negatives import SampledTarget
from eventbatch.options import option_error

_log = logging.getLogger("eventbatch")


class NextToken(TokenTarget, SampledTarget):
    """This target gives each token of an input the token after it.

    The input loses its last token, and the labels lose the first, unless a `prefix` is there to predict that.
    """

    kind: Literal["next_token"] = "next_token"
    prefix: str | None = None
    """The model reads this input of the entity first, so the history's first token is a label too."""

    def check(self, name: str, context: CheckContext) -> None:
        stream = self._input(name, context, Stream, "tokens in one stream")
        if stream.append_mask:
            raise option_error(
                f"inputs.{self.input}.append_mask", f"is for a `masked` target, and {name!r} predicts next tokens."
            )
        if self.prefix is None:
            return

        def can_be_prefix(other: Input) -> bool:
            return not other.event_tables and other is not stream

        place = f"targets.{name}.prefix"
        context.named_input(place, self.prefix, Input, can_be_prefix, "of an entity")
        if isinstance(stream.layout, Rows):
            raise option_error(place, "the layout `rows` has no room for one. Use `padded` or `packed`.")

    def _warn_of_summaries(self, name: str, prefix: str, context: BuildContext) -> None:
        """A prefix is as of the cut-off, which is after every token that it helps to predict."""
        predicted_tables = context.inputs[self.input].event_tables
        for source in sources_of(context.fields[prefix]):
            table = source.aggregate.table if source.aggregate else source.table
            if table in predicted_tables:
                _log.warning("targets.%s.prefix: %s is made of the very events that are predicted", name, source.place)

    def _warn_of_exposure(self, name: str, fields: Sequence[Field]) -> None:
        """Each token has its event's `columns`, so an event's first token sees the values of its later ones."""
        tables_seen = set()
        later_tokens = {}
        for source in sources_of(used_as("tokens", fields)):
            if source.table in tables_seen or source.encoding.gives_pieces:
                later_tokens[values_shown(source)] = source.place
            tables_seen.add(source.table)
        for source in sources_of(used_as("values", fields)):
            predicted = later_tokens.get(values_shown(source))
            if predicted:
                _log.warning("targets.%s: predicts %s, but %s shows it a token earlier", name, predicted, source.place)

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        history = self._history(built)
        tokens = history.tokens
        assert tokens
        batch_key = ("targets", name)
        self._warn_of_exposure(name, context.fields[self.input])
        predicted = used_as("tokens", context.fields[self.input])
        history = history.with_samplers(self._token_samplers(name, predicted, context))
        if self.prefix is None:
            shifted = replace(tokens, labels=(*batch_key, "labels"), drops_last=True)
            return FeatureStore({self.input: history.with_tokens(shifted)})

        # The prefix predicts the first token, so the labels are all tokens, and need one slot more than the input.
        self._warn_of_summaries(name, self.prefix, context)
        labels = replace(tokens, batch_key=(*batch_key, "labels"), dtype=INT64, fill=IGNORE)
        group = OutputGroup(history.group_layouts[0].output_group.pieces, tokens=labels)
        label_layout = GroupLayout(group, batch_key, "longer", frozenset({"lengths", "offsets"}))
        history = history.with_tokens(replace(tokens, drops_last=True))
        return FeatureStore({self.input: history.with_groups([label_layout], context.encoders.backend)})

"""`masked`: hide some tokens, and make them the labels.

This file turns the options into a `Masking`, which holds integer thresholds. The mask itself is drawn anew for each
batch: in `cpu_fallback/masking.py`, which is the one to read, and on a GPU in `gpu/kernels/tokens.cuh`.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.output_groups import ALL_DRAWS, Masking, threshold_of
from eventbatch.encode.fields import Field, sources_of
from eventbatch.errors import choices
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.inputs.token_inputs import TokenInput
from eventbatch.features.targets.base import TokenTarget, values_shown
from eventbatch.features.targets.negatives import SampledTarget
from eventbatch.options import option_error

_log = logging.getLogger("eventbatch")
_Rate = Annotated[float, pydantic.Field(ge=0, le=1)]
_USUAL_TOKEN_RATE = 0.15


def _spellings(field: Field) -> set[str]:
    """Return the names by which `only` may refer to a field."""
    return {field.name, f"{field.table}.{field.name}"} if field.table else {field.name}


class Masked(TokenTarget, SampledTarget):
    """This target hides some of an input's tokens, and gives their ids as labels.

    Three draws can choose a token: its own, its event's, and its field's in that sample. A draw with no rate has no
    say.
    """

    kind: Literal["masked"] = "masked"
    token_rate: _Rate | None = None
    """Each token is chosen with this chance. If no rate at all is given, this one is 0.15."""
    event_rate: _Rate | None = None
    """Each event is chosen with this chance, with all of its tokens."""
    field_rate: _Rate | None = None
    """Each field of a sample is chosen with this chance, with its tokens in all events."""
    combine: Literal["union", "intersection"] = "union"
    """Under `union`, any one draw chooses a token. Under `intersection`, all draws that have a rate must."""
    only: tuple[str, ...] = ()
    """Only these fields, named as `field` or `table.field`, can be chosen. By default all can."""
    unknown_share: _Rate = 0
    """This share of the chosen tokens becomes the unknown id, and not the mask id."""
    supervise_unknown: bool = True
    """If false, the tokens that `unknown_share` replaced get no label."""
    random_share: _Rate = 0
    """This share of the chosen tokens becomes a random id of the same field, and not the mask id."""
    unchanged_share: _Rate = 0
    """This share of the chosen tokens stays as it is, and still gets labels."""
    at_least_one: bool = True
    """If true, a sample that the draws leave with no label has one token masked, which is chosen evenly."""
    extras: tuple[Literal["changed"], ...] = ()
    """`changed` adds a tensor that flags the ids that differ from the originals."""

    @pydantic.model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.unknown_share + self.random_share + self.unchanged_share > 1 + 1e-9:
            raise ValueError("`unknown_share`, `random_share` and `unchanged_share` add up to more than 1. Lower them.")
        if not self.unknown_share:
            self._forbid(["supervise_unknown"], "applies only with an `unknown_share`. Add one, or remove this.")
        return self

    def check(self, name: str, context: CheckContext) -> None:
        self._input(name, context, TokenInput, "tokens")
        known = sorted(set().union(*map(_spellings, used_as("tokens", context.fields[self.input]))))
        for field in self.only:
            if field not in known:
                raise option_error(
                    f"targets.{name}.only", f"{self.input!r} has no field {field!r} {choices(field, known)}"
                )

    def _can_choose(self, field: Field) -> bool:
        return not self.only or bool(_spellings(field) & set(self.only))

    def _warn_of_exposure(self, name: str, fields_by_feature: Mapping[str, Sequence[Field]]) -> None:
        """Warn where an input shows what the mask hides, so that a model could copy the label."""
        own_fields = fields_by_feature[self.input]
        maskable = used_as("members", own_fields) + list(filter(self._can_choose, used_as("tokens", own_fields)))
        masked_values = {values_shown(source): source for source in sources_of(maskable)}
        masked_columns = {
            (source.table, source.column): source for source in masked_values.values() if not source.encoding.time
        }

        shown = []
        for feature, fields in fields_by_feature.items():
            unmasked = used_as("values", fields) if feature == self.input else fields
            # Seen items and interactions only choose among the items, and no model reads them.
            read = [field for field in unmasked if field.use not in ("seen", "interactions")]
            shown += [field for field in read if field.place.startswith("inputs.")]

        for source in sources_of(shown):
            aggregate = source.aggregate
            if values_shown(source) in masked_values:
                masked = masked_values[values_shown(source)]
                _log.warning("targets.%s: masks %s, but %s shows the same values", name, masked.place, source.place)
            elif aggregate and (aggregate.table, aggregate.column) in masked_columns:
                masked = masked_columns[aggregate.table, aggregate.column]
                _log.warning("targets.%s: masks %s, but %s is made of its values", name, masked.place, source.place)

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        self._warn_of_exposure(name, context.fields)
        history = self._history(built)
        assert history.tokens
        tokens = replace(history.tokens, labels=("targets", name, "labels"), masking=self._masking(name, context))
        predicted = list(filter(self._can_choose, used_as("tokens", context.fields[self.input])))
        history = history.with_samplers(self._token_samplers(name, predicted, context))
        return FeatureStore({self.input: history.with_tokens(tokens)})

    def _masking(self, name: str, context: BuildContext) -> Masking:
        encoders = context.encoders
        tokens = context.selections[self.input].tokens
        assert tokens

        # A draw with no rate must not change the outcome: it always passes in an intersection, and never in a union.
        needs_all = self.combine == "intersection"
        neutral = ALL_DRAWS if needs_all else 0
        rates = [self.token_rate, self.event_rate, self.field_rate]
        if all(rate is None for rate in rates):
            rates[0] = _USUAL_TOKEN_RATE
        by_token, by_event, by_field = (neutral if rate is None else threshold_of(rate) for rate in rates)

        # One more draw picks the replacement, so these thresholds are cumulative. Above the last, it is the mask id.
        shares = accumulate((self.unknown_share, self.random_share, self.unchanged_share))
        unknown, random, unchanged = map(threshold_of, shares)

        field_ranges = None  # [fields * 3]: whether it can be chosen, its first id, and its number of ids.
        if self.only or self.random_share:
            rows = []
            for field in tokens.fields:
                ids = encoders.ids(field)
                rows.append((self._can_choose(field), ids.start, len(ids)))
            field_ranges = encoders.backend.upload(np.array(rows, np.int32).ravel())

        field_of_token = None  # [tokens]
        if field_ranges is not None or by_field != neutral:
            field_of_token = tokens.order.tag_items(range(len(tokens.fields)), np.uint16)

        return Masking(
            thresholds=(by_token, by_event, by_field),
            needs_all=needs_all,
            replacement_thresholds=(unknown, random, unchanged),
            supervises_unknown=self.supervise_unknown,
            forces_one=self.at_least_one,
            sample_keys=encoders.database.sample_keys,
            fields=field_of_token,
            ranges=field_ranges,
            changed=("targets", name, "changed") if "changed" in self.extras else None,
        )

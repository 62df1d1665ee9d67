"""`masked`: hide some tokens, and make them the labels."""

from typing import Annotated, Literal

import pydantic

from eventbatch.backend.stores import Masking, Objective
from eventbatch.targets.base import TokenTarget

_Rate = Annotated[float, pydantic.Field(ge=0, le=1)]
_USUAL_TOKEN_RATE = 0.15


class Masked(TokenTarget):
    """A token is hidden if any of three draws picks it: its own, its event's, or its field's in that sample.

    Where no draw picks any, one token is chosen evenly. A rate that is left out is 0, but with none at all
    `token_rate` is 0.15.
    """

    kind: Literal["masked"] = "masked"
    token_rate: _Rate | None = None
    event_rate: _Rate | None = None
    field_rate: _Rate | None = None

    def objective(self, name: str) -> Objective:
        rates = [self.token_rate, self.event_rate, self.field_rate]
        if all(rate is None for rate in rates):
            rates[0] = _USUAL_TOKEN_RATE
        thresholds = (round((rate or 0) * 2**32) for rate in rates)
        return Objective(("targets", name, "labels"), Masking(*thresholds))

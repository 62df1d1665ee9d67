"""`next_token`: each slot's label is the token after it."""

from typing import Literal

from eventbatch.backend.stores import Objective
from eventbatch.targets.base import TokenTarget


class NextToken(TokenTarget):
    """The input loses its last token, and the labels lose the first."""

    kind: Literal["next_token"] = "next_token"

    def objective(self, name: str) -> Objective:
        return Objective(("targets", name, "labels"), masking=None)

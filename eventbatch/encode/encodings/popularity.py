"""How often fitting saw each id of an input's fields. Negatives `by: popularity` use it, and specs do not name it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding


@dataclass(frozen=True)
class IdCounts(Encoder):
    counts: dict[str, np.ndarray]
    """By the key of an encoder, a count for each of its ids. It is empty for an age or a gap."""

    def encode(self, column: Column, backend: Backend) -> Encoded:
        raise AssertionError("counts weigh ids, and encode nothing")

    def state(self) -> object:
        return [[key, counts.tolist()] for key, counts in self.counts.items()]


class Popularity(Encoding):
    kind: Literal["popularity"] = "popularity"

    def fit_encoder(self, column: Column, backend: Backend) -> Encoder:
        raise AssertionError("popularity is fitted on other fields' ids")

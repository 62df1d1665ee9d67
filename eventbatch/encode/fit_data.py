"""What one encoder is fitted on.

Finding the values that an encoder may see is one step, and fitting it is another. In memory, `fit` follows at once.
A partition has only some of the values, so it reduces them to partial statistics, which are merged later.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoder, Encoding
from eventbatch.encode.encodings.groups import Groupable, count_groups, warn_of_pooled_groups
from eventbatch.encode.encodings.popularity import IdCounts
from eventbatch.encode.encodings.tuples import Members, TupleEncoder, Tuples


@dataclass(frozen=True)
class ColumnFitData:
    """The values that the encoder of a column is fitted on."""

    key: str
    """The encoder's key in the fitted state."""
    place: str
    """The place in the spec that an error names."""
    encoding: Encoding
    values: Column
    groups: Column | None = None
    """Each value's group, if the encoding is fitted `by` another column."""

    @property
    def learns(self) -> bool:
        """Whether the encoder depends on the values, and not only on their type."""
        return self.encoding.learns

    def fit(self, backend: Backend) -> Encoder:
        """Fit the encoder on these values alone."""
        if self.groups is None:
            return self.encoding.fit_encoder(self.values, backend)
        assert isinstance(self.encoding, Groupable)
        encoder = self.encoding.fit_by(self.values, self.groups, backend)
        warn_of_pooled_groups(self.place, self.encoding, encoder, count_groups(self.values, self.groups, backend))
        return encoder


@dataclass(frozen=True)
class TupleFitData:
    """The tuples of other fields' ids that a tuple encoder is fitted on."""

    key: str
    place: str
    encoding: Tuples
    kinds: tuple[tuple[str | None, Members], ...]
    """The table and the members of each kind of tuple."""
    parts: list[Array]
    """An array of shape [tuples] for each position in a tuple. It is empty if the tuples are `given`."""
    given: np.ndarray | None = None
    """The tuples that the spec lists, of shape [tuples, positions]."""

    @property
    def learns(self) -> bool:
        """Whether the encoder depends on the data."""
        return self.given is None

    def fit(self, backend: Backend) -> Encoder:
        """Fit the encoder on these tuples alone."""
        if self.given is not None:
            return TupleEncoder(pa.null(), self.given, self.kinds)
        return TupleEncoder(pa.null(), self.encoding.most_frequent(self.parts, backend), self.kinds)


@dataclass(frozen=True)
class IdCountData:
    """How often each id of some other fields occurs. The counts of partitions add up to those of the whole."""

    key: str
    place: str
    counts: dict[str, np.ndarray]
    learns: bool = True

    def fit(self, backend: Backend) -> Encoder:
        return IdCounts(pa.null(), self.counts)


FitData: TypeAlias = ColumnFitData | TupleFitData | IdCountData

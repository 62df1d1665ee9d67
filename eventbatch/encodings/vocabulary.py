"""`vocabulary`: one id for each distinct value."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column
from eventbatch.backend.protocol import Array, Backend
from eventbatch.encodings.base import Encoding, IdEncoder
from eventbatch.options import Count
from eventbatch.special_ids import MISSING, UNKNOWN


def _comparable(values: pa.Array) -> pa.Array:
    """Make NaN null, and -0.0 the same value as 0.0."""
    if not pa.types.is_floating(values.type):
        return values
    floats = pc.add(values.cast(pa.float64()), 0.0)
    return pc.if_else(pc.is_nan(floats), None, floats)


@dataclass(frozen=True)
class VocabularyEncoder(IdEncoder):
    values: pa.Array

    @property
    def size(self) -> int:
        return len(self.values)

    def ids(self, column: Column, first: int, backend: Backend) -> Array:
        coded = column.as_codes(backend)
        distinct = _comparable(coded.dictionary)
        known = pc.index_in(distinct, self.values).fill_null(UNKNOWN - first).to_numpy() + first
        missing = distinct.is_null().to_numpy(zero_copy_only=False)
        return coded.look_up(np.where(missing, MISSING, known).astype(np.int32), backend)

    def value(self, index: int) -> object:
        return self.values[index].as_py()

    def state(self) -> object:
        return (self.values.cast(pa.int64()) if pa.types.is_timestamp(self.type) else self.values).to_pylist()


class Vocabulary(Encoding):
    """Ids go by falling count, then by value. Values that are left out, or never seen, are unknown."""

    kind: Literal["vocabulary"] = "vocabulary"
    max_size: Count | None = None
    """The most values to keep. Special ids come on top."""
    min_count: Count = 1

    gives_ids: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False

    def fit(self, column: Column, backend: Backend) -> VocabularyEncoder:
        coded = column.as_codes(backend)
        values, counts = Codes(coded.codes, _comparable(coded.dictionary)).value_counts(backend)
        order = pc.sort_indices(values).to_numpy()
        order = order[np.argsort(-counts[order], kind="stable")]
        kept = order[counts[order] >= self.min_count][: self.max_size]
        return VocabularyEncoder(column.type, values.take(kept))

"""`hash`: one of a fixed number of ids for any value, with nothing to fit."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import FIRST_ID, MISSING
from eventbatch.encode.encodings.base import Encoded, Encoding, IdEncoder, encoded_ids
from eventbatch.encode.encodings.registry import built_in
from eventbatch.errors import EventbatchError
from eventbatch.options import Count
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.values import hash_dictionary


@dataclass(frozen=True)
class HashEncoder(IdEncoder):
    count: int

    @property
    def size(self) -> int:
        return self.count

    def convert(self, column: Column, backend: Backend) -> Column:
        if pa.types.is_timestamp(column.type) != pa.types.is_timestamp(self.type) and column.has_values(backend):
            raise EventbatchError(f"holds {types.type_name(column.type)}, which hashes to other ids.")
        return column

    def encode(self, column: Column, backend: Backend) -> Encoded:
        coded = column.as_codes(backend)
        hashes, present = hash_dictionary(coded)
        ids = np.where(present, hashes % np.uint64(self.count) + np.uint64(FIRST_ID), MISSING).astype(np.int32)
        return encoded_ids(coded.look_up(ids, backend))

    def value(self, index: int) -> object:
        return index

    def state(self) -> object:
        return self.count


@built_in
class Hash(Encoding):
    """This encoding gives each value an id by hashing it. The id is the same in every run, on every backend."""

    kind: Literal["hash"] = "hash"
    size: Count
    """The values are spread over this many ids. Different values may share one."""

    gives_ids: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False

    @property
    def learns(self) -> bool:
        return False

    def fit_encoder(self, column: Column, backend: Backend) -> HashEncoder:
        return HashEncoder(pa.timestamp("us") if pa.types.is_timestamp(column.type) else TEXT, self.size)

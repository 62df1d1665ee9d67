"""`hash`: one of a fixed number of ids for any value, with nothing to fit."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column
from eventbatch.backend.protocol import Backend
from eventbatch.encodings.base import Encoded, Encoding, IdEncoder, encoded_ids
from eventbatch.encodings.vocabulary import comparable
from eventbatch.errors import EventbatchError
from eventbatch.options import Count
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.keys import hash_keys
from eventbatch.special_ids import FIRST_ID, MISSING


def _spellings(column: Codes) -> pa.Array:
    """Spell values so that the type that a file gave them does not matter: 7, 7.0 and the CSV cell `7.0` agree."""
    values = comparable(column.dictionary)
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64())
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        # The float32 nearest to 0.1 is spelled 0.1 only at its own precision.
        fractions = values.cast(pa.float32()) if column.type == pa.float32() else values
        return pc.coalesce(pc.if_else(is_whole, values, None).cast(pa.int64()).cast(TEXT), fractions.cast(TEXT))
    if column.untyped:
        values = pc.replace_substring_regex(values, r"^(0|-?[1-9]\d*)\.0$|^-(0)(?:\.0)?$", r"\1\2")
        values = pc.if_else(pc.match_substring_regex(values, "(?i)^(true|false)$"), pc.ascii_lower(values), values)
        return pc.if_else(pc.match_substring_regex(values, "^(nan|NaN)$"), None, values)
    return values


def hash_dictionary(column: Codes) -> tuple[np.ndarray, np.ndarray]:
    """Hash each value of the dictionary to 64 bits, and flag those that are present. The others hash to 0."""
    spellings = _spellings(column)
    present = spellings.is_valid().to_numpy(zero_copy_only=False)
    return np.where(present, hash_keys(spellings), np.uint64(0)), present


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


class Hash(Encoding):
    """The same value gets the same id in every run, on every backend."""

    kind: Literal["hash"] = "hash"
    size: Count

    gives_ids: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False

    @property
    def learns(self) -> bool:
        return False

    def fit(self, column: Column, backend: Backend) -> HashEncoder:
        return HashEncoder(pa.timestamp("us") if pa.types.is_timestamp(column.type) else TEXT, self.size)

"""`vocabulary`: one id for each distinct value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from eventbatch.backend.columns import Codes, Column, is_plain
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import FIRST_ID, MISSING, UNKNOWN
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding, IdEncoder, UnpinnableError, encoded_ids
from eventbatch.encode.encodings.frequency_order import frequency_order
from eventbatch.encode.encodings.registry import built_in
from eventbatch.errors import EventbatchError
from eventbatch.options import Count, option_error
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, standard
from eventbatch.read.values import comparable

_FEW, _LARGEST_DICT = 2**10, 2**21

_LOOKED_UP_AT_ONCE = 2**20


def given_values(values: Sequence[object], column: Column) -> pa.Array:
    """Read values of a spec in the column's type. Where the file gives it none, their own decides."""
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) > 1 and kinds != {int, float}:
        values = [value if value is None else str(value) for value in values]
    try:
        given = standard(pa.array(values))
    except (*types.ARROW_ERRORS, OverflowError) as error:
        raise EventbatchError(f"the given values have no exact type ({error}). Write them as text.") from error
    if types.is_untyped(column) or pa.types.is_null(column.type):
        return given
    if pa.types.is_floating(given.type) and pa.types.is_floating(column.type):
        return given.cast(column.type)
    return types.convert_values(given, column.type, parse=True)


def _places(found: pa.Array, known: pa.Array) -> np.ndarray:
    """Find values in a vocabulary. A large one is gone through in parts, so that it is never all in a hash table."""
    if len(known) <= max(len(found), _LOOKED_UP_AT_ONCE):
        return np.asarray(pc.index_in(found, known.cast(found.type)).fill_null(UNKNOWN - FIRST_ID))
    distinct, step = found.dictionary_encode(null_encoding="encode"), max(len(found), _LOOKED_UP_AT_ONCE)
    places = np.full(len(distinct.dictionary) + 1, UNKNOWN - FIRST_ID, np.int32)
    for first in range(0, len(known), step):
        hits = pc.index_in(known[first : first + step].cast(found.type), distinct.dictionary).fill_null(-1).to_numpy()
        places[hits] = np.arange(first, first + len(hits))
    return np.asarray(places[distinct.indices.to_numpy()])


@dataclass(frozen=True)
class VocabularyEncoder(IdEncoder):
    values: pa.Array
    is_inferred: bool
    """The type was read from the fitted rows' text. So other text is no error, only a value that was not seen."""

    @property
    def size(self) -> int:
        return len(self.values)

    def convert(self, column: Column, backend: Backend) -> Column:
        if (self.is_inferred and types.is_untyped(column)) or not self.size:
            return column
        if self.type == TEXT and is_plain(column.type) and column.has_values(backend):
            # The number 1 may have been 01, and a float or a boolean has many spellings.
            is_odd = pc.match_substring_regex(self.values, r"^\s*(\+\d+|-?0\d+|-?\d+\.0*)\s*$")
            if not pa.types.is_integer(column.type) or pc.any(is_odd).as_py():
                raise EventbatchError(f"holds {column.type}, whose spelling as text is not known.")
        return types.convert(column, self.type, backend)

    @cached_property
    def _ids(self) -> dict[object, int]:
        return {None: MISSING} | {value: number for number, value in enumerate(self.values.to_pylist(), FIRST_ID)}

    def _is_for_few(self, values: pa.Array) -> bool:
        """Say whether to look values up in a cached dict. That beats Arrow, which hashes the vocabulary each time."""
        is_exact = values.type == TEXT or pa.types.is_integer(values.type)
        return is_exact and len(values) <= _FEW and self.size <= _LARGEST_DICT

    def encode(self, column: Column, backend: Backend) -> Encoded:
        coded = column.as_codes(backend)
        if coded.type == self.values.type and self._is_for_few(coded.dictionary):
            ids = list(map(self._ids.get, coded.dictionary.to_pylist(), repeat(UNKNOWN)))
            return encoded_ids(coded.look_up(np.array(ids, np.int32), backend))
        found, known = comparable(coded.dictionary), self.values
        if coded.untyped and is_plain(self.type):
            found = types.plain_spellings(found, self.type)
        missing = found.is_null().to_numpy(zero_copy_only=False)
        if not self.size:
            found = pa.nulls(len(found), known.type)
        elif found.type == TEXT and pa.types.is_floating(known.type):
            is_float = pc.match_substring_regex(found, types.PLAIN_FLOAT)
            found = comparable(pc.if_else(is_float, found, None).cast(known.type))
        places = _places(found, known)
        return encoded_ids(coded.look_up(np.where(missing, MISSING, places + FIRST_ID).astype(np.int32), backend))

    def value(self, index: int) -> object:
        return self.values[index].as_py()

    def example(self, index: int) -> object:
        plain = self.value(index)
        if isinstance(plain, int | str) or (isinstance(plain, float) and math.isfinite(plain)):
            return plain
        text = types.attempt(lambda values: values.cast(TEXT), self.values.slice(index, 1))
        if text is None:
            raise UnpinnableError
        return text[0].as_py()

    def state(self) -> object:
        return (self.values.cast(pa.int64()) if pa.types.is_timestamp(self.type) else self.values).to_pylist()


@built_in
class Vocabulary(Encoding):
    """This encoding gives an id to each distinct value, by falling count and then by value.

    A value that was left out, or that fitting never saw, gets the unknown id.
    """

    kind: Literal["vocabulary"] = "vocabulary"
    max_size: Count | None = None
    """At most this many of the commonest values get an id. The special ids come on top."""
    min_count: Count = 1
    """A value gets an id only if fitting sees it this many times."""
    values: tuple[bool | int | pydantic.FiniteFloat | str, ...] | None = None
    """These values get the ids, in this order, and nothing is fitted."""
    cover_labels: bool | None = None
    """If true, a vocabulary that inputs and labels share is fitted on the fit split's labels too.

    False leaves them out, and silences the warning about labels that it lacks.
    """

    gives_ids: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False

    @pydantic.model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.values is not None and (self.max_size or self.min_count > 1):
            raise option_error("values", "given values are all kept. Remove `max_size` and `min_count`.")
        return self

    @property
    def learns(self) -> bool:
        return self.values is None

    def pinned(self, encoder: Encoder) -> Self:
        assert isinstance(encoder, VocabularyEncoder)
        values = tuple(map(encoder.example, range(encoder.size)))
        return self.model_copy(update={"values": values, "max_size": None, "min_count": 1, "cover_labels": None})

    def _given(self, column: Column) -> VocabularyEncoder:
        values, is_untyped = given_values(self.values or (), column), types.is_untyped(column)
        if values.null_count or len(comparable(values).unique()) < len(values):
            raise EventbatchError(f"`values` repeats a value, or has none, when read as {values.type}. Correct them.")
        return VocabularyEncoder(values.type, comparable(values), is_inferred=is_untyped)

    def fit_encoder(self, column: Column, backend: Backend) -> VocabularyEncoder:
        if self.values is not None:
            return self._given(column)
        coded = column.as_codes(backend)
        if coded.untyped:
            # Only the rows that fitting may see decide whether the text is numbers, and so the order of ids.
            coded = coded.pruned(backend)
            kind = types.infer(coded.dictionary, category=True)
            coded = types.convert(coded, kind if is_plain(kind) else TEXT, backend).as_codes(backend)
        values, counts = Codes(coded.codes, comparable(coded.dictionary)).value_counts(backend)
        order = frequency_order(values, counts)
        kept = order[counts[order] >= self.min_count][: self.max_size]
        return VocabularyEncoder(coded.type, values.take(kept), is_inferred=types.is_untyped(column))

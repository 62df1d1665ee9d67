"""`by`: one fit for each group of rows, and a pooled one for rare and unseen groups."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import FIRST_ID
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding
from eventbatch.encode.encodings.vocabulary import Vocabulary, VocabularyEncoder
from eventbatch.errors import counted
from eventbatch.options import Count, option_error
from eventbatch.read.values import comparable

_log = logging.getLogger("eventbatch")


def _members(groups: VocabularyEncoder, column: Column, backend: Backend) -> Array:
    """Number each row's group from 1, and give 0 to those that have no fit of their own."""
    return backend.xp.maximum(groups.encode(column, backend).values - (FIRST_ID - 1), 0).astype(np.int64)


@dataclass(frozen=True)
class GroupedEncoder(Encoder):
    groups: VocabularyEncoder
    members: tuple[Encoder, ...]
    """The pooled encoder, and then one for each of the groups."""

    def encode(self, column: Column, backend: Backend) -> Encoded:
        return self._encode(column, backend.xp.zeros(len(column), np.int64), backend)

    def encode_by(self, column: Column, groups: Column, backend: Backend) -> Encoded:
        return self._encode(column, _members(self.groups, groups, backend), backend)

    @abstractmethod
    def _encode(self, column: Column, members: Array, backend: Backend) -> Encoded: ...

    def state(self) -> object:
        return [str(self.groups.type), self.groups.state(), [member.state() for member in self.members]]


class Groupable(Encoding):
    by: str | None = None
    """Each value of this column gets a fit of its own, as when one column holds the results of many lab tests."""
    min_group_rows: Count = 20
    """With `by`, a group that has fewer fitted values than this uses the fit over all rows."""

    @pydantic.model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.by is not None and not self.learns:
            raise option_error("by", "nothing is left to fit for each group. Remove it, or the values that are given.")
        if self.by is None and self.min_group_rows != Groupable.model_fields["min_group_rows"].default:
            raise option_error("min_group_rows", "applies only with `by`. Add that, or remove this key.")
        return self

    @abstractmethod
    def grouped(self, groups: VocabularyEncoder, members: Sequence[Encoder]) -> GroupedEncoder: ...

    def fit_by(self, column: Column, groups: Column, backend: Backend) -> GroupedEncoder:
        numbers = column.as_numbers(backend)
        numbers, groups = numbers.select(numbers.present), groups.select(numbers.present)
        vocabulary = Vocabulary(min_count=self.min_group_rows).fit_encoder(groups, backend)
        members = _members(vocabulary, vocabulary.convert(groups, backend), backend)
        offsets = backend.download(backend.find_offsets(members, vocabulary.size + 1)).tolist()
        numbers = numbers.select(backend.argsort(members))
        own = [self.fit_encoder(numbers.select(slice(start, stop)), backend) for start, stop in pairwise(offsets[1:])]
        return self.grouped(vocabulary, [self.fit_encoder(numbers, backend), *own])


def warn_of_pooled_groups(place: str, encoding: Groupable, encoder: GroupedEncoder, group_count: int) -> None:
    """The values of a rare group may be on quite another scale than those of all groups together."""
    pooled_count = group_count - encoder.groups.size
    if pooled_count > 0:
        _log.warning(
            "%s: %s of %s of %r have fewer than %d values to fit on, and take the fit over all groups. "
            "Lower `min_group_rows` to give them their own.",
            place,
            f"{pooled_count:,}",
            counted(group_count, "group"),
            encoding.by,
            encoding.min_group_rows,
        )


def count_groups(column: Column, groups: Column, backend: Backend) -> int:
    """Count the groups that have a value to fit on."""
    with_values = groups.select(column.as_numbers(backend).present).as_codes(backend)
    return len(Codes(with_values.codes, comparable(with_values.dictionary)).value_counts(backend)[0])

"""What is known of one column: its type, and which of its distinct values each row has."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.keys import hash_keys
from eventbatch.read.names import folded
from eventbatch.read.times import Times
from eventbatch.tools.init import words
from eventbatch.tools.init.numbered_ids import Shape, chance_of_usual_range, shape_of, starts_unlike_ids

DAY = 86_400 * 10**6

Kind = Literal["integer", "float", "boolean", "text", "time", "list", "unusable"]


class Numbering(NamedTuple):
    """Values that are whole numbers, perhaps after some text that they all share, as in `U017`."""

    prefix: str
    numbers: np.ndarray
    """The number of each distinct value."""


@dataclass(eq=False)
class Profile:
    name: str
    kind: Kind
    codes: np.ndarray
    """Each row's place in `distinct`, or -1 if it is missing."""
    distinct: pa.Array
    times: Times | None = None
    time_keys: dict[str, str] = field(default_factory=dict)
    """What a table must say for this column to be its `time`."""
    problem: str = ""
    """Why it is unusable."""
    items: "Profile | None" = None
    size: int | None = None
    is_quoted: bool = False
    """Whether it holds numbers that the file has as text, so that a spec must declare their type."""

    @cached_property
    def count(self) -> int:
        return int((self.codes >= 0).sum())

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have each distinct value."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))

    @property
    def coverage(self) -> float:
        return self.count / max(len(self.codes), 1)

    @property
    def is_unique(self) -> bool:
        return 0 < len(self.distinct) == len(self.codes)

    @property
    def can_be_key(self) -> bool:
        return self.kind in ("integer", "text") and self.count > 0

    @cached_property
    def looks_like_key(self) -> bool:
        is_measured_number = words.words_of(self.name)[-1:] == ("number",) and words.MEASURE(self.name)
        return self.can_be_key and words.KEY.end(self.name) and not is_measured_number

    @cached_property
    def has_dates_only(self) -> bool:
        return self.times is not None and not (self.times.whole % DAY).any()

    @cached_property
    def hashes(self) -> np.ndarray:
        """A hash of each distinct value's spelling, so that 7 and `7` agree, as they do in a join."""
        return hash_keys(self.distinct)

    @cached_property
    def _in_order_of_hashes(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.hashes)
        return order, self.hashes[order]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row that has each distinct value."""
        present = np.flatnonzero(self.codes >= 0)
        _, firsts = np.unique(self.codes[present], return_index=True)
        return present[firsts]

    @cached_property
    def numbering(self) -> Numbering | None:
        if self.kind == "integer" and self.distinct.type != pa.uint64():
            return Numbering("", self.distinct.to_numpy().astype(np.int64))
        if self.distinct.type != TEXT:
            return None
        prefix = re.split(r"\d", self.distinct[0].as_py())[0]
        digits = pc.utf8_slice_codeunits(self.distinct, len(prefix))
        if not (pc.all(pc.starts_with(self.distinct, prefix)).as_py() and types.all_match(digits, r"^\d{1,18}$")):
            return None
        return Numbering(prefix, digits.cast(pa.int64()).to_numpy())

    @cached_property
    def sorted_numbers(self) -> np.ndarray:
        assert self.numbering is not None
        return np.unique(self.numbering.numbers)

    @cached_property
    def shape(self) -> Shape:
        if self.numbering is None:
            return Shape(has_trend=False, is_ragged=False)
        order = np.argsort(self.numbering.numbers)
        return shape_of(self.numbering.numbers[order], self.counts[order])

    @property
    def is_like_a_measure(self) -> bool:
        if self.kind != "integer" or self.numbering is None or self.shape.is_ragged:
            return False
        return self.shape.has_trend or starts_unlike_ids(self.sorted_numbers)

    @property
    def is_like_a_scale(self) -> bool:
        """Whether its range is that of a rating, a clock or a calendar."""
        if self.kind != "integer" or self.numbering is None:
            return False
        return chance_of_usual_range(self.sorted_numbers, is_ragged=self.shape.is_ragged) > 0.01

    @cached_property
    def counts_rows(self) -> bool:
        """Whether it numbers the rows one by one."""
        if not self.is_unique or self.numbering is None:
            return False
        return int(np.ptp(self.numbering.numbers)) == len(self.codes) - 1

    def is_named(self, name: str) -> bool:
        return folded(self.name) == folded(name)

    def equals(self, other: "Profile") -> bool:
        """Say whether a column of the same table has the same value in every row."""
        return np.array_equal(self.codes, other.codes) and np.array_equal(self.hashes, other.hashes)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Return the place in `distinct` of the value with each hash, or -1."""
        order, ordered = self._in_order_of_hashes
        places = np.minimum(np.searchsorted(ordered, hashes), len(ordered) - 1)
        return np.where(ordered[places] == hashes, order[places], -1)

    def pairs_with(self, other: "Profile") -> int:
        """Count the distinct pairs of values in the rows where this one is present."""
        pairs = self.codes * (len(other.distinct) + 1) + other.codes + 1
        return len(np.unique(pairs[self.codes >= 0]))


def unusable(name: str, problem: str) -> Profile:
    return Profile(name, "unusable", np.zeros(0, np.int64), pa.nulls(0), problem=problem)

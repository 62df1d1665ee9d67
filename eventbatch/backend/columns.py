"""A table's column on the device.

A plain column is `Numbers`, or `Codes` into a dictionary that stays on the host. `Lists` and `Versions` are built from
those, and give a row several values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.array_types import Array
from eventbatch.backend.primitives import Primitives

_INT64 = pa.int64()


def is_plain(kind: pa.DataType) -> bool:
    """Say whether values of this type fit in a numeric array. A timestamp is a count of its unit."""
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return bool(is_number or pa.types.is_timestamp(kind) or pa.types.is_boolean(kind))


def valid_flags(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Flag the values that are not null."""
    if not values.null_count:
        return np.ones(len(values), bool)
    return np.asarray(values.is_valid().to_numpy(zero_copy_only=False))


def split_nulls(values: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return plain Arrow values as NumPy numbers, and flag those that are not null. A null becomes 0 or NaN."""
    present = valid_flags(values)
    if pa.types.is_timestamp(values.type):
        values = values.view(_INT64) if isinstance(values, pa.Array) else values.cast(_INT64)
    if values.null_count and not pa.types.is_floating(values.type):
        values = values.fill_null(pa.scalar(0).cast(values.type))
    return values.to_numpy(zero_copy_only=False), present


@dataclass(frozen=True)
class Numbers:
    """Row `i` is `values[i]`, or missing (and zero) where `present[i]` is false."""

    values: Array  # [rows]
    present: Array  # [rows]
    type: pa.DataType

    @classmethod
    def of(cls, values: Array, present: Array, kind: pa.DataType, backend: Primitives) -> Numbers:
        """Wrap arrays in which NaN may stand for a missing value."""
        if values.dtype.kind == "f":
            present = present & ~backend.xp.isnan(values)
            values = backend.xp.where(present, values, values.dtype.type(0))
        return cls(values, present, kind)

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: Array | slice) -> Numbers:
        return Numbers(self.values[rows], self.present[rows], self.type)

    def has_values(self, backend: Primitives) -> bool:
        return backend.count_true(self.present) > 0

    def as_numbers(self, backend: Primitives) -> Numbers:
        return self

    def as_codes(self, backend: Primitives) -> Codes:
        # Comparing bits, not floats, is exact on every device.
        bits = self.values.view(f"i{self.values.dtype.itemsize}")
        codes, distinct_bits = backend.factorize(bits)
        dictionary = pa.array(distinct_bits.view(self.values.dtype)).cast(self.type)
        return Codes.of(codes, self.present, dictionary, backend)


@dataclass(frozen=True)
class Codes:
    """Row `i` is `dictionary[codes[i]]`. The dictionary may hold nulls, repeats and unused values.

    Work on text (parsing, comparing, hashing) is done on the dictionary, and reaches the rows through `look_up`.
    """

    codes: Array  # [rows]
    dictionary: pa.Array  # on the host
    untyped: bool = False
    """True for text that may stand for numbers: a CSV file's, or a decimal's digits."""

    @classmethod
    def of(cls, codes: Array, present: Array, dictionary: pa.Array, backend: Primitives) -> Codes:
        """Wrap codes that mean nothing where `present` is false. Those rows get the code of a new null."""
        null_code = codes.dtype.type(len(dictionary))
        codes = backend.xp.where(present, codes, null_code)
        return cls(codes, pa.concat_arrays([dictionary, pa.nulls(1, dictionary.type)]))

    @classmethod
    def missing(cls, count: int, kind: pa.DataType, backend: Primitives) -> Codes:
        """Make a column of `count` rows that are all missing."""
        return cls(backend.xp.zeros(count, np.int32), pa.nulls(1, kind))

    @property
    def type(self) -> pa.DataType:
        return self.dictionary.type

    def __len__(self) -> int:
        return len(self.codes)

    def select(self, rows: Array | slice) -> Codes:
        return replace(self, codes=self.codes[rows])

    def look_up(self, table: np.ndarray, backend: Primitives) -> Array:
        """Return `table[code]` for each row. The host array `table` has an element for each dictionary value."""
        return backend.upload(table)[self.codes]

    def is_present(self, backend: Primitives) -> Array:
        return self.look_up(valid_flags(self.dictionary), backend)

    def has_values(self, backend: Primitives) -> bool:
        return backend.count_true(self.is_present(backend)) > 0

    def _row_counts(self, backend: Primitives) -> np.ndarray:
        """Count the rows that have each code."""
        offsets = backend.find_offsets(self.codes, len(self.dictionary))
        on_host = backend.download(offsets)
        counts: np.ndarray = on_host[1:] - on_host[:-1]
        return counts

    def pruned(self, backend: Primitives) -> Codes:
        """Replace the dictionary values that no row has by nulls, so that they cannot cause an error."""
        is_used = self._row_counts(backend) > 0
        if is_used.all() or (is_used | ~valid_flags(self.dictionary)).all():
            return self
        return replace(self, dictionary=pc.if_else(is_used, self.dictionary, None))

    def value_counts(self, backend: Primitives) -> tuple[pa.Array, np.ndarray]:
        """Return the distinct values that rows have, other than null, and the number of rows with each."""
        row_counts = self._row_counts(backend)  # [dictionary]
        is_used = (row_counts > 0) & valid_flags(self.dictionary)
        # The dictionary may hold a value several times, so the counts of its repeats are added up.
        distinct = self.dictionary.filter(is_used).dictionary_encode()
        counts = np.zeros(len(distinct.dictionary), np.int64)
        np.add.at(counts, distinct.indices.to_numpy(), row_counts[is_used])
        return distinct.dictionary, counts

    def as_numbers(self, backend: Primitives) -> Numbers:
        values, present = split_nulls(self.dictionary)
        return Numbers.of(self.look_up(values, backend), self.look_up(present, backend), self.type, backend)

    def as_codes(self, backend: Primitives) -> Codes:
        return self


Column: TypeAlias = Numbers | Codes


@dataclass(frozen=True)
class Lists:
    """Row `i` is `items[offsets[i]:offsets[i + 1]]`, or missing (and empty) where `present[i]` is false."""

    offsets: Array  # [rows + 1]
    present: Array  # [rows]
    items: Column
    size: int | None = None
    """The length of every list that is present, where the column's type fixes it."""

    @property
    def type(self) -> pa.DataType:
        if self.size is None:
            return pa.large_list(self.items.type)
        return pa.list_(self.items.type, self.size)

    def __len__(self) -> int:
        return len(self.present)

    def has_values(self, backend: Primitives) -> bool:
        return backend.count_true(self.present) > 0


@dataclass(frozen=True)
class LinkedLists:
    """Row `i` has the list of `lists` at `rows[i]`. Events that link to one row share its list, and do not copy it."""

    lists: Lists
    rows: Array  # [rows]
    present: Array  # [rows]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Versions:
    """A column whose values depend on the sample: each row has the last of its versions that the sample can see.

    Row `i` has the versions `values[starts[i]:stops[i]]`, which become visible at the rising times `known`.
    """

    starts: Array  # [rows]
    stops: Array  # [rows]
    known: Array  # [versions]
    values: Column  # [versions]

    def __len__(self) -> int:
        return len(self.starts)


AnyColumn: TypeAlias = Column | Lists | LinkedLists | Versions

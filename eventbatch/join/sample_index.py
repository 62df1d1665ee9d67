"""The samples: who, when, in which split, and the key that their randomness comes from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, at, choices, counted
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.clock import Clock
from eventbatch.read.keys import positions_in
from eventbatch.reducer import Reducer

ALL_SPLITS = "*"
"""Stands for the samples of every split, unless one split has that name."""


@dataclass(frozen=True)
class SampleIndex:
    """What the host knows of the samples. Arrays have one element for each, in the order of their table."""

    entity_keys: pa.Array
    """The distinct entities, sorted. `entities` indexes this."""
    entities: np.ndarray
    cutoffs: np.ndarray | None
    clock: Clock
    keys: np.ndarray
    splits: dict[str, np.ndarray] | None
    """The rows of each split."""
    ids: pa.ChunkedArray | None
    passthrough: dict[str, pa.ChunkedArray]
    table_rows: np.ndarray | None = None
    """Each sample's row in the samples table, where that is not its own number. `ids` and `passthrough` go by it."""
    tiles: np.ndarray | None = None
    """Each sample's number among those that a stride made of one row."""
    numbers: np.ndarray | None = None
    """In a shard, whose table is a part of the whole: each sample's row in the whole."""
    kept: np.ndarray | None = None
    """The rising rows that filters have left, if there were any. The other fields still have every sample."""
    table_size: int | None = None
    """The rows of the samples table, if some of them are no samples."""

    @property
    def selected(self) -> np.ndarray:
        return np.arange(len(self)) if self.kept is None else self.kept

    def split_of(self, row: int) -> str | None:
        for name, rows in (self.splits or {}).items():
            position = rows.searchsorted(row)
            if position < len(rows) and rows[position] == row:
                return name
        return None

    def numbered(self, rows: np.ndarray) -> np.ndarray:
        """Return the samples' `sample_index`: their rows in the whole table, of which a shard has a part."""
        return self.in_table(rows) if self.numbers is None else self.numbers[rows]

    def in_table(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.table_rows is None else self.table_rows[rows]

    @property
    def table_length(self) -> int:
        if self.table_size is not None:
            return self.table_size
        if self.numbers is not None:
            return int(self.numbers.max(initial=-1)) + 1
        return len(self) if self.table_rows is None else int(self.table_rows.max(initial=-1)) + 1

    def __len__(self) -> int:
        return len(self.entities)

    def rows(self, split: object) -> np.ndarray:
        """Return the rows of a split that the filters kept. `split` is None where there are no splits."""
        if split == ALL_SPLITS and ALL_SPLITS not in (self.splits or ()):
            return self.selected
        if self.splits is None:
            if split is not None:
                raise EventbatchError(f"split={split!r}: these samples have no splits. Leave the argument out.")
            return self.selected
        if split is None:
            raise EventbatchError(
                f"these samples have splits, so name one {choices('', self.splits)} For all, give '*'."
            )
        if str(split) not in self.splits:
            raise EventbatchError(f"there is no split {split!r} {choices(split, self.splits)}")
        rows = self.splits[str(split)]
        return rows if self.kept is None else rows[np.isin(rows, self.kept, assume_unique=True)]

    def describe(self, row: int) -> str:
        """Name a sample for a message."""
        number = row if self.table_rows is None else int(self.table_rows[row])
        known_as = "" if self.ids is None else f"id {self.ids[number].as_py()!r}, "
        number = number if self.numbers is None else int(self.numbers[row])
        return f"sample {number} ({known_as}entity {self.entity_keys[self.entities[row]].as_py()!r})"


def check_no_gaps(present: Array, place: str, backend: Backend, reducer: Reducer) -> None:
    gaps = backend.xp.flatnonzero(~present)
    if len(gaps):
        row = reducer.sample_row(int(gaps[0]))
        raise EventbatchError(
            f"{place}: is empty for {counted(len(gaps), 'sample')}, first in row {row} (counting from 0). "
            "Fill or remove those rows."
        )


def read_splits(column: AnyColumn, kept: Array, backend: Backend, reducer: Reducer) -> tuple[list[str], Array]:
    """Return the names that the `kept` rows have, sorted, and each row's position among them."""
    with at("samples.split"):
        if not isinstance(column, Column):
            raise EventbatchError("needs one name for each sample. Name a plain column.")
        coded = types.convert(column, TEXT, backend).as_codes(backend)
    names = pa.array(reducer.union("splits", coded.select(kept).value_counts(backend)[0].to_pylist()), TEXT)
    numbers = coded.look_up(positions_in(names, coded.dictionary), backend)
    check_no_gaps((numbers >= 0) | ~kept, "samples.split", backend, reducer)
    return names.to_pylist(), numbers


def rows_by_split(names: list[str], numbers: Array, backend: Backend) -> dict[str, np.ndarray]:
    """Return each split's rows, in ascending order. `numbers` has each sample's position in `names`."""
    order = backend.argsort(numbers)
    stops = backend.xp.searchsorted(numbers[order].astype(np.int64), backend.xp.arange(len(names)), "right")
    return dict(zip(names, np.split(backend.download(order), backend.download(stops)), strict=False))


def sample_keys(entity_keys: pa.Array, entities: Array, cutoffs: Array | None, clock: Clock, backend: Backend) -> Array:
    """Hash each sample's entity, cut-off, and ordinal among the samples that share both."""
    cutoffs = backend.xp.zeros(len(entities), np.int64) if cutoffs is None else cutoffs
    moments = hash_moments(entity_keys, entities, cutoffs, clock, backend)
    ordinals = backend.number_repeats(entities, cutoffs)
    return backend.mix_in(moments.view(np.int64), ordinals).view(np.uint64)


def hash_moments(entity_keys: pa.Array, entities: Array, times: Array, clock: Clock, backend: Backend) -> Array:
    """Hash the value of each entity with a time."""
    xp = backend.xp
    # Element 0 serves the rows whose entity is -1.
    hashes = xp.concatenate([xp.zeros(1, np.int64), backend.hash_keys(entity_keys)])[entities + 1]
    # Splitting off the nanoseconds keeps a hash the same when some other time makes the clock finer.
    parts = (times // 1000, times % 1000) if clock == "ns" else (times, xp.zeros(len(times), np.int64))
    for part in parts:
        hashes = backend.mix_in(hashes, part)
    unsigned: Array = hashes.view(np.uint64)
    return unsigned

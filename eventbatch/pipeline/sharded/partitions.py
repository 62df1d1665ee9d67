"""Cut the hashes of entities into partitions that fit the limit, and read one back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.pipeline.sharded.chunk_statistics import ChunkStatistics
from eventbatch.pipeline.sharded.key_hashes import HASHES
from eventbatch.pipeline.sharded.runs import Block, Span, join_blocks, without_dictionaries
from eventbatch.pipeline.sharded.task_store import TaskStore
from eventbatch.read.arrow import is_list
from eventbatch.read.table_slice import TableSlice

_READ_AT_ONCE = 32
"""In blocks."""


@dataclass(frozen=True)
class Spilled:
    """A table's runs, in the order of its rows."""

    runs: list[dict[str, Any]]
    examples: list[pa.Table]
    costs: list[float]
    """The memory that preparing each chunk's rows takes."""
    is_whole: bool
    file_ends: list[int]
    """The row at which each file ends."""

    def __len__(self) -> int:
        return sum(run["rows"] for run in self.runs)

    @cached_property
    def chunks(self) -> list[ChunkStatistics]:
        return [chunk for run in self.runs for chunk in run["chunks"]]

    @cached_property
    def _run_costs(self) -> list[float]:
        costs = iter(self.costs)
        return [sum(islice(costs, len(run["chunks"]))) for run in self.runs]

    def has_single_values(self, column: str) -> bool:
        """Say whether the files have this column, and none has lists in it."""
        kinds = [table.schema.field(column).type for table in self.examples if column in table.column_names]
        return bool(kinds) and not any(map(is_list, kinds))

    def estimate_rows(self, entity_hash: int) -> float:
        """Estimate how many rows have this hash."""
        return float(sum(chunk["rows"] * np.mean(chunk["sampled"] == entity_hash) for chunk in self.chunks))

    def partition(self, low: int, high: int) -> "TablePartition":
        """Find the blocks of each run that may hold the hashes from `low` up to `high`."""
        if self.is_whole:
            low, high = 0, HASHES
        spans, first_row = [], 0
        for run, cost in zip(self.runs, self._run_costs, strict=True):
            first, last = int(run["highs"].searchsorted(low)), int(run["lows"].searchsorted(high))
            offsets = run["edges"][[*range(first, last, _READ_AT_ONCE), last]].tolist()
            # Offsets count back from the run's end.
            cost_per_byte = cost / -int(run["edges"][0])
            for start, stop in pairwise(offsets):
                spans.append(Span(run["name"], start, stop, first_row, cost_per_byte * (stop - start)))
            first_row += run["rows"]
        mixes_files = len(self.chunks) > len(self.runs)
        return TablePartition(spans, self.examples, self.file_ends, low, high, mixes_files)


@dataclass(frozen=True)
class TablePartition:
    """A partition's rows of one table."""

    spans: list[Span]
    examples: list[pa.Table]
    file_ends: list[int]
    """The row of the whole table at which each file ends."""
    low: int
    high: int
    mixes_files: bool
    """Whether some run holds rows of several files."""
    only: np.ndarray | None = None
    """The rising numbers of the rows to read, where those are not all."""

    def blocks(self, task_store: TaskStore) -> Iterator[Block]:
        for span in self.spans:
            for block in span.read(task_store):
                first, last = block.hashes.searchsorted([self.low, self.high]).tolist()
                if self.only is not None:
                    rows = block.rows[first:last]
                    is_wanted = self.only.searchsorted(rows) < self.only.searchsorted(rows, "right")
                    if is_wanted.any():
                        yield block.select(first + np.flatnonzero(is_wanted))
                elif last - first == len(block.hashes):
                    yield block
                elif first < last:
                    yield block.select(slice(first, last))

    def table_slice(self, blocks: Sequence[Block], *, in_order: bool = False) -> tuple[TableSlice, np.ndarray]:
        """Join blocks into a table, and return it with each row's number in its source.

        An entity's rows are always in their source's order. With `in_order`, all rows are.
        """
        tables, numbers = [], [np.zeros(0, np.int64)]
        for _, group in groupby(blocks, lambda block: block.table.schema.serialize()):
            same = list(group)
            table, rows = join_blocks(same), np.concatenate([b.rows for b in same])
            if in_order:
                order = np.argsort(rows)
                # Arrow cannot take rows across dictionaries that hold nulls.
                table, rows = table.cast(without_dictionaries(table.schema)).take(order), rows[order]
            tables.append(table)
            numbers.append(rows)
        return TableSlice((*self.examples, *tables), sum(map(len, self.examples))), np.concatenate(numbers)


@dataclass(frozen=True)
class Partition:
    """The entities whose hashes are from `low` up to `high`."""

    low: int
    high: int
    cost: int
    tables: dict[str | None, TablePartition]
    slice: int | None = None
    """Its number, if it is a part of one entity. Such a part is fitted on, and never built."""

    @classmethod
    def of(cls, tables: Mapping[str | None, Spilled], low: int, high: int, cost: int) -> "Partition":
        return cls(low, high, cost, {name: table.partition(low, high) for name, table in tables.items()})

    @property
    def is_one_hash(self) -> bool:
        return self.high - self.low == 1

    @property
    def is_thinned(self) -> bool:
        """Whether slices stand in for the rows that it lacks."""
        return any(share.only is not None for share in self.tables.values())

    @property
    def identity(self) -> object:
        return self.low, self.high, self.slice

    def keeping(self, rows: Mapping[str | None, np.ndarray]) -> "Partition":
        """Read only these `rows` of their tables."""
        return replace(self, tables={name: replace(own, only=rows.get(name)) for name, own in self.tables.items()})

    def read(self, task_store: TaskStore, sampled: str | None) -> dict[str | None, tuple[TableSlice, np.ndarray]]:
        """`sampled` is the table whose rows the samples are, which keep its order.

        In every table, a file's rows come before those of the next file.
        """
        return {
            name: share.table_slice(list(share.blocks(task_store)), in_order=name == sampled or share.mixes_files)
            for name, share in self.tables.items()
        }


def cut_partitions(tables: Mapping[str | None, Spilled], budget: float) -> list[Partition]:
    """Cut partitions by the first estimate of their cost."""
    # Each chunk keeps a sample of its hashes, and each of those stands for an equal share of the chunk's cost.
    sampled = [np.zeros(1, np.int64)]
    weights = [np.zeros(1)]
    for table in tables.values():
        if not table.is_whole:
            for chunk, cost in zip(table.chunks, table.costs, strict=True):
                sampled.append(chunk["sampled"])
                weights.append(np.full(len(chunk["sampled"]), cost / len(chunk["sampled"])))
    hashes, positions = np.unique(np.concatenate(sampled), return_inverse=True)
    costs = np.bincount(positions, np.concatenate(weights))  # [hashes]

    bounds = np.unique([0, HASHES, *even_cuts(hashes, costs, budget)])
    cost_before = np.append(0, np.cumsum(costs))[hashes.searchsorted(bounds)]  # [partitions + 1]
    return [
        Partition.of(tables, low, high, int(cost))
        for (low, high), cost in zip(pairwise(bounds.tolist()), np.diff(cost_before).tolist(), strict=True)
    ]


def even_cuts(hashes: np.ndarray, costs: np.ndarray, budget: float) -> list[int]:
    """Cut rising hashes into ranges of about equal cost. One that costs much of the budget gets a range of its own.

    >>> even_cuts(np.arange(7) * 10, np.array([1, 1, 1, 9, 1, 1, 1]), budget=4)
    [21, 30, 31]
    """
    is_skewed = (costs > budget / 3) & (costs.sum() > budget)
    totals = np.cumsum(np.where(is_skewed, 0, costs))
    count = int(np.ceil(totals[-1] / budget))
    cuts = hashes[totals.searchsorted(totals[-1] * np.arange(1, count) / max(count, 1))] + 1
    skewed = hashes[is_skewed]
    return [*cuts.tolist(), *skewed.tolist(), *(skewed + 1).tolist()]

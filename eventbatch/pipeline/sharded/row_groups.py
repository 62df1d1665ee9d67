"""Spill one large Parquet file with many tasks, each of which starts at a row group.

The runs must be those that one task would write (see `chunk_statistics.py`), and a run's end depends on all batches
before it. So a first round of tasks only measures the batches. In the second, each task writes the runs that start in
its row groups, and reads on into the next ones to finish its last run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice, pairwise

import numpy as np
import pyarrow as pa

from eventbatch.pipeline.sharded.examples import with_examples
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.spilling import Chunk, Spill, SpillIndex, is_spilled, put_index, up_to_size, write_runs
from eventbatch.pipeline.sharded.task_store import TaskStore

_RUNS_OF_A_TASK = 3


@dataclass(frozen=True)
class _BatchSize:
    nbytes: int
    schema: pa.Schema


@dataclass(frozen=True)
class _Share:
    """The runs that one task writes."""

    file: Spill
    first_row_group: int
    skipped_batches: int
    """These end the last run of the task before."""
    run_numbers: range


def count_tasks(file: Spill) -> int:
    """Say how many tasks a file is worth."""
    groups = file.source.row_group_count
    if groups == 1:
        return 1
    return max(min(groups, file.source.memory_needed() // (_RUNS_OF_A_TASK * file.limit.run)), 1)


def spill_by_row_groups(task_store: TaskStore, files: Sequence[Spill], executor: Executor) -> None:
    """Leave the entries that `spill` would leave for each of these files."""
    states = executor.map(partial(is_spilled, task_store), [[file] for file in files], "Checking the cache")
    files = [file for file, is_done in zip(files, states, strict=True) if not is_done]
    row_groups = [_cut_row_groups(file) for file in files]

    to_measure = [(file, own) for file, ranges in zip(files, row_groups, strict=True) for own in ranges]
    measured = iter(executor.map(_measure_batches, to_measure, "Measuring row groups"))
    shares = [
        _share_out(file, ranges, list(islice(measured, len(ranges))))
        for file, ranges in zip(files, row_groups, strict=True)
    ]

    every_share = [share for own in shares for share in own]
    written = iter(executor.map(partial(_write_share, task_store), every_share, "Reading row groups"))
    indexes = [(file, list(islice(written, len(own)))) for file, own in zip(files, shares, strict=True)]
    executor.map(partial(_finish, task_store), indexes, "Checking files")


def _cut_row_groups(file: Spill) -> list[range]:
    bounds = np.linspace(0, file.source.row_group_count, count_tasks(file) + 1).round().astype(int)
    return [range(start, stop) for start, stop in pairwise(bounds.tolist())]


def _measure_batches(task: tuple[Spill, range]) -> list[_BatchSize]:
    file, groups = task
    batches = file.batches(file.source.row_groups(groups.start, groups.stop))
    return [_BatchSize(batch.nbytes, batch.schema) for batch in batches]


def _share_out(file: Spill, row_groups: Sequence[range], sizes: Sequence[Sequence[_BatchSize]]) -> list[_Share]:
    """`sizes` has the batches of each range of `row_groups`."""
    chunks = up_to_size((size for own in sizes for size in own), file.limit.run)
    run_offsets = np.array([0, *accumulate(map(len, chunks))])  # [runs + 1], in batches
    task_offsets = [0, *accumulate(map(len, sizes))]  # [tasks + 1], in batches
    first_runs = run_offsets.searchsorted(task_offsets).tolist()

    shares = []
    for number, (first, stop) in enumerate(pairwise(first_runs)):
        if first < stop:
            skipped = int(run_offsets[first]) - task_offsets[number]
            shares.append(_Share(file, row_groups[number].start, skipped, range(first, stop)))
    return shares


def _write_share(task_store: TaskStore, share: _Share) -> SpillIndex:
    file = share.file
    source = file.source.row_groups(share.first_row_group, file.source.row_group_count)
    batches = islice(file.batches(source), share.skipped_batches, None)
    chunks = islice(up_to_size(batches, file.limit.run), len(share.run_numbers))
    groups = ([Chunk(file, pa.concat_tables(own))] for own in chunks)
    return write_runs(task_store, file.name, groups, share.run_numbers.start)


def _finish(task_store: TaskStore, task: tuple[Spill, list[SpillIndex]]) -> None:
    file, indexes = task
    file.check_unchanged()
    examples: list[pa.Table] = []
    for table in (table for index in indexes for table in index["examples"]):
        examples = with_examples(examples, table, file.options)
    runs = [run for index in indexes for run in index["runs"]]
    put_index(task_store, file.name, {"runs": runs, "examples": examples})

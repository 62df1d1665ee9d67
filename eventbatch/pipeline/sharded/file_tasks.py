"""Share out the tables' files among tasks: small files go together, and large ones are split by row groups."""

from collections.abc import Mapping, Sequence
from functools import partial

from eventbatch.pipeline.cache_key import SourceHash, hash_source
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.row_groups import count_tasks, spill_by_row_groups
from eventbatch.pipeline.sharded.spilling import Spill, SpillIndex, index_name, spill
from eventbatch.pipeline.sharded.task_store import TaskStore
from eventbatch.read.source import Source

_SMALL_FILE = 2**18
"""In bytes. Writing such a file's own entries would take longer than parsing it."""
_FEW_FILES = 32
_USUAL_GROUP = 128
_LARGEST_GROUP = 512


def _is_small(source: Source) -> bool:
    return bool(source.files) and source.files[0].size() < _SMALL_FILE


def hash_parts(parts: Sequence[Source], executor: Executor) -> list[SourceHash]:
    """Hash sources of one file or frame each. A frame is not sent to the cluster."""
    tasks: list[list[Source]] = []
    has_room = False
    for part in (part for part in parts if part.files):
        is_small = _is_small(part)
        if not (is_small and has_room):
            tasks.append([])
        tasks[-1].append(part)
        has_room = is_small and len(tasks[-1]) < _USUAL_GROUP
    of_files = (content for own in executor.map(_hash_each, tasks, "Hashing") for content in own)
    return [next(of_files) if part.files else hash_source(part) for part in parts]


def _hash_each(parts: Sequence[Source]) -> list[SourceHash]:
    return [hash_source(part) for part in parts]


def group_small_files(files: Sequence[Spill]) -> list[list[Spill]]:
    """Group the small files that follow each other.

    A group ends at a file whose hash says so, and not after a fixed number. A new file then changes only its own group.
    """
    are_small = [_is_small(file.source) for file in files]
    if sum(are_small) <= _FEW_FILES:
        return [[file] for file in files]
    groups: list[list[Spill]] = []
    has_room = False
    for file, is_small in zip(files, are_small, strict=True):
        if not (is_small and has_room):
            groups.append([])
        groups[-1].append(file)
        ends_group = int(file.fingerprint[-8:], 16) % _USUAL_GROUP == 0
        has_room = is_small and not ends_group and len(groups[-1]) < _LARGEST_GROUP
    return groups


def spill_tables(
    tables: Mapping[str | None, Sequence[Spill]], task_store: TaskStore, executor: Executor
) -> dict[str | None, list[SpillIndex]]:
    """Spill all that the cache lacks, and return each table's indexes, in the order of its files."""
    groups = {table: group_small_files(files) for table, files in tables.items()}
    frames, large_files, others = [], [], []
    for group in (group for own in groups.values() for group in own):
        if not group[0].source.files:
            frames.append(group)
        elif executor.client is not None and len(group) == 1 and count_tasks(group[0]) > 1:
            large_files += group
        else:
            others.append(group)

    for_tasks = executor.task_store(task_store)
    executor.map(partial(spill, for_tasks), others, "Reading files")
    spill_by_row_groups(for_tasks, large_files, executor)
    # A frame is not sent to the cluster.
    Executor(None).map(partial(spill, task_store), frames, "Reading")
    return {table: [task_store.get(index_name(group)) for group in own] for table, own in groups.items()}

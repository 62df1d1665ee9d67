"""Fit the state in stages: columns, then what is made of their ids, then ages and gaps. Each is one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from eventbatch.encode.encodings.base import Encoder
from eventbatch.encode.encodings.groups import Groupable, GroupedEncoder, warn_of_pooled_groups
from eventbatch.encode.encodings.popularity import Popularity
from eventbatch.encode.encodings.tuples import Tuples
from eventbatch.encode.fields import Field
from eventbatch.encode.fit import by_key
from eventbatch.encode.id_spaces import lay_out_spaces
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.pipeline.serialize import pack, unpack
from eventbatch.pipeline.sharded import partial_fit
from eventbatch.pipeline.sharded.counting import MemoryBudget, PartialStatistics, total_counts
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.partition_reducer import combined
from eventbatch.pipeline.sharded.partitions import Partition
from eventbatch.pipeline.sharded.skew import counts_events
from eventbatch.pipeline.sharded.task_store import TaskStore, entry_name
from eventbatch.pipeline.sharded.tasks import Stage, load_state
from eventbatch.storage import content_hash


def with_first_state(stage: Stage, state: FittedState, task_store: TaskStore) -> Stage:
    """Return the stage with the encoders that need no fitting."""
    stage = replace(stage, state=entry_name("state", stage.identity))
    task_store.put(stage.state, {"state": pack(state)})
    return stage


def fit_further(
    stage: Stage, partitions: Sequence[Partition], executor: Executor, memory_budget: MemoryBudget
) -> tuple[Stage, bool]:
    """Return the stage with the state and the global statistics after one more pass, and whether the state is whole.

    With nothing to fit, the global statistics still take a pass.
    """
    name = entry_name("state", stage.state)
    saved = memory_budget.task_store.find(name) or _pass(name, stage, partitions, executor, memory_budget)
    return replace(stage, state=name, global_stats=saved["facts"]), saved["is_done"]


def _pass(
    name: str, stage: Stage, partitions: Sequence[Partition], executor: Executor, memory_budget: MemoryBudget
) -> dict[str, Any]:
    """Run one fitting pass on every partition, and save the resulting state as the entry `name`."""
    task_store, fields = memory_budget.task_store, stage.spec.all_fields
    stage = executor.run_until_agreed(stage, partitions)
    found = [task_store.get_part(stage.entry(partition), _without_statistics) for partition in partitions]
    known = load_state(task_store, stage.state)
    added = _added(found, partitions, stage, executor, memory_budget.values)
    state = FittedState(*(vars(known)[part] | own for part, own in vars(added).items()))
    is_done = not found[0]["tallies"] or all(field.key in state.encoders for field in fields)
    if is_done:
        lay_out_spaces(fields, state)
    global_stats = combined([stage.global_stats, *(each[key] for each in found for key in ("facts", "noted"))])
    saved = {"state": pack(state), "facts": global_stats, "is_done": is_done}
    task_store.put(name, saved)
    for partition in partitions:
        task_store.remove(stage.entry(partition))
    return saved


def _without_statistics(entry: dict[str, Any]) -> dict[str, Any]:
    """Keep only the keys of the encoders that a partition has tallied."""
    return entry | {"tallies": list(entry["tallies"])}


def _added(
    found: Sequence[dict[str, Any]], partitions: Sequence[Partition], stage: Stage, executor: Executor, at_once: int
) -> FittedState:
    """Merge the partial statistics, with a task for each encoder. The partitions must agree on all else."""
    added: FittedState = unpack(found[0]["added"])
    uses, learned_keys = by_key(stage.spec.all_fields), found[0]["tallies"]
    for other in found[1:]:
        for part, own in vars(unpack(other["added"])).items():
            for key, value in vars(added)[part].items():
                if content_hash(pack(value)) != content_hash(pack(own.get(key))):
                    raise _disagreement(key)

    entries = [stage.entry(partition) for partition in partitions]
    merges = []
    for key in learned_keys:
        is_of_events = counts_events(uses[key], stage.spec)
        # A skewed entity is there twice: as its slices, which have all of its events, and thinned. One of them counts.
        counted = [not own.is_thinned if is_of_events else own.slice is None for own in partitions]
        merges.append((uses[key][0], list(compress(entries, counted))))
    merge = partial(_merge, MemoryBudget(at_once, stage.task_store))
    for key, (encoder, group_count) in zip(learned_keys, executor.map(merge, merges, "Merging"), strict=True):
        added.encoders[key] = encoder
        first = uses[key][0]
        if isinstance(encoder, GroupedEncoder) and isinstance(first.encoding, Groupable):
            warn_of_pooled_groups(first.place, first.encoding, encoder, group_count)

    # The state lists its encoders in the order of the fields, as it does when it is fitted in memory.
    return replace(added, encoders={key: added.encoders[key] for key in uses if key in added.encoders})


def _merge(memory_budget: MemoryBudget, task: tuple[Field, Sequence[str]]) -> tuple[Encoder, int]:
    """Fit a field's encoder on the statistics that these entries hold. With `by`, also count its groups."""
    field, entries = task
    each = [memory_budget.task_store.get_part(name, lambda entry: entry["tallies"][field.key]) for name in entries]
    if any(statistics["type"] != each[0]["type"] for statistics in each):
        raise _disagreement(field.place)
    group_count = 0
    if "groups" in each[0]:
        totals = total_counts([statistics["groups"] for statistics in each], memory_budget)
        group_count = sum(len(counts) for _, counts in totals)
    with at(field.place):
        return _fitted(field.encoding, each, memory_budget), group_count


def _fitted(encoding: Any, each: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> Encoder:
    if isinstance(encoding, Tuples):
        return partial_fit.fit_tuples(encoding, each, memory_budget)
    if isinstance(encoding, Popularity):
        return partial_fit.fit_id_counts(each)
    if "groups" in each[0]:
        return partial_fit.fit_groups(encoding, each, memory_budget)
    return partial_fit.METHODS[type(encoding)].fit(encoding, each, memory_budget)


def _disagreement(place: str) -> EventbatchError:
    return EventbatchError(
        f"{place}: its column reads as different types in different partitions. Declare its `types`."
    )

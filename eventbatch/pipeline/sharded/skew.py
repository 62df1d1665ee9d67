"""Handle a skewed entity: one that is too large for a partition.

Fitting sees its rows a slice at a time. Its shard is built from the *thinned* entity, which has only the rows that some
sample can keep. That needs a spec in which every history is an entity's last `max_events`.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.devices import open_backend
from eventbatch.encode.encodings.popularity import Popularity
from eventbatch.encode.encodings.tuples import Tuples
from eventbatch.encode.fields import Field
from eventbatch.encode.fit import by_key
from eventbatch.encode.state import FittedState
from eventbatch.features.inputs.catalogue import ItemInput
from eventbatch.features.inputs.events import EventInput, event_inputs
from eventbatch.features.inputs.nested import Nested
from eventbatch.join.database import SAMPLES
from eventbatch.join.left_out import count_left_out
from eventbatch.join.precision import Precisions
from eventbatch.join.source_tables import Relations
from eventbatch.join.where import is_filter
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.join import LeftOut
from eventbatch.pipeline.open import open_tables
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.pipeline.sharded.messages import holding_messages
from eventbatch.pipeline.sharded.partitions import Partition
from eventbatch.pipeline.sharded.runs import Block, Span
from eventbatch.pipeline.sharded.task_store import entry_name
from eventbatch.pipeline.sharded.tasks import Stage
from eventbatch.read import durations
from eventbatch.read.frames import NO_ROWS
from eventbatch.read.keys import sorted_distinct
from eventbatch.read.memory import in_units
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")


def _event_tables(spec: ResolvedSpec) -> set[str]:
    return {table for part in spec.inputs.values() for table in part.event_tables}


def counts_events(uses: list[Field], spec: ResolvedSpec) -> bool:
    """Say whether an encoder is fitted on rows of events, and so from the slices."""
    if isinstance(uses[0].encoding, Tuples | Popularity):
        return not uses[0].is_label
    return any(
        field_source.table in _event_tables(spec) and not field.time_delta
        for field in uses
        for field_source in field.field_sources
    )


def _may_use_any_row(part: EventInput, events: set[str]) -> bool:
    keeps_the_last = part.leader or (part.max_events and part.keep == "last" and not part.stride)
    drops_rows = getattr(part, "missing", "emit") != "emit" or getattr(part, "required", ())
    lists_them_as_facts = events & set(getattr(part, "entity", ()))
    goes_by_the_widest = isinstance(part, Nested) and not part.has_fixed_width
    return bool((part.events and not keeps_the_last) or drops_rows or lists_them_as_facts or goes_by_the_widest)


def _obstacles(spec: ResolvedSpec) -> Iterator[str]:
    """Yield the places in a spec on account of which a sample may need any of its entity's rows."""
    events, inputs = _event_tables(spec), event_inputs(spec.inputs)
    yield from (f"inputs.{name}" for name, part in inputs.items() if _may_use_any_row(part, events))
    for name, table in spec.tables.items():
        is_linked = any(link.table in events for link in table.links.values())
        is_plain = not (table.recorded or table.delay or table.group or table.links or table.min_rows)
        # Which type an expression reads a column as is settled by all rows, and a slice has only some.
        if table.derive or (table.where and any(map(is_filter, table.where.columns))):
            is_plain = False
        if is_linked or (name in events and not is_plain):
            yield f"tables.{name}"
    yield from (f"inputs.{name}" for name, part in spec.inputs.items() if isinstance(part, ItemInput))
    yield from (f"tables.{name}.sample_key" for name, table in spec.tables.items() if table.sample_key)
    if len(spec.aggregates) > sum(bool(source.aggregate) for source in spec.field_sources):
        yield "a window with a value for each id"
    if spec.inputs_until is not None:
        yield "inputs_until"
    if spec.samples and (spec.samples.table or spec.samples.active or spec.samples.links):
        yield "samples"
    yield from (field_source.place for field_source in spec.field_sources if field_source.aggregate)
    for name, fields in spec.fields.items():
        # Each slice has the entity's own row again, which would then be counted once for each.
        counts_ids = any(isinstance(field.encoding, Popularity) for field in fields)
        if counts_ids and not spec.inputs[spec.owner_of(name)].event_tables:
            yield f"targets.{name}.negatives"
    for uses in by_key(spec.all_fields).values():
        # An encoder is fitted either on the slices or on the thinned rows, and cannot have some of each.
        from_slices = [
            source.table in events and not field.time_delta for field in uses for source in field.field_sources
        ]
        if any(from_slices) and not all(from_slices):
            yield uses[0].place


@dataclass(frozen=True)
class Thinned:
    partitions: list[Partition]
    """All of them, each skewed entity with only the rows that its samples can keep."""
    slices: list[Partition]
    left_out: list[LeftOut]
    """The skewed entities' counts, which their shards cannot make."""
    file_rows: dict[int, dict[str, np.ndarray]]
    """By each one's hash and by table, how many rows with its key each file has, of those that count."""


def thin_skewed_entities(
    partitions: list[Partition], stage: Stage, state: FittedState, budget: float, executor: Executor
) -> Thinned:
    """Thin each skewed entity, if the spec allows it."""
    skewed = [each for each in partitions if each.is_one_hash and each.cost > budget]
    found = {}
    if not any(_obstacles(stage.spec)):
        results = executor.map(partial(_thin, stage, state.compared, budget), skewed, "Thinning large entities")
        found = {entity.low: result for entity, result in zip(skewed, results, strict=True) if result}
    return Thinned(
        [each.keeping(found[each.low]["rows"]) if each.low in found else each for each in partitions],
        [piece for entity in skewed if entity.low in found for piece in _slices(entity, stage.spec, budget)],
        [result["left_out"] for result in found.values()],
        {low: result["file_rows"] for low, result in found.items()},
    )


def check_largest_entity(partitions: list[Partition], spec: ResolvedSpec, limit: Limit, *, warns: bool) -> None:
    """Refuse an entity that must be built whole and is far over the limit. A smaller overrun is a warning."""
    cost = max((each.cost for each in partitions if each.is_one_hash and not each.is_thinned), default=0)
    reason = f"under {next(_obstacles(spec), 'these keys')}, a sample may use all its rows"
    limit.refuse_if_far_over(cost, f"one entity must be built whole, since {reason}. That")
    if warns and cost > limit.size:
        _log.warning("One entity needs about %s, which is over `memory_limit`: %s.", in_units(cost), reason)


def _slices(entity: Partition, spec: ResolvedSpec, budget: float) -> list[Partition]:
    """Cut an entity into slices. Each has some rows of one table of events, and all of the entity's other rows."""
    events = [name for name in spec.tables if name in _event_tables(spec)]
    bare = entity.tables | {name: replace(entity.tables[name], spans=[]) for name in events}
    found: list[Partition] = []
    for name in events:
        groups: list[list[Span]] = []
        for span in entity.tables[name].spans:
            if not groups or sum(each.cost for each in groups[-1]) + span.cost > budget / 2:
                groups.append([])
            groups[-1].append(span)
        for spans in groups:
            tables = bare | {name: replace(entity.tables[name], spans=spans)}
            found.append(replace(entity, tables=tables, cost=int(budget), slice=len(found)))
    return found


def _thin(stage: Stage, compared: Precisions, budget: float, entity: Partition) -> dict[str, Any] | None:
    """Find the rows that a sample can keep, and count those that are left out. Give None if it is several entities."""
    name = entry_name("skewed", stage.identity, entity.identity)
    done = stage.task_store.find(name)
    if done is None:
        with holding_messages():
            done = {"found": _search(stage, compared, budget, entity)}
        stage.task_store.put(name, done)
    found: dict[str, Any] | None = done["found"]
    return found


def _search(stage: Stage, compared: Precisions, budget: float, entity: Partition) -> dict[str, Any] | None:
    """Go through the slices, each together with the rows that are still within reach after those before it."""
    spec, keys = stage.spec, list[pa.Array]()
    most = max(part.max_events or 0 for part in event_inputs(spec.inputs).values())
    held = {name: list[Block]() for name in _event_tables(spec)}
    left_out = {name: Counter[str]() for name in held}
    counters = {name: _FileCounter(entity.tables[name].file_ends) for name in held}
    for piece in _slices(entity, spec, budget):
        name = next(name for name in held if piece.tables[name].spans)
        blocks = [*held[name], *piece.tables[name].blocks(stage.task_store)]
        relations = _read(stage, compared, piece, name, blocks)
        table, cutoffs = relations[name], _cutoffs(spec, relations)
        keys = [sorted_distinct([*keys, table.entity.keys.value_counts(table.backend)[0]])]
        if len(keys[0]) > 1:
            return None
        left_out[name].update(count_left_out(table, LogOnce()))
        is_counted = table.kept & table.entity.keys.is_present(table.backend)
        counters[name].add(_row_numbers(blocks)[is_counted], already=_row_numbers(held[name]))
        is_kept = table.kept & _within_reach(np.asarray(table.times), table.kept, cutoffs, most)
        flags = np.split(is_kept, np.cumsum([len(block.rows) for block in blocks])[:-1]) if blocks else []
        held[name] = [block.select(np.flatnonzero(own)) for block, own in zip(blocks, flags, strict=True) if own.any()]
    return {
        "rows": {name: np.union1d(_row_numbers(held[name]), counters[name].examples) for name in held},
        "file_rows": {name: counter.counts for name, counter in counters.items()},
        "left_out": {name: dict(counts) for name, counts in left_out.items()},
    }


def _row_numbers(blocks: list[Block]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(block.rows for block in blocks)])


class _FileCounter:
    """Counts an entity's rows in each file of a table.

    One row of each file stays in the thinned entity, whose shard can then tell whether those rows match a sample.
    """

    def __init__(self, file_ends: list[int]) -> None:
        self._file_ends = np.array(file_ends)
        self._examples = np.zeros(len(file_ends), np.int64)
        self.counts = np.zeros(len(file_ends), np.int64)

    def add(self, rows: np.ndarray, *, already: np.ndarray) -> None:
        """Count these rows of the source, but for those that are counted `already`."""
        rows = rows[~np.isin(rows, already)]
        files = self._file_ends.searchsorted(rows, "right")
        self._examples[files] = rows
        self.counts += np.bincount(files, minlength=len(self.counts))

    @property
    def examples(self) -> np.ndarray:
        rows: np.ndarray = self._examples[self.counts > 0]
        return rows


def _read(stage: Stage, compared: Precisions, piece: Partition, name: str, blocks: list[Block]) -> Relations:
    """Open these blocks of a table of events, and the entity's samples."""
    spec, samples = stage.spec, piece.tables.get(SAMPLES)
    frames = dict.fromkeys(spec.tables, NO_ROWS) | {name: piece.tables[name].table_slice(blocks)[0]}
    readers = open_tables(spec, frames, samples and samples.table_slice(list(samples.blocks(stage.task_store)))[0])
    return Relations(readers, open_backend("cpu"), stage.clock, spec.counts_ticks, spec.include_cutoff, dict(compared))


def _cutoffs(spec: ResolvedSpec, relations: Relations) -> np.ndarray:
    times = None if spec.samples is None else relations[SAMPLES].times
    if spec.samples is None or times is None:
        return np.array([ALWAYS])
    return np.asarray(times + durations.on_clock(spec.samples.offset or 0, relations.clock))


def _within_reach(times: np.ndarray, is_usable: np.ndarray, cutoffs: np.ndarray, most: int) -> np.ndarray:
    """Flag the last `most` times before each cut-off, with their ties and those at the cut-off.

    >>> _within_reach(np.array([1, 2, 2, 3, 5, 6]), np.ones(6, bool), np.array([5]), 2).tolist()
    [False, True, True, True, True, False]
    """
    ordered, cutoffs = np.sort(times[is_usable]), np.sort(cutoffs)
    if not len(ordered) or not len(cutoffs):
        return np.zeros(len(times), np.bool_)
    oldest = ordered[np.maximum(ordered.searchsorted(cutoffs) - most, 0)]  # [cut-offs]
    # If any cut-off keeps a row, then the first one that follows the row does.
    following = cutoffs.searchsorted(times)  # [rows]
    reached: np.ndarray = (following < len(cutoffs)) & (times >= oldest[np.minimum(following, len(cutoffs) - 1)])
    return reached

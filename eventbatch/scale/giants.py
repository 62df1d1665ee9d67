"""An entity that is too large for one partition.

Its rows are tallied a slice at a time. Its shard is built from those alone that some sample can keep, which takes a
spec in which every history is an entity's last `max_events`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from eventbatch import durations
from eventbatch.backend.picks import ALWAYS
from eventbatch.devices import open_backend
from eventbatch.encodings.tuples import Tuples
from eventbatch.fitting.fitter import by_key
from eventbatch.inputs.events import event_inputs
from eventbatch.inputs.nested import Nested
from eventbatch.pipeline.opening import open_tables
from eventbatch.read.frames import NO_ROWS
from eventbatch.read.keys import sorted_distinct
from eventbatch.relations import entities
from eventbatch.relations.whole import Relations
from eventbatch.scale.partitions import Partition
from eventbatch.scale.runs import Block, Span
from eventbatch.scale.shelf import entry_name
from eventbatch.scale.tasks import Stage, holding_messages
from eventbatch.spec import Spec
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field


def _event_tables(spec: Spec) -> set[str]:
    return {table for part in spec.inputs.values() for table in part.event_tables}


def counts_events(uses: list[Field], spec: Spec) -> bool:
    """Say whether an encoder is fitted on rows of events, and so from the slices."""
    if isinstance(uses[0].encoding, Tuples):
        return not uses[0].is_label
    return any(origin.table in _event_tables(spec) and not field.lapse for field in uses for origin in field.origins)


def obstacles(spec: Spec) -> Iterator[str]:
    """Yield the places in a spec on account of which a sample may need any of its entity's rows."""
    events, fields = _event_tables(spec), spec._every_field()
    for name, part in event_inputs(spec.inputs).items():
        if part.events and not part.leader and not (part.max_events and part.keep == "last" and not part.stride):
            yield f"inputs.{name}"
        if getattr(part, "missing", "emit") != "emit" or getattr(part, "required", ()):
            yield f"inputs.{name}"
        if isinstance(part, Nested) and not part.has_fixed_width:
            yield f"inputs.{name}"
    for name, table in spec.tables.items():
        is_linked = any(link.table in events for link in table.links.values())
        if is_linked or (name in events and (table.recorded or table.delay or table.group or table.links)):
            yield f"tables.{name}"
    if spec.samples and (spec.samples.table or spec.samples.active or spec.samples.links):
        yield "samples"
    yield from (origin.place for field in fields for origin in field.origins if origin.aggregate)
    for uses in by_key(fields).values():
        if len({bool(field.lapse) or o.table not in events for field in uses for o in field.origins}) > 1:
            yield uses[0].place


def slices(giant: Partition, spec: Spec, budget: float) -> list[Partition]:
    """Each has some rows of one table of events, and all of the entity's other rows."""
    events = [name for name in spec.tables if name in _event_tables(spec)]
    bare, found = giant.tables | {name: replace(giant.tables[name], spans=[]) for name in events}, list[Partition]()
    for name in events:
        groups: list[list[Span]] = []
        for span in giant.tables[name].spans:
            if not groups or sum(each.cost for each in groups[-1]) + span.cost > budget / 2:
                groups.append([])
            groups[-1].append(span)
        for spans in groups:
            tables = bare | {name: replace(giant.tables[name], spans=spans)}
            found.append(replace(giant, tables=tables, cost=int(budget), slice=len(found)))
    return found


def thin(stage: Stage, budget: float, giant: Partition) -> dict[str, Any] | None:
    """Find the rows that a sample can keep, and count those that are left out. Give None if it is several entities."""
    if (done := stage.shelf.find(name := entry_name("giant", stage.identity, giant.identity))) is None:
        with holding_messages():
            stage.shelf.put(name, done := {"found": _thinned(stage, budget, giant)})
    found: dict[str, Any] | None = done["found"]
    return found


def _thinned(stage: Stage, budget: float, giant: Partition) -> dict[str, Any] | None:
    spec, host, keys = stage.spec, open_backend("cpu"), list[Any]()
    most = max(part.max_events or 0 for part in event_inputs(spec.inputs).values())
    held, left_out = {name: list[Block]() for name in _event_tables(spec)}, dict[str, dict[str, int]]()
    for piece in slices(giant, spec, budget):
        name = next(name for name in held if piece.tables[name].spans)
        blocks = [*held[name], *piece.tables[name].blocks(stage.shelf)]
        frames = dict.fromkeys(spec.tables, NO_ROWS) | {name: piece.tables[name].pieces(blocks)[0]}
        own = piece.tables.get(SAMPLES)
        readers = open_tables(spec, frames, own and own.pieces(list(own.blocks(stage.shelf)))[0])
        relations = Relations(readers, host, stage.clock, spec._counts_ticks, spec.include_cutoff)
        table, cutoffs = relations[name], np.array([ALWAYS])
        if spec.samples and (times := relations[SAMPLES].times) is not None:
            cutoffs = times + durations.on_clock(spec.samples.offset or 0, relations.clock)
        keys = [sorted_distinct([*keys, table.entity[0].value_counts(host)[0]])]
        if len(keys[0]) > 1:
            return None
        for reason, count in entities.count_left_out(table).items():
            left_out.setdefault(name, {})[reason] = left_out.get(name, {}).get(reason, 0) + count
        is_kept = table.kept & _within_reach(np.asarray(table.times), table.kept, cutoffs, most)
        flags = np.split(is_kept, np.cumsum([len(block.rows) for block in blocks])[:-1]) if blocks else []
        held[name] = [block.select(np.flatnonzero(own)) for block, own in zip(blocks, flags, strict=True) if own.any()]
    rows = {name: np.concatenate([np.zeros(0, np.int64), *(b.rows for b in own)]) for name, own in held.items()}
    return {"rows": {name: np.sort(own) for name, own in rows.items()}, "left_out": left_out}


def _within_reach(times: np.ndarray, is_usable: np.ndarray, cutoffs: np.ndarray, most: int) -> np.ndarray:
    """Flag the last `most` times before each cut-off, with their ties and those at the cut-off.

    >>> _within_reach(np.array([1, 2, 2, 3, 5, 6]), np.ones(6, bool), np.array([5]), 2).tolist()
    [False, True, True, True, True, False]
    """
    ordered, cutoffs = np.sort(times[is_usable]), np.sort(cutoffs)
    if not len(ordered) or not len(cutoffs):
        return np.zeros(len(times), np.bool_)
    oldest, following = ordered[np.maximum(ordered.searchsorted(cutoffs) - most, 0)], cutoffs.searchsorted(times)
    reached: np.ndarray = (following < len(cutoffs)) & (times >= oldest[np.minimum(following, len(cutoffs) - 1)])
    return reached

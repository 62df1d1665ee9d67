"""Merge the values that are stored for a history's events, and for the items of those events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.output_groups import EventItems, Masking, Output, OutputGroup, Tokens
from eventbatch.backend.sources import ByTable, Elapsed, Linked, Source, Stored, Versioned
from eventbatch.features.merging.axes import Axis, Chosen, differing_shards, present, rebuilt
from eventbatch.features.merging.compact_sources import MergedTableOrder, merge_linked


@dataclass(frozen=True)
class GroupAxes:
    """The axes that the arrays of one output group run along."""

    samples: Axis
    events: Axis
    items: Axis
    item_offsets: StoredArray | None
    """Where each merged event's items start."""
    table_order: MergedTableOrder
    """For the outputs that are stored `ByTable`, if there are any."""


def side_by_side(lists: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Take a list from each shard, and return the shards' first elements, then their second ones, and so on."""
    if len(set(map(len, lists))) > 1:
        raise differing_shards("they have different numbers of tensors")
    return list(zip(*lists, strict=True))


def merge_group(parts: Sequence[OutputGroup], samples: Axis, events: Axis) -> tuple[OutputGroup, GroupAxes]:
    event_items, items = merge_event_items([part.pieces for part in parts], events)
    sources = side_by_side([[output.source for output in part.outputs] for part in parts])
    by_table = next((each for each in sources if isinstance(each[0], ByTable)), ())
    axes = GroupAxes(samples, events, items, event_items.offsets, MergedTableOrder(by_table, events))
    outputs = tuple(_merge_output(each, axes) for each in side_by_side([part.outputs for part in parts]))
    tokens = _merge_tokens([present(part.tokens) for part in parts], axes) if parts[0].tokens else None
    return rebuilt(parts, pieces=event_items, outputs=outputs, tokens=tokens), axes


def merge_event_items(parts: Sequence[EventItems], events: Axis) -> tuple[EventItems, Axis]:
    """Return which items each merged event has, and the axis of those items."""
    width = max(part.width for part in parts)
    if all(part.offsets is None and part.width == width for part in parts):
        return rebuilt(parts), events.repeated(width)

    # A shard whose events happen to be equally wide stores no offsets.
    all_offsets: list[StoredArray] = []
    for part, chosen in zip(parts, events.chosen, strict=True):
        if part.offsets is None:
            all_offsets.append(events.backend.xp.arange(_end_of(chosen) + 1) * part.width)
        else:
            all_offsets.append(part.offsets)
    items, offsets = events.lists(all_offsets)

    gap_rule = None
    if parts[0].gap_rule:
        rules = [present(part.gap_rule) for part in parts]
        gap_rule = rebuilt(rules, times=events.values([rule.times for rule in rules]))
    return rebuilt(parts, offsets=offsets, width=width, gap_rule=gap_rule), items


def _end_of(chosen: Chosen) -> int:
    if isinstance(chosen, slice):
        return int(chosen.stop)
    return int(chosen[-1]) + 1 if len(chosen) else 0


def _merge_output(parts: Sequence[Output], axes: GroupAxes) -> Output:
    return rebuilt(parts, source=_merge_source([part.source for part in parts], axes))


def _merge_tokens(parts: Sequence[Tokens], axes: GroupAxes) -> Tokens:
    computed = tuple(_merge_source(each, axes) for each in side_by_side([part.computed for part in parts]))
    masking = _merge_masking([present(part.masking) for part in parts], axes) if parts[0].masking else None
    return rebuilt(parts, ids=axes.items.values([part.ids for part in parts]), computed=computed, masking=masking)


def _merge_masking(parts: Sequence[Masking], axes: GroupAxes) -> Masking:
    return rebuilt(
        parts,
        shared=["ranges"],
        sample_keys=axes.samples.values([part.sample_keys for part in parts]),
        fields=axes.items.optional_values([part.fields for part in parts]),
    )


def _merge_source(parts: Sequence[Any], axes: GroupAxes) -> Source:
    """All parts are of one kind of `Source`."""
    first = parts[0]
    if any(type(part) is not type(first) for part in parts):
        raise differing_shards("they store a field in different ways")
    merged: Source
    if isinstance(first, Stored):
        axis = axes.events if first.per == "event" else axes.items
        merged = rebuilt(parts, data=axis.values([part.data for part in parts]))
    elif isinstance(first, Linked):
        merged = merge_linked(parts, axes.events, axes.item_offsets)
    elif isinstance(first, ByTable):
        merged = axes.table_order.merge(parts)
    elif isinstance(first, Versioned):
        merged = _merge_versions(parts, axes.events)
    elif isinstance(first, Elapsed):
        times = axes.events.values([part.times for part in parts])
        cutoffs = axes.samples.optional_values([part.cutoffs for part in parts])
        merged = rebuilt(parts, shared=["cuts"], times=times, cutoffs=cutoffs)
    else:
        merged = rebuilt(parts)
    return merged


def _merge_versions(parts: Sequence[Versioned], events: Axis) -> Versioned:
    versions, starts, stops = events.ranges([part.starts for part in parts], [part.stops for part in parts])
    missing_value = events.backend.as_working(parts[0].data)[-1:]
    data = versions.concatenate([*versions.of_each([part.data for part in parts]), missing_value])
    return rebuilt(parts, data=data, starts=starts, stops=stops, known=versions.values([part.known for part in parts]))

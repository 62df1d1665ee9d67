"""Merge a `History`: its ranges, its output groups, and what it draws in each epoch."""

from collections.abc import Sequence
from typing import Any

from eventbatch.features.histories.clipping import Caps, RandomCrop
from eventbatch.features.histories.history import History, InputHistory
from eventbatch.features.histories.label_sampler import LabelSampler
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.merging.axes import Axis, present, rebuilt
from eventbatch.features.merging.event_ranges import merge_event_ranges
from eventbatch.features.merging.output_groups import GroupAxes, merge_event_items, merge_group, side_by_side


def merge_histories(parts: Sequence[History], samples: Axis, **more: object) -> History:
    """`more` has the merged fields that a subclass adds."""
    event_ranges, events = merge_event_ranges([part.event_ranges for part in parts], samples)

    groups: list[tuple[GroupLayout, GroupAxes]] = []
    for layouts in side_by_side([part.group_layouts for part in parts]):
        output_group, axes = merge_group([layout.output_group for layout in layouts], samples, events)
        groups.append((rebuilt(layouts, output_group=output_group), axes))

    sizes = HistorySizes(
        samples.host_values([part.sizes.counts for part in parts]),
        tuple(samples.host_values(each) for each in side_by_side([part.sizes.pieces for part in parts])),
    )
    draws = [_merge_draws(each, events) for each in side_by_side([part.draws for part in parts])]
    samplers = [_merge_samplers(each, groups) for each in side_by_side([part.label_samplers for part in parts])]

    caps_beside_mask = [part.caps_beside_mask for part in parts if isinstance(part, InputHistory)]
    if any(caps_beside_mask):
        more["caps_beside_mask"] = _merge_caps([present(caps) for caps in caps_beside_mask], events)

    return rebuilt(
        parts,
        (),
        event_ranges=event_ranges,
        sizes=sizes,
        group_layouts=tuple(layout for layout, _ in groups),
        draws=tuple(draws),
        sample_keys=samples.optional_values([part.sample_keys for part in parts]),
        label_samplers=tuple(samplers),
        **more,
    )


def _merge_draws(parts: Sequence[Any], events: Axis) -> Any:
    if isinstance(parts[0], RandomCrop):
        return rebuilt(parts)
    return rebuilt(parts, caps=_merge_caps([part.caps for part in parts], events))


def _merge_caps(parts: Sequence[Caps], events: Axis) -> Caps:
    event_tokens, _ = merge_event_items([part.event_tokens for part in parts], events)
    return rebuilt(parts, event_tokens=event_tokens)


def _merge_samplers(parts: Sequence[LabelSampler], groups: Sequence[tuple[GroupLayout, GroupAxes]]) -> LabelSampler:
    group, axes = next((layout.output_group, axes) for layout, axes in groups if parts[0].is_for(layout.output_group))
    labelled = axes.items if group.tokens else axes.events
    return rebuilt(
        parts,
        shared=["pools"],
        stops=labelled.values([part.stops for part in parts]),
        sample_stops=axes.samples.host_values([part.sample_stops for part in parts]),
        sample_keys=axes.samples.values([part.sample_keys for part in parts]),
    )

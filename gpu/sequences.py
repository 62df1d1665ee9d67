"""The `Sequences` argument of a launch. It says which events, items and markers make each sample's sequence."""

import numpy as np

from eventbatch.backend.output_groups import GatherArgs
from eventbatch.gpu.device import Device
from eventbatch.gpu.event_ranges import EventLister
from eventbatch.gpu.launch import WORD, Launcher
from eventbatch.gpu.structs import pointer, struct
from eventbatch.gpu.thinning import ThinningLister


class Sequences:
    def __init__(self, device: Device, gather_args: GatherArgs, launch: Launcher) -> None:
        group = gather_args.output_group
        event_ranges = gather_args.event_ranges
        markers = group.markers
        self._step_offsets = gather_args.placement.entries.offsets
        self._lister: EventLister | ThinningLister | None = None
        if gather_args.dropout or group.pieces.gap_rule:
            self._lister = ThinningLister(device, gather_args, launch)
        elif event_ranges.merged_ranges:
            self._lister = EventLister(device, event_ranges.merged_ranges, gather_args, launch)
        marker_ids = device.send(np.array(markers.ids, np.int32)) if markers.ids else None
        launch.hold(marker_ids)
        self.struct = struct(
            "Sequences",
            starts=None if self._lister else event_ranges.starts,
            counts=event_ranges.counts,
            trims=event_ranges.trims if group.tokens else None,
            visible_until=event_ranges.visible_until,
            item_offsets=group.pieces.offsets,
            width=group.pieces.width,
            row_width=group.row_width,
            trims_front=bool(group.tokens and group.tokens.trims_front),
            finds_events=group.finds_events or gather_args.lists_events,
            has_gap_tokens=group.pieces.gap_rule is not None,
            is_descending=event_ranges.is_descending,
            marker_ids=marker_ids,
            head_length=len(markers.head),
            separator_length=len(markers.separator),
            tail_length=len(markers.tail),
            separator_trails=markers.trails,
        )

    @property
    def working_bytes(self) -> np.ndarray | int:
        """The memory that each step takes beside its outputs."""
        return self._lister.step_bytes if self._lister else 0

    def move_to(self, steps: range) -> object:
        """Make `struct` that of these steps. Return the memory that it points to, which must outlive their launches."""
        if self._lister is None:
            return None
        events, item_offsets = self._lister.list_events(steps)
        self.struct.event_totals = pointer(self._lister.event_totals) + WORD * self._step_offsets[steps.start]
        self.struct.listed_events = pointer(events)
        self.struct.listed_item_offsets = pointer(item_offsets)
        return events, item_offsets

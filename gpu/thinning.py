"""List the events of each chunk of steps, for histories with event dropout or gap tokens."""

from dataclasses import replace

import numpy as np
import torch

from eventbatch.backend.dropout import DropoutDraws
from eventbatch.backend.output_groups import GatherArgs, OutputGroup
from eventbatch.backend.ragged import running_totals
from eventbatch.gpu.device import Device
from eventbatch.gpu.event_ranges import EventLister
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.structs import pointer

_WORDS_OF_AN_EVENT = 5
"""The list before dropout, its flags and their totals, and the widths and their totals."""


class _EventCounts:
    """How many events each entry has in a list."""

    def __init__(self, device: Device, gather_args: GatherArgs, counts: np.ndarray) -> None:
        self._entries = gather_args.placement.entries
        totals = running_totals(counts)  # [entries + 1]
        self.totals = device.send(totals)
        self.step_totals: list[int] = totals[self._entries.offsets].tolist()  # [steps + 1]

    def of_steps(self, steps: range) -> tuple[int, tuple[int, int, int]]:
        """Return the length of these steps' list, and the first three arguments of a kernel that goes through it."""
        entries = self._entries.of_steps(steps)
        skipped = WORD * entries.start
        plan = pointer(self._entries.rows) + skipped, pointer(self.totals) + skipped, entries.stop - entries.start
        return self.step_totals[steps.stop] - self.step_totals[steps.start], plan


class ThinningLister:
    """Lists events, drops some, and measures the rest. It has the attributes of an `EventLister`."""

    def __init__(self, device: Device, gather_args: GatherArgs, launch: Launcher) -> None:
        self._device = device
        self._launch = launch
        self._starts = gather_args.event_ranges.starts
        self._items = gather_args.output_group.pieces
        self._dropout = gather_args.dropout

        counts_before = self._dropout.counts_before if self._dropout else gather_args.counts
        self._after = _EventCounts(device, gather_args, gather_args.counts)
        self._before = _EventCounts(device, gather_args, counts_before) if self._dropout else self._after
        launch.hold(self._before.totals, self._after.totals)
        self.event_totals = self._after.totals
        self.step_bytes = np.diff(self._before.step_totals) * WORD * _WORDS_OF_AN_EVENT

        self._merger = None
        if gather_args.event_ranges.merged_ranges:
            events_only = replace(gather_args, counts=counts_before, output_group=OutputGroup())
            self._merger = EventLister(device, gather_args.event_ranges.merged_ranges, events_only, launch)
            self.step_bytes = self.step_bytes + self._merger.step_bytes

    def list_events(self, steps: range) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the steps' events and, if events differ in size, the offsets of their items."""
        events = self._merger.list_events(steps)[0] if self._merger else self._list_slices(steps)
        if self._dropout:
            events = self._survivors(events, steps, self._dropout)
        if self._items.offsets is None:
            return events, None
        return events, self._item_offsets(events, steps)

    def _list_slices(self, steps: range) -> torch.Tensor:
        count, plan = self._before.of_steps(steps)
        events = self._device.empty((count + 1,), torch.int64)
        self._launch("list_slices_kernel", blocks_for(count), *plan, pointer(self._starts), pointer(events))
        return events

    def _survivors(self, events: torch.Tensor, steps: range, dropout: DropoutDraws) -> torch.Tensor:
        count, plan = self._before.of_steps(steps)
        flags = self._device.empty((count + 1,), torch.int64)
        draws = pointer(dropout.keys), pointer(dropout.spared), np.uint64(dropout.threshold)
        self._launch("flag_survivors_kernel", blocks_for(count), *plan, *draws, pointer(flags))

        # With their totals taken, the memory of the flags can hold the result.
        flag_totals = self._device.running_totals(flags)
        arrays = map(pointer, (flag_totals, None, flags, None))
        self._launch("drop_late_kernel", blocks_for(count), pointer(events), count, *arrays)
        return flags

    def _item_offsets(self, events: torch.Tensor, steps: range) -> torch.Tensor:
        count, plan = self._after.of_steps(steps)
        rule = self._items.gap_rule
        gaps = (pointer(rule.times), rule.least) if rule else (pointer(None), 0)
        widths = self._device.empty((count + 1,), torch.int64)
        inputs = pointer(events), pointer(self._items.offsets), *gaps
        self._launch("measure_events_kernel", blocks_for(count), *plan, *inputs, pointer(widths))
        return self._device.running_totals(widths)

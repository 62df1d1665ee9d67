"""Assemble a track in one launch: its ids and labels, its other outputs, and the tensors that describe them."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Placement
from eventbatch.backend.tracks import Gathering, Output, Tokens
from eventbatch.backend.trees import kept_arrays
from eventbatch.gpu.device import Device, torch_dtype
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, by_value, pointer
from eventbatch.gpu.masking import NO_MASKING, Masks
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.sources import Outputs, send_sources
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.streams import Streams

_NO_TOKENS, _NO_GROUPING = by_value(*[0] * 9), by_value(*[0] * 6)


def gather_track(runtime: Runtime, gathering: Gathering) -> Gather:
    return _Gatherer(runtime, gathering).gather


class _Ids:
    """The `Tokens` argument of each step."""

    def __init__(self, device: Device, tokens: Tokens) -> None:
        self._device = device
        self.computed = send_sources(device, [Output((), source, np.dtype(np.int32)) for source in tokens.computed])
        self._stored = pointer(tokens.ids), pointer(self.computed), tokens.dtype.itemsize, tokens.fill % 2**64
        addresses = tokens.address, tokens.labels, tokens.masking.changed if tokens.masking else None
        outputs = zip(addresses, (torch_dtype(tokens.dtype), torch.int64, torch.bool), strict=True)
        self._outputs = [(index, address, dtype) for index, (address, dtype) in enumerate(outputs, 2) if address]

    def allocate(
        self, shape: tuple[int, ...], seeds: Sequence[torch.Tensor], skipped: int, tensors: Tensors
    ) -> np.ndarray:
        pointers = [0] * 5
        for index, seed in enumerate(seeds):
            pointers[index] = seed.data_ptr() + seed.itemsize * skipped
        for index, address, dtype in self._outputs:
            tensor = tensors[address] = self._device.empty(shape, dtype)
            pointers[index] = tensor.data_ptr()
        return by_value(*self._stored, *pointers)


class _Gatherer:
    def __init__(self, runtime: Runtime, gathering: Gathering) -> None:
        device, track, tokens = runtime.device, gathering.track, gathering.track.tokens
        self._device, self._gathering, self._track = device, gathering, track
        launch = self._launch = Launcher(runtime, kept_arrays(gathering))
        self._spans, self._streams = Spans(device, gathering.placement), Streams(device, gathering, launch)
        self._outputs = Outputs(device, track.outputs)
        self._ids = _Ids(device, tokens) if tokens else None
        self._masks = Masks(device, tokens.masking, gathering, launch) if tokens and tokens.masking else None
        self._seeds: tuple[torch.Tensor, ...] = ()
        if self._masks and not gathering.picks.sieve:
            self._seeds = self._masks.seed(0, len(gathering.counts), self._streams.for_slices)
            # Waiting once here lets the epoch's batches run on any stream.
            device.current_stream().synchronize()
        launch.hold(self._outputs.table, self._ids.computed if self._ids else None, *self._seeds)

    def gather(self, step: int) -> Tensors:
        placement, masks = self._gathering.placement, self._masks
        shape = placement.shapes[step]
        tensors: Tensors = {}
        streams, _scratch = self._streams.at(step)
        seeds, skipped = self._seeds, placement.entries.edges[step]
        if masks and not seeds:
            seeds, skipped = masks.seed(skipped, placement.entries.edges[step + 1], streams), 0
        ids = self._ids.allocate(shape, seeds, skipped, tensors) if self._ids else _NO_TOKENS
        blocks, spans = self._spans.at(step, tensors)
        groups, grouping = self._outputs.allocate(shape, tensors), _NO_GROUPING
        if events := self._gathering.events:
            event_slots, grouping = self._allocate_grouping(events, step, tensors)
            blocks = max(blocks, blocks_for(event_slots + 1))
        masking = masks.struct if masks else NO_MASKING
        for outputs in groups:
            self._launch("gather_track_kernel", blocks, spans, streams, ids, masking, outputs, grouping)
            ids, grouping = _NO_TOKENS, _NO_GROUPING
        return tensors

    def _allocate_grouping(self, events: Placement, step: int, tensors: Tensors) -> tuple[int, np.ndarray]:
        slots, outputs = math.prod(events.shapes[step]), {"lengths": 0, "offsets": 0, "cu_seqlens": 0}
        for name, address in self._track.grouping:
            shape = events.shapes[step] if name == "lengths" else (slots + 1,)
            tensor = self._device.empty(shape, torch.int32 if name == "cu_seqlens" else torch.int64)
            tensors[address], outputs[name] = tensor, tensor.data_ptr()
        spans = pointer(events.spans) + WORD * events.entries.edges[step]
        return slots, by_value(spans, slots, events.pad_left, *outputs.values())

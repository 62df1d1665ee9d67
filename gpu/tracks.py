"""Assemble a track in one launch: its ids and labels, its other outputs, and the tensors that describe them."""

import math

import numpy as np
import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.tracks import Gathering, Output, Tokens
from eventbatch.backend.trees import kept_arrays
from eventbatch.gpu.device import torch_dtype
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, by_value, pointer
from eventbatch.gpu.masking import NO_MASKING, Masks
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.sources import Outputs, send_sources
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.streams import Streams

_NO_TOKENS, _NO_GROUPING = by_value(*[0] * 9), by_value(*[0] * 6)


def gather_track(runtime: Runtime, gathering: Gathering) -> Gather:
    return _Gatherer(runtime, gathering).gather


class _Gatherer:
    def __init__(self, runtime: Runtime, gathering: Gathering) -> None:
        device, track, tokens = runtime.device, gathering.track, gathering.track.tokens
        self._device, self._gathering, self._track = device, gathering, track
        self._spans, self._streams = Spans(device, gathering.placement), Streams(device, gathering)
        self._outputs = Outputs(device, track.outputs)
        computed = [Output((), source, np.dtype(np.int32)) for source in (tokens.computed if tokens else ())]
        self._computed = send_sources(device, computed)
        self._masks = Masks(device, tokens.masking, gathering) if tokens and tokens.masking else None
        resident = [*kept_arrays(gathering), self._streams.markers, self._outputs.table, self._computed]
        self._seeds: tuple[torch.Tensor, ...] = ()
        if self._masks and not gathering.picks.sieve:
            entries = gathering.placement.entries.edges[-1]
            self._seeds = self._masks.seed(0, entries, self._streams.for_slices, Launcher(runtime, resident))
            # Waiting once here lets the epoch's batches run on any stream.
            device.current_stream().synchronize()
        self._launch = Launcher(runtime, [*resident, *self._seeds])

    def gather(self, step: int) -> Tensors:
        placement, tokens = self._gathering.placement, self._track.tokens
        first, last = placement.entries.edges[step : step + 2]
        shape = placement.shapes[step]
        tensors: Tensors = {}
        streams, _scratch = self._streams.at(step, self._launch)
        seeds, skipped = self._seeds, first
        if self._masks and not seeds:
            seeds, skipped = self._masks.seed(first, last, streams, self._launch), 0
        step_seeds = [pointer(seed) + seed.itemsize * skipped for seed in seeds] or [0, 0]
        ids = self._allocate_tokens(tokens, shape, step_seeds, tensors) if tokens else _NO_TOKENS
        blocks, spans = self._spans.at(step, tensors)
        groups = self._outputs.allocate(shape, tensors)
        event_slots, grouping = self._allocate_grouping(step, tensors)
        blocks, masking = max(blocks, blocks_for(event_slots + 1)), self._masks.struct if self._masks else NO_MASKING
        for outputs in groups:
            self._launch("gather_track_kernel", blocks, spans, streams, ids, masking, outputs, grouping)
            ids, grouping = _NO_TOKENS, _NO_GROUPING
        return tensors

    def _allocate_tokens(
        self, tokens: Tokens, shape: tuple[int, ...], seeds: list[int], tensors: Tensors
    ) -> np.ndarray:
        wanted = [
            (tokens.address, torch_dtype(tokens.dtype)),
            (tokens.labels, torch.int64),
            (tokens.masking.changed if tokens.masking else None, torch.bool),
        ]
        outputs = [0] * len(wanted)
        for index, (address, dtype) in enumerate(wanted):
            if address:
                tensors[address] = self._device.empty(shape, dtype)
                outputs[index] = tensors[address].data_ptr()
        stored = pointer(tokens.ids), pointer(self._computed), tokens.dtype.itemsize, tokens.fill % 2**64
        return by_value(*stored, *seeds, *outputs)

    def _allocate_grouping(self, step: int, tensors: Tensors) -> tuple[int, np.ndarray]:
        events = self._gathering.events
        if events is None:
            return 0, _NO_GROUPING
        slots, outputs = math.prod(events.shapes[step]), {"lengths": 0, "offsets": 0, "cu_seqlens": 0}
        for name, address in self._track.grouping:
            shape = events.shapes[step] if name == "lengths" else (slots + 1,)
            tensor = self._device.empty(shape, torch.int32 if name == "cu_seqlens" else torch.int64)
            tensors[address], outputs[name] = tensor, tensor.data_ptr()
        spans = pointer(events.spans) + WORD * events.entries.edges[step]
        return slots, by_value(spans, slots, events.pad_left, *outputs.values())

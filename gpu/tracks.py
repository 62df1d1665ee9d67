"""Assemble a track in one launch: its ids and labels, its other outputs, and the tensors that describe them."""

import math

import numpy as np
import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.sources import Elapsed, Versioned
from eventbatch.backend.stores import Address, Placement
from eventbatch.backend.tracks import Gathering, Output, Tokens
from eventbatch.backend.trees import kept_arrays
from eventbatch.gpu.device import torch_dtype
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.masking import Masks
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.sources import Outputs, send_sources
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.streams import Streams
from eventbatch.gpu.structs import pointer, struct


def gather_track(runtime: Runtime, gathering: Gathering) -> Gather:
    return _Gatherer(runtime, gathering).gather


class _Gatherer:
    """Packs the launches' arguments once an epoch. A step changes only its own members of them."""

    def __init__(self, runtime: Runtime, gathering: Gathering) -> None:
        device, track, tokens = runtime.device, gathering.track, gathering.track.tokens
        self._device, self._gathering = device, gathering
        self._launch = Launcher(runtime, kept_arrays(gathering))
        self._spans, self._streams = Spans(device, gathering.placement), Streams(device, gathering, self._launch)
        self._outputs = Outputs(device, track.outputs)
        self._launch.hold(self._outputs.table)
        self._tokens, self._grouping = struct("Tokens"), struct("Grouping")
        self._token_outputs = self._describe(tokens) if tokens else []
        self._masks = None
        if tokens and tokens.masking:
            self._masks = Masks(device, tokens.masking, gathering, self._streams.struct, self._launch)
        masking = self._masks.struct if self._masks else struct("Masking")
        shared, (first, *others) = (self._spans.struct, self._streams.struct), self._outputs.structs
        launches = [(*shared, self._tokens, masking, first, self._grouping)]
        launches += [(*shared, struct("Tokens"), masking, outputs, struct("Grouping")) for outputs in others]
        self._launches = [[each.packed for each in arguments] for arguments in launches]
        is_timed = (tokens and tokens.computed) or any(isinstance(o.source, Elapsed | Versioned) for o in track.outputs)
        self._kernel = "gather_timed_track_kernel" if is_timed else "gather_track_kernel"

    def _describe(self, tokens: Tokens) -> list[tuple[str, Address, torch.dtype]]:
        """Fill in what is the same in each step, and list the members that point to outputs."""
        computed = send_sources(self._device, [Output((), source, np.dtype(np.int32)) for source in tokens.computed])
        self._launch.hold(computed)
        own = self._tokens
        own.stored, own.computed = pointer(tokens.ids), pointer(computed)
        own.id_bytes, own.fill = tokens.dtype.itemsize, tokens.fill
        outputs = [
            ("ids", tokens.address, torch_dtype(tokens.dtype)),
            ("labels", tokens.labels, torch.int64),
            ("changed", tokens.masking.changed if tokens.masking else None, torch.bool),
        ]
        return [(member, address, dtype) for member, address, dtype in outputs if address]

    def gather(self, step: int) -> Tensors:
        shape = self._gathering.placement.shapes[step]
        tensors: Tensors = {}
        _scratch = self._streams.move_to(step), self._masks and self._masks.move_to(step, self._tokens)
        for member, address, dtype in self._token_outputs:
            tensor = tensors[address] = self._device.empty(shape, dtype)
            setattr(self._tokens, member, tensor.data_ptr())
        blocks = self._spans.move_to(step, tensors)
        self._outputs.allocate(shape, tensors)
        if events := self._gathering.events:
            blocks = max(blocks, self._move_grouping(events, step, tensors))
        for arguments in self._launches:
            self._launch(self._kernel, blocks, *arguments)
        return tensors

    def _move_grouping(self, events: Placement, step: int, tensors: Tensors) -> int:
        own, slots = self._grouping, math.prod(events.shapes[step])
        own.spans = pointer(events.spans) + WORD * events.entries.edges[step]
        own.slots, own.pad_left = slots, events.pad_left
        for name, address in self._gathering.track.grouping:
            shape = events.shapes[step] if name == "lengths" else (slots + 1,)
            tensors[address] = self._device.empty(shape, torch.int32 if name == "cu_seqlens" else torch.int64)
            setattr(own, name, pointer(tensors[address]))
        return blocks_for(slots + 1)

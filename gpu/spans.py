"""The `Spans` argument of each step, with the outputs that describe its layout."""

import math

import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Placement
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, blocks_for
from eventbatch.gpu.structs import constant, pointer, struct

# Each output's dtype, and how much longer than the batch it is (None: shaped as the slots).
_OUTPUTS = {
    "valid": (torch.bool, None),
    "lengths": (torch.int64, 0),
    "offsets": (torch.int64, 1),
    "cu_seqlens": (torch.int32, 1),
    "position_ids": (torch.int64, None),
    "segment_ids": (torch.int64, None),
}


class Spans:
    def __init__(self, device: Device, placement: Placement) -> None:
        self._device, self._edges, self._shapes = device, placement.entries.edges, placement.shapes
        self.resident = [placement.entries.rows, placement.totals, placement.spans]
        self._plan, self._slots_per_thread = tuple(map(pointer, self.resident)), constant("kSlotsPerThread")
        wanted = [name for name in _OUTPUTS if name in placement.outputs]
        self._outputs = [(name, (*placement.address, name), *_OUTPUTS[name]) for name in wanted]
        self.struct = struct("Spans", pad_left=placement.pad_left)

    def move_to(self, step: int, tensors: Tensors) -> int:
        """Make `struct` the step's, and return its grid size. The layout's outputs are allocated into `tensors`."""
        first, shape, own = self._edges[step], self._shapes[step], self.struct
        samples = own.samples = self._edges[step + 1] - first
        slots = own.slots = math.prod(shape)
        (rows, totals, spans), skipped = self._plan, WORD * first
        own.rows, own.totals, own.spans = rows + skipped, totals + skipped, spans + skipped
        for name, address, dtype, extra in self._outputs:
            tensor = tensors[address] = self._device.empty(shape if extra is None else (samples + extra,), dtype)
            setattr(own, name, tensor.data_ptr())
        return blocks_for(max(-(-slots // self._slots_per_thread), samples + 1))

"""The `Spans` argument of each step, with the outputs that describe its layout."""

import math

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Placement
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, blocks_for, by_value

_SLOTS_PER_THREAD = 4

# In the struct's order: name, dtype, and how much longer than the batch it is (None: shaped as the slots).
_OUTPUTS = (
    ("valid", torch.bool, None),
    ("lengths", torch.int64, 0),
    ("offsets", torch.int64, 1),
    ("cu_seqlens", torch.int32, 1),
    ("position_ids", torch.int64, None),
    ("segment_ids", torch.int64, None),
)


class Spans:
    def __init__(self, device: Device, placement: Placement) -> None:
        self._device, self._placement = device, placement
        self.resident = [placement.entries.rows, placement.totals, placement.spans]
        self._plan = [tensor.data_ptr() for tensor in self.resident]
        self._outputs = [
            (index, (*placement.address, name), dtype, extra)
            for index, (name, dtype, extra) in enumerate(_OUTPUTS)
            if name in placement.outputs
        ]

    def at(self, step: int, tensors: Tensors) -> tuple[int, np.ndarray]:
        """Return the step's grid size and struct. The layout's outputs are allocated into `tensors`."""
        first, last = self._placement.entries.edges[step : step + 2]
        shape = self._placement.shapes[step]
        samples, slots = last - first, math.prod(shape)
        outputs = [0] * len(_OUTPUTS)
        for index, address, dtype, extra in self._outputs:
            tensors[address] = self._device.empty(shape if extra is None else (samples + extra,), dtype)
            outputs[index] = tensors[address].data_ptr()
        plan = [start + WORD * first for start in self._plan]
        threads = max(-(-slots // _SLOTS_PER_THREAD), samples + 1)
        return blocks_for(threads), by_value(*plan, samples, slots, self._placement.pad_left, *outputs)

"""The `Source` and `Outputs` structs: what a kernel needs to know to fill each of its output tensors."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch

from eventbatch.backend.chunks import ChunkTensors
from eventbatch.backend.output_groups import Output
from eventbatch.backend.protocol import Tensors
from eventbatch.backend.sources import ByTable, Counted, Elapsed, Linked, Stored, Versioned
from eventbatch.gpu.chunks import StepOutput
from eventbatch.gpu.device import Device, DeviceTensor, torch_dtype
from eventbatch.gpu.structs import Struct, constant, pointer, struct

_STORED_KINDS = {"event": "kPerEvent", "piece": "kPerItem"}
_LINKED_KINDS = {"event": "kLinkedPerEvent", "piece": "kLinkedPerItem"}
_COUNTED_KINDS = {
    "real": "kIsReal",
    "position": "kPosition",
    "event": "kEventOrdinal",
    "place": "kIndexInEvent",
    "sample": "kSampleIndex",
}


def _source(output: Output) -> Struct:
    source = output.source
    match source:
        case Stored(data, per):
            kind = _STORED_KINDS[per]
            packed = struct("Source", data=data, data_bytes=_item_bytes(data), depth=math.prod(output.depth))
        case Linked(data, rows, per):
            kind = _LINKED_KINDS[per]
            packed = _found_by_row(output, data, rows, first=0)
        case ByTable(data, positions):
            kind = "kLinkedPerEvent"
            packed = _found_by_row(output, data, positions, first=source.first)
        case Versioned(data, starts, stops, known):
            kind = "kVersioned"
            packed = struct(
                "Source",
                data=data,
                data_bytes=_item_bytes(data),
                count=len(data),
                starts=starts,
                stops=stops,
                times=known,
            )
        case Elapsed():
            kind = "kElapsed"
            packed = struct(
                "Source",
                data=source.cuts,
                count=0 if source.cuts is None else len(source.cuts),
                times=source.times,
                cutoffs=source.cutoffs,
                form=constant(f"k{source.form.title()}"),
                period=source.period,
                first=source.first,
                absent=source.absent,
                **vars(source.curve),
            )
        case Counted(what):
            kind = _COUNTED_KINDS[what]
            packed = struct("Source")
    packed.kind = constant(kind)
    packed.output_bytes = output.dtype.itemsize
    packed.is_next = output.is_next
    packed.fill = output.fill
    packed.marker_fill = output.marker_fill
    return packed


def _found_by_row(output: Output, data: DeviceTensor, rows: DeviceTensor, *, first: int) -> Struct:
    return struct(
        "Source",
        data=data,
        data_bytes=_item_bytes(data),
        depth=math.prod(output.depth),
        count=len(data),
        rows=rows,
        row_bytes=_item_bytes(rows),
        first=first,
    )


def _item_bytes(array: DeviceTensor) -> int:
    return cast(torch.Tensor, array).itemsize


def send_sources(device: Device, outputs: Sequence[Output]) -> torch.Tensor | None:
    """Upload the outputs' `Source` structs, as the rows of a matrix of int64."""
    if not outputs:
        return None
    return device.send(np.stack([_source(output).packed.view(np.int64) for output in outputs]))


class Outputs:
    """Any number of outputs, with a struct for as many as one launch fills. There is always one struct."""

    def __init__(self, device: Device, outputs: Sequence[Output]) -> None:
        self.table = send_sources(device, outputs)
        most, row_bytes = constant("kMostOutputs"), struct("Source").packed.nbytes
        self.structs = [
            struct("Outputs", sources=pointer(self.table) + first * row_bytes, count=min(len(outputs) - first, most))
            for first in range(0, len(outputs) or 1, most)
        ]
        self._outputs = []
        for number, output in enumerate(outputs):
            launch, position = divmod(number, most)
            pointers = self.structs[launch].tensors  # [outputs * steps]
            first = position * constant("kMostSteps")
            step_output = StepOutput(device, output.batch_key, torch_dtype(output.dtype), pointers, first)
            self._outputs.append((step_output, output.depth))

    def allocate(self, shapes: Sequence[tuple[int, ...]]) -> ChunkTensors:
        """Allocate the outputs of steps whose slots have these shapes, and point the structs at them."""
        tensors: ChunkTensors = {}
        for output, depth in self._outputs:
            output.allocate([shape + depth for shape in shapes] if depth else shapes, tensors)
        return tensors

    def allocate_one(self, shape: tuple[int, ...]) -> Tensors:
        """Do the same for a launch that makes a single step."""
        return {batch_key: tensor for batch_key, (tensor,) in self.allocate([shape]).items()}

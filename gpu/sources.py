"""The `Source` and `Outputs` structs: what a kernel needs to know to fill each of its output tensors."""

from collections.abc import Sequence

import numpy as np
import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.sources import Counted, Elapsed, Stored, Versioned
from eventbatch.backend.tracks import Output
from eventbatch.gpu.device import Device, torch_dtype
from eventbatch.gpu.launch import by_value, pointer

_MOST_OUTPUTS = 32
_NO_OUTPUTS = [by_value(0, 0, *[0] * _MOST_OUTPUTS)]
_KINDS = ("per event", "per piece", "versioned", "elapsed", "real", "position", "event", "place", "sample")
_FORMS = ("present", "exact", "ids", "float", "sin", "cos")
_WORDS = "kind target_bytes fill marker_fill is_next data source_bytes depth count starts stops times cutoffs form"
_SOURCE = np.dtype(
    [(name, np.int64) for name in (*_WORDS.split(), "period", "first", "absent", "soft_log", "log")]
    + [(name, np.float64) for name in ("unit", "mean", "scale", "clip")]
)


def _members(output: Output) -> dict[str, float]:
    members: dict[str, float] = {"target_bytes": output.dtype.itemsize, "is_next": output.is_next}
    members |= {"fill": output.fill, "marker_fill": output.marker_fill}
    match source := output.source:
        case Stored(data, per):
            kind, arrays = f"per {per}", {"data": data}
            members |= {"source_bytes": data.itemsize, "depth": int(np.prod(output.depth))}
        case Versioned(data, starts, stops, known):
            kind, arrays = "versioned", {"data": data, "starts": starts, "stops": stops, "times": known}
            members |= {"source_bytes": data.itemsize, "count": len(data)}
        case Elapsed():
            kind, arrays = "elapsed", {"data": source.cuts, "times": source.times, "cutoffs": source.cutoffs}
            members |= {"form": _FORMS.index(source.form), "count": 0 if source.cuts is None else len(source.cuts)}
            members |= {"period": source.period, "first": source.first, "absent": source.absent} | vars(source.curve)
        case Counted(what):
            kind, arrays = what, {}
    return members | {"kind": _KINDS.index(kind)} | {name: pointer(array) for name, array in arrays.items()}


def send_sources(device: Device, outputs: Sequence[Output]) -> torch.Tensor | None:
    if not outputs:
        return None
    table = np.zeros(len(outputs), _SOURCE)
    for row, output in zip(table, outputs, strict=True):
        for name, value in _members(output).items():
            row[name] = value
    return device.send(table.view(np.int64))


class Outputs:
    """Any number of outputs, in groups of as many as one launch fills. There is always one group."""

    def __init__(self, device: Device, outputs: Sequence[Output]) -> None:
        self._device = device
        self.table = send_sources(device, outputs)
        self._groups = []
        for first in range(0, len(outputs), _MOST_OUTPUTS):
            group = [(o.address, o.depth, torch_dtype(o.dtype)) for o in outputs[first : first + _MOST_OUTPUTS]]
            self._groups.append((pointer(self.table) + first * _SOURCE.itemsize, group))

    def allocate(self, shape: tuple[int, ...], tensors: Tensors) -> list[np.ndarray]:
        """Allocate the outputs into `tensors`, and return the structs that fill them."""
        structs = []
        for sources, outputs in self._groups:
            targets = [0] * _MOST_OUTPUTS
            for index, (address, depth, dtype) in enumerate(outputs):
                tensor = tensors[address] = self._device.empty(shape + depth, dtype)
                targets[index] = tensor.data_ptr()
            structs.append(by_value(sources, len(outputs), *targets))
        return structs or _NO_OUTPUTS

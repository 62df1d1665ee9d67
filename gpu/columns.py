"""Assemble columns of events and of samples, many in each launch."""

from collections.abc import Sequence

import numpy as np

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Entries, EventStore, Placement, StoredColumn
from eventbatch.gpu.device import Device, torch_dtype
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, by_value, pointer
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans

_MOST_COLUMNS = 32


class _Group:
    """As many columns as one `Columns` struct holds."""

    def __init__(self, device: Device, columns: Sequence[StoredColumn]) -> None:
        self._device = device
        self._outputs = [(column.address, torch_dtype(column.dtype)) for column in columns]
        words = np.zeros((4, _MOST_COLUMNS), np.uint64)
        for index, column in enumerate(columns):
            words[:3, index] = pointer(column.data), column.data.itemsize, column.dtype.itemsize
        self._struct = by_value(len(columns), *words.ravel())

    def allocate(self, shape: tuple[int, ...], tensors: Tensors) -> np.ndarray:
        """Allocate the outputs into `tensors`, and return the struct that fills them."""
        words = self._struct.view(np.uint64).copy()
        for index, (address, dtype) in enumerate(self._outputs, start=len(words) - _MOST_COLUMNS):
            tensors[address] = self._device.empty(shape, dtype)
            words[index] = tensors[address].data_ptr()
        return words.view(self._struct.dtype)


def _groups(device: Device, columns: Sequence[StoredColumn]) -> list[_Group]:
    return [_Group(device, columns[first : first + _MOST_COLUMNS]) for first in range(0, len(columns), _MOST_COLUMNS)]


def gather_events(runtime: Runtime, store: EventStore, placement: Placement) -> Gather:
    spans = Spans(runtime.device, store, placement)
    groups = _groups(runtime.device, store.columns)
    launch = Launcher(runtime, spans.resident)

    def gather(step: int) -> Tensors:
        tensors: Tensors = {}
        blocks, struct = spans.at(step, tensors)
        for group in groups:
            launch("gather_events_kernel", blocks, struct, group.allocate(placement.shapes[step], tensors))
        return tensors

    return gather


def gather_samples(runtime: Runtime, columns: Sequence[StoredColumn], entries: Entries) -> Gather:
    groups = _groups(runtime.device, columns)
    launch = Launcher(runtime, [entries.rows, *(column.data for column in columns)])
    rows = pointer(entries.rows)

    def gather(step: int) -> Tensors:
        first, last = entries.edges[step : step + 2]
        tensors: Tensors = {}
        for group in groups:
            struct = group.allocate((last - first,), tensors)
            launch("gather_samples_kernel", blocks_for(last - first), rows + WORD * first, last - first, struct)
        return tensors

    return gather

"""The part of torch's CUDA interface that eventbatch may use. Its tensors are host tensors, booked as device ones."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from eventbatch.gpu.emulator import machine
from eventbatch.gpu.emulator.machine import MACHINE, Buffer, Counts, EmulatorError, poisoned


class Stream:
    def __init__(self, device: int | None = None, *, _wrapped: machine.Stream | None = None) -> None:
        self._stream = _wrapped or MACHINE.new_stream()
        self.cuda_stream = self._stream.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def record_event(self) -> dict[int, int]:
        return dict(self._stream.seen)

    def wait_event(self, event: dict[int, int]) -> None:
        self._stream.wait(event)

    def synchronize(self) -> None:
        MACHINE.synchronize(self._stream)


@contextmanager
def _stream(stream: Stream) -> Iterator[None]:
    outer, MACHINE.current.torch = MACHINE.current.torch, stream._stream
    try:
        yield
    finally:
        MACHINE.current.torch = outer


_MEMORY = 8 * 2**30

cuda = SimpleNamespace(
    Stream=Stream,
    stream=_stream,
    device=lambda device: nullcontext(),
    current_stream=lambda device: Stream(_wrapped=MACHINE.current.torch),
    default_stream=lambda device: Stream(_wrapped=MACHINE.default_stream),
    empty_cache=lambda: None,
    mem_get_info=lambda device: (_MEMORY, _MEMORY),
    memory_allocated=lambda device: 0,
    synchronize=lambda device: MACHINE.synchronize(),
)


def _adopt(memory: np.ndarray) -> tuple[torch.Tensor, Buffer]:
    with _disable_current_modes():
        return torch.from_numpy(memory), MACHINE.register(memory, MACHINE.current.torch)


def _buffer(tensor: torch.Tensor) -> Buffer | None:
    return MACHINE.buffer_at(tensor.data_ptr()) if tensor.numel() else None


def empty(size: tuple[int, ...], *, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return _adopt(poisoned(size, np.dtype(str(dtype).removeprefix("torch."))))[0]


class Tensor:
    """Methods that the backend calls unbound, because a host tensor's own would not do."""

    @staticmethod
    def pin_memory(tensor: torch.Tensor) -> torch.Tensor:
        tensor.__dict__["_pinned"] = True
        return tensor

    @staticmethod
    def to(tensor: torch.Tensor, device: torch.device, *, non_blocking: bool = False) -> torch.Tensor:
        if _buffer(tensor):
            raise EmulatorError("the tensor is on the device already")
        with _disable_current_modes():
            uploaded, buffer = _adopt(tensor.numpy().copy())
        MACHINE.counts.copies += 1
        MACHINE.use(buffer, MACHINE.current.torch, writing=True)
        if not (non_blocking and getattr(tensor, "_pinned", False)):
            MACHINE.synchronize(MACHINE.current.torch)
        return uploaded

    @staticmethod
    def cpu(tensor: torch.Tensor) -> torch.Tensor:
        if buffer := _buffer(tensor):
            MACHINE.use(buffer, MACHINE.current.torch, writing=False, blocking=True)
        MACHINE.counts.copies += 1
        MACHINE.synchronize(MACHINE.current.torch)
        with _disable_current_modes():
            return tensor.clone()

    @staticmethod
    def record_stream(tensor: torch.Tensor, stream: Stream) -> None:
        if buffer := _buffer(tensor):
            buffer.owners.add(stream.cuda_stream)


class _Watcher(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Books each of torch's own operations as the same one would go on a GPU."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.lift_fresh.default:
            MACHINE.counts.copies += 1
        elif not func.is_view:
            for leaf in tree_leaves((args, kwargs)):
                if isinstance(leaf, torch.Tensor) and (buffer := _buffer(leaf)):
                    MACHINE.use(buffer, MACHINE.current.torch, writing=func._schema.is_mutable)
            if func is torch.ops.aten._local_scalar_dense.default:
                MACHINE.counts.copies += 1
                MACHINE.synchronize(MACHINE.current.torch)
            else:
                MACHINE.counts.launches += 1
        return func(*args, **(kwargs or {}))


@contextmanager
def watch() -> Iterator[Counts]:
    """Count the block's launches, copies and synchronisations, and check the streams of torch's operations too."""
    outer, MACHINE.counts = MACHINE.counts, Counts()
    try:
        with _Watcher():  # type: ignore[no-untyped-call]
            yield MACHINE.counts
    finally:
        MACHINE.counts = outer

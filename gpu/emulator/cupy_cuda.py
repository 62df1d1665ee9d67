"""The part of `cupy.cuda` that eventbatch may use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eventbatch.gpu.emulator import machine
from eventbatch.gpu.emulator.machine import MACHINE, EmulatorError


class Device:
    def __init__(self, device: int) -> None:
        if device != 0:
            raise EmulatorError(f"there is no device {device}")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class Stream:
    _stream: machine.Stream
    _outer: list[machine.Stream]

    @classmethod
    def from_external(cls, obj: Any) -> Stream:
        _version, handle = obj.__cuda_stream__()
        stream = cls()
        stream._stream, stream._outer = MACHINE.streams[handle], []
        return stream

    def __enter__(self) -> None:
        self._outer.append(MACHINE.current.cupy)
        MACHINE.current.cupy = self._stream

    def __exit__(self, *_: object) -> None:
        MACHINE.current.cupy = self._outer.pop()


class MemoryPool:
    """Emulated arrays are freed with their last reference, so a pool never holds anything."""

    def malloc(self, size: int) -> None:
        raise EmulatorError("only CuPy itself calls an allocator")

    def free_all_blocks(self) -> None:
        pass


@contextmanager
def using_allocator(allocator: Callable[[int], object]) -> Iterator[None]:
    yield

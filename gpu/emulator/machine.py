"""The emulated device's books: its memory, the order of its streams, and a count of its work."""

from __future__ import annotations

import itertools
import threading
import weakref
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

POISON = 0xA5
"""Fills fresh memory, so that an output left unwritten shows."""


class EmulatorError(AssertionError):
    """The GPU code did something that a GPU would refuse, or would get silently wrong."""


@dataclass
class Counts:
    launches: int = 0
    copies: int = 0
    synchronisations: int = 0


class Stream:
    """`seen[s]` is how much of stream `s`'s work is known to come before this stream's next."""

    _handles = itertools.count()

    def __init__(self) -> None:
        self.handle = next(self._handles)
        self.seen: dict[int, int] = {self.handle: 0}

    def wait(self, seen: dict[int, int]) -> None:
        self.seen |= {handle: max(tick, self.seen.get(handle, 0)) for handle, tick in seen.copy().items()}


@dataclass(eq=False)
class Buffer:
    """One allocation, and the last write and reads of it, as ticks by stream."""

    address: int
    size: int
    dtype: np.dtype
    owners: set[int]
    """The streams whose work the allocator waits for before it reuses the memory."""
    written: dict[int, int] = field(default_factory=dict)
    read: dict[int, int] = field(default_factory=dict)


class _Current(threading.local):
    """CuPy and torch each have their own current stream in each thread."""

    def __init__(self, default: Stream) -> None:
        self.cupy = self.torch = default


class Machine:
    def __init__(self) -> None:
        self.counts = Counts()
        self.thread_order: Literal["forward", "reversed", "shuffled"] = "shuffled"
        self.default_stream = Stream()
        self.streams = {self.default_stream.handle: self.default_stream}
        self.current = _Current(self.default_stream)
        self._finished = Stream()
        self._buffers: dict[int, Buffer] = {}

    def new_stream(self) -> Stream:
        stream = Stream()
        self.streams[stream.handle] = stream
        return stream

    def register(self, memory: np.ndarray, stream: Stream) -> Buffer:
        """Count `memory` as device memory for as long as it lives."""
        buffer = Buffer(memory.ctypes.data, memory.nbytes, memory.dtype, {stream.handle})
        self._buffers[id(buffer)] = buffer
        weakref.finalize(memory, self._buffers.pop, id(buffer))
        return buffer

    def bytes_in_use(self) -> int:
        return sum(buffer.size for buffer in self._buffers.copy().values())

    def buffer_at(self, address: int) -> Buffer | None:
        for buffer in reversed(self._buffers.copy().values()):
            if buffer.address <= address < buffer.address + max(buffer.size, 1):
                return buffer
        return None

    def use(self, buffer: Buffer, stream: Stream, *, writing: bool, blocking: bool = False) -> None:
        """Note a read or write on `stream`, and fail if it could race with another stream's."""
        stream.wait(self._finished.seen)
        for earlier in (buffer.written, buffer.read) if writing else (buffer.written,):
            if any(stream.seen.get(handle, 0) < tick for handle, tick in earlier.items()):
                raise EmulatorError("a buffer was used on two streams with no event between them")
        if stream.handle not in buffer.owners and not blocking:
            raise EmulatorError("a buffer was used on another stream than its own, with no record_stream")
        stream.seen[stream.handle] += 1
        (buffer.written if writing else buffer.read)[stream.handle] = stream.seen[stream.handle]

    def synchronize(self, *streams: Stream) -> None:
        """Make the host wait for `streams`, or for the whole device."""
        self.counts.synchronisations += 1
        for stream in streams or list(self.streams.values()):
            self._finished.wait(stream.seen)


MACHINE = Machine()


def poisoned(shape: int | tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    memory = np.empty(shape, dtype)
    memory.reshape(-1).view(np.uint8).fill(POISON)
    return memory

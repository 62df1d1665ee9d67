"""Launch kernels on torch's current stream, over torch's memory."""

import struct
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import torch

from eventbatch.gpu.runtime import Runtime

BLOCK = 256
WORD = 8


def blocks_for(threads: int) -> int:
    """CUDA refuses an empty grid, so this is at least one."""
    return max(1, -(-threads // BLOCK))


def pointer(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def by_value(*words: int) -> np.ndarray:
    """Pack a struct of 8-byte members. CuPy passes a NumPy array of one element by value."""
    pack, dtype = _packer(len(words))
    return np.frombuffer(pack(*words), dtype)


@cache
def _packer(count: int) -> tuple[Callable[..., bytes], np.dtype]:
    return struct.Struct(f"={count}Q").pack, np.dtype(f"V{WORD * count}")


class Launcher:
    """Launches kernels that read `resident`: finished tensors, which it keeps alive for every stream that it meets."""

    def __init__(self, runtime: Runtime, resident: Iterable[torch.Tensor | None]) -> None:
        self._runtime = runtime
        self._resident: list[torch.Tensor] = []
        self._cupy_device = runtime.cupy.cuda.Device(runtime.device.index)
        self._cupy_streams: dict[int, Any] = {}
        self.hold(*resident)

    def hold(self, *resident: torch.Tensor | None) -> None:
        self._resident += [tensor for tensor in resident if tensor is not None]
        self._cupy_streams.clear()

    def __call__(self, kernel: str, blocks: int, *arguments: object) -> None:
        """CuPy passes a Python int as 8 bytes, which suits a pointer or an `i64`."""
        device = self._runtime.device
        stream = device.current_stream()
        cupy_stream = self._cupy_streams.get(stream.cuda_stream)
        if cupy_stream is None:
            for tensor in self._resident:
                device.share(tensor, stream)
            cupy_stream = self._cupy_streams[stream.cuda_stream] = self._runtime.cupy.cuda.Stream.from_external(stream)
        with self._cupy_device, cupy_stream:
            self._runtime.kernels[kernel]((blocks,), (BLOCK,), arguments)

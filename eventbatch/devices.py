"""Turn a `device` argument into a backend. This is the only shared module that knows there are two.

torch and the GPU backend are imported only where they are needed, so that `open_backend("cpu")` imports neither.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.cpu_fallback.backend import CpuBackend
from eventbatch.errors import EventbatchError, at, choices

if TYPE_CHECKING:
    import torch

    from eventbatch.gpu.runtime import Runtime

Delivery = Callable[[Iterator[Tensors], int], Generator[Tensors, None, None]]
"""Takes batches that were made on the host, and how many of them to copy ahead. Yields them on a GPU."""

_log = logging.getLogger("eventbatch")


def open_backend(device: str | torch.device) -> Backend:
    """Return the backend for `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"emulated"`."""
    name = str(device)
    if name == "cpu":
        return CpuBackend()

    import torch

    from eventbatch.gpu.runtime import cuda_runtime

    if name == "auto":
        backend, reason = choose_backend()
        # A user who has a GPU expects it to be used, so falling back to the CPU deserves a warning.
        leaves_gpu_idle = backend.name == "cpu" and torch.cuda.is_available()
        level = logging.WARNING if leaves_gpu_idle else logging.INFO
        _log.log(level, "device='auto' chose %s: %s", backend.name, reason)
        return backend
    with at(f"device={name!r}"):
        if name == "emulated":
            from eventbatch.gpu.emulator import emulated_runtime

            return _gpu_backend(emulated_runtime())
        runtime = cuda_runtime(_gpu_index(name))
        return _gpu_backend(runtime)


def choose_backend() -> tuple[Backend, str]:
    """Return the backend for `device="auto"`, and a sentence that says why it was chosen."""
    import torch

    from eventbatch.gpu.runtime import cuda_runtime

    try:
        runtime = cuda_runtime(_gpu_index("cuda"))
    except EventbatchError as error:
        return CpuBackend(), str(error)
    reader = "cuDF" if runtime.cudf else "Arrow, as cuDF is not there"
    gpu_name = torch.cuda.get_device_name(runtime.device.index)
    return _gpu_backend(runtime), f"CuPy runs on {gpu_name}; reading by {reader}."


def open_delivery(source: Backend, device: str | torch.device) -> Delivery | None:
    """Return what brings a backend's batches to `device`, or None if they are there already."""
    import torch

    from eventbatch.gpu.prefetch import deliver
    from eventbatch.gpu.runtime import cuda_device

    name = str(device)
    if name == "auto":
        if source.name != "cpu" or not torch.cuda.is_available():
            return None
        name = "cuda"
    if name == source.name:
        return None
    if name == "cuda" and source.name.startswith("cuda:"):
        return None
    with at(f"device={name!r}"):
        if source.name != "cpu":
            raise EventbatchError(f"this dataset is on {source.name}, and only one on the cpu can deliver elsewhere.")
        if name == "emulated":
            from eventbatch.gpu.emulator import emulated_device

            return partial(deliver, emulated_device())
        gpu = cuda_device(_gpu_index(name))
        return partial(deliver, gpu)


@cache
def _gpu_backend(runtime: Runtime) -> Backend:
    """Return the one backend of a GPU, which all datasets on that GPU share."""
    from eventbatch.gpu.backend import GpuBackend

    return GpuBackend(runtime)


def _gpu_index(name: str) -> int | None:
    """Return the index of the GPU that `name` asks for, or None for torch's current one.

    In a distributed run, a bare `cuda` is the GPU of the local rank.
    """
    import torch

    match = re.fullmatch(r"cuda(?::(?P<index>\d+))?", name)
    if not match:
        raise EventbatchError(f"unknown device {choices(name, ['auto', 'cuda', 'cuda:N', 'cpu', 'emulated'])}")
    if match["index"]:
        return int(match["index"])
    # A launcher that shows each rank only its own GPU still sets LOCAL_RANK, which is then no index.
    local_rank = os.environ.get("LOCAL_RANK", "")
    if local_rank.isdigit() and torch.cuda.device_count() > 1:
        return int(local_rank)
    return None

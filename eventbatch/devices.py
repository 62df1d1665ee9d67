"""Turn a `device` argument into a backend. This is the only shared module that knows there are two."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

import torch

from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.cpu_fallback.backend import CpuBackend
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.gpu.backend import GpuBackend
from eventbatch.gpu.prefetch import deliver
from eventbatch.gpu.runtime import cuda_device, cuda_runtime

if TYPE_CHECKING:
    from eventbatch.gpu.runtime import Runtime

Delivery = Callable[[Iterator[Tensors], int], Generator[Tensors, None, None]]
"""Takes steps made on the host and a prefetch depth, and yields them on a GPU."""

_log = logging.getLogger("eventbatch")


def open_backend(device: str | torch.device) -> Backend:
    name = str(device)
    if name == "auto":
        backend, reason = choose_backend()
        # Falling back beside a GPU that torch can use is worth more than a note.
        level = logging.WARNING if backend.name == "cpu" and torch.cuda.is_available() else logging.INFO
        _log.log(level, "device='auto' chose %s: %s", backend.name, reason)
        return backend
    if name == "cpu":
        return CpuBackend()
    with at(f"device={name!r}"):
        if name == "emulated":
            from eventbatch.gpu.emulator import emulated_runtime

            return _gpu_backend(emulated_runtime())
        return _gpu_backend(cuda_runtime(_gpu_index(name)))


def choose_backend() -> tuple[Backend, str]:
    """Return the backend of `device="auto"`, and why."""
    try:
        runtime = cuda_runtime(_gpu_index("cuda"))
    except EventbatchError as error:
        return CpuBackend(), str(error)
    reader = "cuDF" if runtime.cudf else "Arrow, as cuDF is not there"
    gpu = torch.cuda.get_device_name(runtime.device.index)
    return _gpu_backend(runtime), f"CuPy runs on {gpu}; reading by {reader}."


def open_delivery(source: Backend, device: str | torch.device) -> Delivery | None:
    """Return what brings a backend's batches to `device`, or None if they are there already."""
    name = str(device)
    if name == "auto":
        name = "cuda" if source.name == "cpu" and torch.cuda.is_available() else source.name
    if name == source.name or (name == "cuda" and source.name.startswith("cuda:")):
        return None
    with at(f"device={name!r}"):
        if source.name != "cpu":
            raise EventbatchError(f"this dataset is on {source.name}, and only one on the cpu can deliver elsewhere.")
        if name == "emulated":
            from eventbatch.gpu.emulator import emulated_device

            return partial(deliver, emulated_device())
        return partial(deliver, cuda_device(_gpu_index(name)))


@cache
def _gpu_backend(runtime: Runtime) -> Backend:
    return GpuBackend(runtime)


def _gpu_index(name: str) -> int | None:
    """Return the GPU that `name` asks for. A bare `cuda` is the local rank's, or else torch's current one."""
    match = re.fullmatch(r"cuda(?::(\d+))?", name)
    if not match:
        raise EventbatchError(f"unknown device {choices(name, ['auto', 'cuda', 'cuda:N', 'cpu', 'emulated'])}")
    if match[1]:
        return int(match[1])
    # A launcher that shows each rank only its own GPU still sets LOCAL_RANK.
    local_rank = os.environ.get("LOCAL_RANK", "")
    return int(local_rank) if local_rank.isdigit() and torch.cuda.device_count() > 1 else None

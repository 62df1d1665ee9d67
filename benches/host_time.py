"""The GPU backend with its launches stubbed out, so that what is left is the host's work for each batch.

Outputs are allocated on the host and never written. CuPy's own time for a launch is not in it, and needs a GPU.
"""

import copy
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import torch

import eventbatch as eb
from eventbatch.backend.trees import map_kept
from eventbatch.gpu.backend import GpuBackend
from eventbatch.gpu.device import Device
from eventbatch.loading.contents import Contents


def _nothing(*_: object) -> None:
    pass


def stubbed(data: eb.Dataset) -> eb.Dataset:
    """Take a dataset that was prepared on the CPU."""
    stream = SimpleNamespace(cuda_stream=0, synchronize=_nothing)
    library = SimpleNamespace(
        empty=torch.empty,
        Tensor=SimpleNamespace(to=lambda tensor, device: tensor, record_stream=_nothing),
        cuda=SimpleNamespace(current_stream=lambda index: stream),
    )
    cupy = SimpleNamespace(cuda=SimpleNamespace(Device=nullcontext, Stream=SimpleNamespace(from_external=nullcontext)))
    kernels = defaultdict(lambda: _nothing)
    device = Device(library, 0)
    device._device = torch.device("cpu")
    backend = GpuBackend(SimpleNamespace(name="stub", device=device, cupy=cupy, cudf=None, kernels=kernels))
    twin = copy.copy(data)
    twin._contents = Contents(data._contents.samples, backend, map_kept(data._contents.built, torch.from_numpy), {})
    return twin

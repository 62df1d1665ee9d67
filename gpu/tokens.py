"""Assemble a token input and its labels, in one launch."""

import numpy as np
import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Masking, Placement, TokenStore
from eventbatch.gpu.device import torch_dtype
from eventbatch.gpu.launch import Launcher, pointer
from eventbatch.gpu.masking import pack_draws, seed_masks
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans

_KERNELS = {torch.int32: "gather_tokens_kernel<int>", torch.int64: "gather_tokens_kernel<long long>"}


def gather_tokens(runtime: Runtime, store: TokenStore, placement: Placement, mask_key: np.uint64) -> Gather:
    device, objective, dtype = runtime.device, store.objective, torch_dtype(store.dtype)
    masking = objective.masking if objective else None
    draws = pack_draws(store, masking or Masking(0, 0, 0))
    seeds = seed_masks(runtime, store, placement, draws, mask_key) if masking else ()
    spans = Spans(device, store, placement)
    launch = Launcher(runtime, [*spans.resident, *seeds])
    address, stored = (*store.address, "ids"), pointer(store.ids)

    def gather(step: int) -> Tensors:
        first, shape = placement.entries.edges[step], placement.shapes[step]
        ids, labels = device.empty(shape, dtype), None
        tensors = {address: ids}
        blocks, struct = spans.at(step, tensors)
        if objective:
            labels = tensors[objective.address] = device.empty(shape, torch.int64)
        step_seeds = [pointer(seed) + seed.itemsize * first for seed in seeds] or (0, 0)
        launch(_KERNELS[dtype], blocks, struct, draws, stored, *step_seeds, pointer(ids), pointer(labels))
        return tensors

    return gather

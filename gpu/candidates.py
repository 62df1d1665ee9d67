"""Draw a step's candidates in two launches. The host knows each list's length, so nothing synchronises."""

import math

import torch

from eventbatch.backend.candidates import Drawing
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.trees import kept_arrays
from eventbatch.gpu.launch import Launcher, blocks_for, by_value, pointer
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans


def draw_candidates(runtime: Runtime, drawing: Drawing) -> Gather:
    device, placement, pool, met = runtime.device, drawing.placement, drawing.pool, drawing.pool.met
    spans, launch = Spans(device, placement), Launcher(runtime, kept_arrays(drawing))
    history = (met.starts, met.stops, met.items, met.known, met.horizons) if met else [None] * 5
    arrays = pool.existing, pool.sample_keys, pool.target_edges, pool.targets, pool.weights, *history
    struct = by_value(*map(pointer, arrays))

    def gather(step: int) -> Tensors:
        shape, count = placement.shapes[step], placement.entries.edges[step + 1] - placement.entries.edges[step]
        tensors: Tensors = {address: device.empty(shape, torch.int64) for address in (drawing.items, drawing.samples)}
        laid, hits, first_hits = [pointer(tensor) for tensor in tensors.values()], None, None
        if drawing.hits and drawing.first_hits:
            hits = tensors[drawing.hits] = device.empty(shape, torch.bool)
            first_hits = tensors[drawing.first_hits] = device.empty((count,), torch.int64)
        lists, scratch = (device.empty((math.prod(shape),), torch.int64) for _ in range(2))
        blocks, layout = spans.at(step, tensors)
        written = pointer(lists), pointer(scratch), pointer(first_hits)
        launch("draw_candidates_kernel", blocks_for(count), layout, struct, drawing.key, *written)
        launch("place_candidates_kernel", blocks, layout, struct, pointer(lists), *laid, pointer(hits))
        return tensors

    return gather

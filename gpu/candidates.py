"""Draw a step's candidates in two launches. The host knows each list's length, so nothing synchronises."""

import math

import torch

from eventbatch.backend.candidates import Drawing
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.trees import kept_arrays
from eventbatch.gpu.launch import Launcher, blocks_for
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.structs import pointer, struct


def draw_candidates(runtime: Runtime, drawing: Drawing) -> Gather:
    device, placement, pool, met = runtime.device, drawing.placement, drawing.pool, drawing.pool.met
    spans, launch = Spans(device, placement), Launcher(runtime, kept_arrays(drawing))
    own = struct("Pool", existing=pool.existing, sample_keys=pool.sample_keys, weights=pool.weights)
    own.target_edges, own.targets = pointer(pool.target_edges), pointer(pool.targets)
    if met:
        own.met_starts, own.met_stops, own.met_items = map(pointer, (met.starts, met.stops, met.items))
        own.met_known, own.horizons = pointer(met.known), pointer(met.horizons)
    structs = spans.struct.packed, own.packed

    def gather(step: int) -> Tensors:
        shape, count = placement.shapes[step], placement.entries.edges[step + 1] - placement.entries.edges[step]
        tensors: Tensors = {address: device.empty(shape, torch.int64) for address in (drawing.items, drawing.samples)}
        laid, hits, first_hits = [pointer(tensor) for tensor in tensors.values()], None, None
        if drawing.hits and drawing.first_hits:
            hits = tensors[drawing.hits] = device.empty(shape, torch.bool)
            first_hits = tensors[drawing.first_hits] = device.empty((count,), torch.int64)
        lists, scratch = (device.empty((math.prod(shape),), torch.int64) for _ in range(2))
        blocks = spans.move_to(step, tensors)
        written = pointer(lists), pointer(scratch), pointer(first_hits)
        launch("draw_candidates_kernel", blocks_for(count), *structs, drawing.key, *written)
        launch("place_candidates_kernel", blocks, *structs, pointer(lists), *laid, pointer(hits))
        return tensors

    return gather

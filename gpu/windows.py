"""Find where each sample's history ends."""

import numpy as np

from eventbatch.backend.protocol import Array
from eventbatch.gpu.launch import BLOCK, blocks_for
from eventbatch.gpu.runtime import Runtime


def find_stops(runtime: Runtime, times: Array, starts: Array, stops: Array, horizons: Array) -> Array:
    found = runtime.cupy.empty(len(starts), np.int64)
    # A kernel ignores strides.
    inputs = map(runtime.cupy.ascontiguousarray, (times, starts, stops, horizons))
    runtime.kernels["find_stops_kernel"]((blocks_for(len(found)),), (BLOCK,), (*inputs, len(found), found))
    return found

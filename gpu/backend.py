"""The GPU implementation of `eventbatch.backend.protocol.Backend`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array, PersistentArray
from eventbatch.backend.columns import Column
from eventbatch.gpu import (
    arrays,
    candidates,
    columns,
    graphs,
    keys,
    label_negatives,
    output_groups,
    prefetch,
    prompts,
    rows,
    summaries,
    windows,
    workspace,
)
from eventbatch.gpu.reading import CudfReader
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.staging import Uploader


class GpuBackend:
    """Working arrays are CuPy's, and persistent ones are torch tensors."""

    def __init__(self, runtime: Runtime) -> None:
        self.name = runtime.name
        self.xp = runtime.xp
        self._cupy = runtime.cupy
        self.free_bytes = runtime.device.free_bytes
        # Only this backend knows that a persistent array is a torch tensor.
        self.send = cast(Callable[[np.ndarray], PersistentArray], runtime.device.send)
        uploader = Uploader(runtime.device)
        self.send_aside = cast(Callable[[Sequence[np.ndarray]], Sequence[PersistentArray]], uploader.send_aside)
        self.fetch = partial(arrays.fetch, runtime)
        self.workspace = partial(workspace.workspace, runtime)
        self.planning = partial(workspace.planning, runtime)
        self.upload = partial(arrays.upload, runtime)
        self.persist = partial(arrays.persist, runtime)
        self.as_working = partial(arrays.as_working, runtime)
        self.factorize = partial(arrays.factorize, runtime)
        self.widen = partial(arrays.widen, runtime)
        self.argsort = partial(arrays.argsort, runtime)
        self.find_offsets = partial(arrays.find_offsets, runtime)
        self.count_true = partial(summaries.count_true, runtime)
        self.count_true_in_each = partial(summaries.count_true_in_each, runtime)
        self.find_extremes = partial(summaries.find_extremes, runtime)
        self.find_keys = partial(keys.find_keys, runtime)
        self.hash_keys = partial(keys.hash_keys, runtime)
        self.mix_in = partial(keys.mix_in, runtime)
        self.number_repeats = partial(keys.number_repeats, runtime)
        self.find_stops = partial(windows.find_stops, runtime)
        self.gather_output_group = partial(output_groups.gather_output_group, runtime)
        self.gather_samples = partial(columns.gather_samples, runtime)
        self.gather_prompts = partial(prompts.gather_prompts, runtime)
        self.gather_rows = partial(rows.gather_rows, runtime)
        self.draw_candidates = partial(candidates.draw_candidates, runtime)
        self.draw_label_negatives = partial(label_negatives.draw_label_negatives, runtime)
        self.sample_graph = partial(graphs.sample_graph, runtime)
        self.prefetch = partial(prefetch.prefetch, runtime.device)
        self._reader = CudfReader(runtime.cudf, self) if runtime.cudf else None

    def download(self, values: Array) -> np.ndarray:
        host: np.ndarray = self._cupy.asnumpy(values)
        return host

    def read_parquet(self, path: Path, schema: pa.Schema) -> dict[str, Column]:
        return self._reader.read_parquet(path, schema) if self._reader else {}

    def read_cudf(self, frame: Any, schema: pa.Schema) -> dict[str, Column]:
        return self._reader.read_frame(frame, schema) if self._reader else {}

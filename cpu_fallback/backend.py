"""The NumPy implementation of `eventbatch.backend.protocol.Backend`.

Reading and preparing need only NumPy. The gathers make tensors, and so import torch, which takes seconds. Each is
therefore imported when an epoch first asks for it, and `eventbatch check` and `eventbatch init` never wait for torch.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array, ArrayModule, PersistentArray, StoredArray
from eventbatch.backend.candidates import NegativeSamplingArgs
from eventbatch.backend.columns import Column
from eventbatch.backend.graphs import StoredGraph
from eventbatch.backend.label_negatives import LabelNegativeArgs, LabelSlots
from eventbatch.backend.output_groups import GatherArgs
from eventbatch.backend.placement import Entries, StoredColumn
from eventbatch.backend.prompts import PromptArgs
from eventbatch.backend.protocol import Gather, GatherRows, Tensors
from eventbatch.backend.rows import RowFields
from eventbatch.cpu_fallback import arrays, keys, prefetch, summaries, windows
from eventbatch.cpu_fallback.array_kinds import as_numpy, as_persistent


class CpuBackend:
    """The host is the device, so moving an array costs nothing."""

    name = "cpu"
    xp = cast("ArrayModule", np)

    factorize = staticmethod(arrays.factorize)
    widen = staticmethod(arrays.widen)
    argsort = staticmethod(arrays.argsort)
    find_offsets = staticmethod(arrays.find_offsets)
    count_true = staticmethod(summaries.count_true)
    count_true_in_each = staticmethod(summaries.count_true_in_each)
    find_extremes = staticmethod(summaries.find_extremes)
    find_keys = staticmethod(keys.find_keys)
    hash_keys = staticmethod(keys.hash_keys)
    mix_in = staticmethod(keys.mix_in)
    number_repeats = staticmethod(keys.number_repeats)
    find_stops = staticmethod(windows.find_stops)
    prefetch = staticmethod(prefetch.prefetch)

    def workspace(self) -> AbstractContextManager[None]:
        return nullcontext()

    def planning(self) -> AbstractContextManager[None]:
        return nullcontext()

    def free_bytes(self) -> None:
        return None

    def upload(self, values: np.ndarray) -> Array:
        return values

    def download(self, values: Array) -> np.ndarray:
        return values

    def persist(self, values: Array) -> PersistentArray:
        # A view may point into the user's frame, which they are free to change.
        return as_persistent(np.require(values, requirements=["C_CONTIGUOUS", "OWNDATA"]))

    def as_working(self, values: StoredArray) -> Array:
        return as_numpy(values)

    def send(self, values: np.ndarray) -> PersistentArray:
        return as_persistent(values)

    def send_aside(self, arrays: Sequence[np.ndarray]) -> list[PersistentArray]:
        return [as_persistent(values) for values in arrays]

    def fetch(self, values: StoredArray) -> np.ndarray:
        return as_numpy(values)

    def read_parquet(self, path: Path, schema: pa.Schema) -> dict[str, Column]:
        """Read no column, which leaves them all to Arrow."""
        return {}

    def read_cudf(self, frame: Any, schema: pa.Schema) -> dict[str, Column]:
        return {}

    def gather_output_group(self, gather_args: GatherArgs) -> Gather:
        from eventbatch.cpu_fallback.output_groups import gather_output_group

        return gather_output_group(gather_args)

    def gather_samples(self, columns: Sequence[StoredColumn], entries: Entries) -> Gather:
        from eventbatch.cpu_fallback.columns import gather_samples

        return gather_samples(columns, entries)

    def gather_prompts(self, prompt_args: PromptArgs) -> Gather:
        from eventbatch.cpu_fallback.prompts import gather_prompts

        return gather_prompts(prompt_args)

    def gather_rows(self, fields: RowFields, entries: Entries) -> GatherRows:
        from eventbatch.cpu_fallback.rows import gather_rows

        return gather_rows(fields, entries)

    def draw_candidates(self, sampling_args: NegativeSamplingArgs) -> Gather:
        from eventbatch.cpu_fallback.candidates import draw_candidates

        return draw_candidates(sampling_args)

    def draw_label_negatives(self, sampling_args: LabelNegativeArgs) -> Callable[[int, LabelSlots], Tensors]:
        from eventbatch.cpu_fallback.label_negatives import draw_label_negatives

        return draw_label_negatives(sampling_args)

    def sample_graph(self, graph: StoredGraph, entries: Entries, key: np.uint64) -> Gather:
        from eventbatch.cpu_fallback.graphs import sample_graph

        return sample_graph(graph, entries, key)

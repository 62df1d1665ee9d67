"""The interface that `gpu` and `cpu_fallback` both implement."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from eventbatch.backend.primitives import Primitives

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import torch

    from eventbatch.backend.array_types import PersistentArray
    from eventbatch.backend.candidates import NegativeSamplingArgs
    from eventbatch.backend.columns import Column
    from eventbatch.backend.graphs import StoredGraph
    from eventbatch.backend.label_negatives import LabelNegativeArgs, LabelSlots
    from eventbatch.backend.output_groups import GatherArgs
    from eventbatch.backend.placement import BatchKey, Entries, StoredColumn
    from eventbatch.backend.prompts import PromptArgs
    from eventbatch.backend.rows import RowFields

Tensors: TypeAlias = "dict[BatchKey, torch.Tensor]"
"""Some of the tensors of one batch."""

Gather: TypeAlias = Callable[[int], Tensors]
"""Takes the number of a step in an epoch, and makes that step's tensors."""

GatherRows: TypeAlias = "Callable[[int, torch.Tensor | PersistentArray, torch.Tensor | PersistentArray], Tensors]"
"""Takes a step, each slot's row of a table, and each slot's sample in the step. It makes the fields of those rows.

The rows and the samples are int64, and have one shape. The row -1 has missing values. The sample -1 marks padding.
"""


class Backend(Primitives, Protocol):
    """The array primitives, readers that fill columns on the device, and the gathers that make batches.

    Each method that returns a gather is called once for an epoch, and does there whatever all steps share.
    """

    def read_parquet(self, path: Path, schema: pa.Schema) -> dict[str, Column]:
        """Read those columns of `schema` that can go straight to the device. Arrow reads the others."""

    def read_cudf(self, frame: Any, schema: pa.Schema) -> dict[str, Column]:
        """Take those columns of `schema` from a cuDF frame that can stay on the device."""

    def gather_output_group(self, gather_args: GatherArgs) -> Gather:
        """Gather the tensors that share the slots of a history: ids, labels, fields, and what describes the layout."""

    def gather_samples(self, columns: Sequence[StoredColumn], entries: Entries) -> Gather:
        """Gather the columns that have one value for each sample."""

    def gather_prompts(self, prompt_args: PromptArgs) -> Gather:
        """Generate the token ids of synthetic prompts."""

    def gather_rows(self, fields: RowFields, entries: Entries) -> GatherRows:
        """Gather the fields of rows that another gather chooses, such as candidates or a graph's nodes."""

    def draw_candidates(self, sampling_args: NegativeSamplingArgs) -> Gather:
        """Draw each sample's negatives, and shuffle them with its targets."""

    def draw_label_negatives(self, sampling_args: LabelNegativeArgs) -> Callable[[int, LabelSlots], Tensors]:
        """Draw the negatives of a sampled softmax, for a step and the labels that another gather has made."""

    def sample_graph(self, graph: StoredGraph, entries: Entries, key: np.uint64) -> Gather:
        """Sample the nodes and edges around each sample's root."""

    def prefetch(self, steps: Iterator[Tensors], depth: int) -> Generator[Tensors, None, None]:
        """Yield `steps`, making up to `depth` of them ahead of the caller."""

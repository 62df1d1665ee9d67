"""Assemble the columns that have one value for each sample."""

from collections.abc import Sequence

import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Entries, StoredColumn


def gather_samples(columns: Sequence[StoredColumn], entries: Entries) -> Gather:
    def gather(step: int) -> Tensors:
        rows = entries.rows[entries.edges[step] : entries.edges[step + 1]]
        return {
            column.address: torch.from_numpy(column.data.take(rows, axis=0).astype(column.dtype, copy=False))
            for column in columns
        }

    return gather

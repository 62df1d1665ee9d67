"""Assemble columns of events and of samples."""

from collections.abc import Sequence

import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Entries, EventStore, Placement, StoredColumn
from eventbatch.cpu_fallback.spans import Spans


def gather_events(store: EventStore, placement: Placement) -> Gather:
    def gather(step: int) -> Tensors:
        spans = Spans(store, placement, step)
        tensors = {column.address: spans.lay_out(spans.read(column.data), column.dtype) for column in store.columns}
        return spans.describe() | tensors

    return gather


def gather_samples(columns: Sequence[StoredColumn], entries: Entries) -> Gather:
    def gather(step: int) -> Tensors:
        rows = entries.rows[entries.edges[step] : entries.edges[step + 1]]
        return {
            column.address: torch.from_numpy(column.data.take(rows).astype(column.dtype, copy=False))
            for column in columns
        }

    return gather

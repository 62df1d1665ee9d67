"""One batch, with no loader."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch

from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.batch import Batch, nest
from eventbatch.load.assembler import Assembler
from eventbatch.load.batch_shapes import BatchShapes
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.options import Batching
from eventbatch.load.plan import Plan
from eventbatch.load.store import Store

_WITH_OWN_LAYOUTS = Batching(batch_size=1)
"""A batch's shapes go by its layouts, whatever the size that a loader would give it."""


def only_batch(store: Store, metadata: HostMetadata, backend: Backend) -> Batch:
    """Make a batch of all of these samples, and put it on this backend."""
    tensors, constants = tensors_of(store, {})
    if backend.name != store.backend.name:
        # A shard stays on the host, so only this batch is sent. A GPU's persistent arrays are tensors.
        tensors = {batch_key: cast(torch.Tensor, backend.send(tensor.numpy())) for batch_key, tensor in tensors.items()}
    return batch_of(metadata.keep_candidates(tensors) | constants, metadata)


def tensors_of(store: Store, layouts: dict[str, Any]) -> tuple[Tensors, dict[BatchKey, int]]:
    """Make the tensors and integers of all of these samples, which have no splits, as epoch 0 of seed 0 has them."""
    rows = store.samples.selected
    shapes = BatchShapes(store, Batching(batch_size=1, layouts=layouts) if layouts else _WITH_OWN_LAYOUTS, rows)
    assembler = Assembler(store, Plan(rows, np.array([0, len(rows)])), shapes.layouts, 0, 0)
    return assembler.tensors(0), assembler.constants(0)


def batch_of(leaves: Mapping[BatchKey, Any], metadata: HostMetadata, **more: Any) -> Batch:
    """Put a batch together. `more` is added to its metadata."""
    return nest(leaves, ChainMap(more, cast(dict[str, Any], metadata)))

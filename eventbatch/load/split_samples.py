"""What planning an epoch needs to know of a split's samples."""

import logging
from dataclasses import dataclass

import numpy as np

from eventbatch.features.base import Sizing
from eventbatch.features.layouts.base import Layout
from eventbatch.load.batch_shapes import BatchShapes
from eventbatch.load.options import Batching
from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")


@dataclass(frozen=True)
class SplitSamples:
    rows: np.ndarray
    """The split's samples, as indices into `keys` and the lengths of `sizing`."""
    keys: np.ndarray
    weights: np.ndarray | None
    """One for each of `rows`."""
    layouts: dict[str, Layout]
    length_input: str | None
    sizing: Sizing | None
    empty_count: int
    """How many of them bucketing could put in a batch with no label at all."""

    @classmethod
    def of(cls, store: Store, options: Batching, rows: np.ndarray, weights: np.ndarray | None) -> "SplitSamples":
        """Describe these rows of a dataset in memory, or of one shard, and check that they fit the options."""
        shapes = BatchShapes(store, options, rows)
        keys = store.samples.keys
        return cls(rows, keys, weights, shapes.layouts, shapes.length_input, shapes.sizing, shapes.count_empty())


def warn_of_empty_batches(count: int) -> None:
    if count:
        _log.warning("%d samples have no tokens. Bucketing can make a batch of only those, whose loss is NaN", count)

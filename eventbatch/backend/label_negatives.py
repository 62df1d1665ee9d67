"""What the backends need to draw the negatives of a sampled softmax. `cpu_fallback/label_negatives.py` has the steps.

The ids that a label may be set against are a *pool*. Pools lie end to end, and a *place* is an index into them all. An
id holds as many consecutive *tickets* as it has weight, and a draw picks one ticket evenly. A pool is sorted by when
its ids came to exist, so a slot draws from the start of its pool up to a *stop*. One place with no tickets follows each
pool, so that a stop always says which pool it is in::

    place        0  1  2 | 3  4  5  6
    id           4  5  - | 6  7  8  -
    weight       3  1  0 | 2  2  1  0
    tickets      0  3  4 | 4  6  8  9
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.placement import BatchKey

if TYPE_CHECKING:
    import torch

ANY_FIELD = -1
"""The stop of a marker, which belongs to no field. It stands for the stop of its sample in the pool of all fields."""


@dataclass(frozen=True)
class IdPools:
    ids: StoredArray  # [places]
    tickets: StoredArray  # [places]
    """Each place's first ticket. There are fewer than 2^31 in all."""
    log_weights: StoredArray  # [places], float64
    pool_starts: StoredArray  # [places]
    """The first place of each place's pool."""
    places: StoredArray  # [ids of the space]
    """Each id's place in its own field's pool, or -1 for a special id."""
    guide: StoredArray  # [runs + 1], int32
    """A shortcut from a ticket to its place, by `ticket >> guide_shift`.

    It has the place that holds that run's first ticket. If the run has tickets of later places too, it has `~place`.
    """
    guide_shift: int


@dataclass(frozen=True)
class NegativeKeys:
    """Where the tensors go in a batch."""

    negatives: BatchKey
    log_q: BatchKey
    label_log_q: BatchKey
    accidental_hits: BatchKey | None
    """Only a set of negatives that the whole batch shares has them."""


@dataclass(frozen=True)
class LabelNegativeArgs:
    """All that a backend needs to draw the negatives of one tensor of labels throughout an epoch."""

    pools: IdPools
    count: int
    batch_keys: NegativeKeys
    entry_offsets: list[int]  # [steps + 1]
    entry_keys: StoredArray  # [entries], uint64
    entry_stops: StoredArray  # [entries]
    """Each entry's stop at its cut-off, in the pool of all fields."""
    step_stops: np.ndarray  # [steps], on the host
    """The least of those in each step."""


class LabelSlots(NamedTuple):
    """One step's labels, and what else is known of each of their slots. All are int64, and have one shape."""

    labels: torch.Tensor
    stops: torch.Tensor
    samples: torch.Tensor
    """The position of the slot's sample in the step."""
    positions: torch.Tensor
    """The slot's position in its sample's sequence."""

"""How many steps the NumPy backend makes at once, and how it splits their arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from eventbatch.backend.chunks import chunk_offsets
from eventbatch.backend.placement import Entries
from eventbatch.backend.ragged import running_totals

MOST_BYTES = 2**22
"""NumPy passes over a chunk many times, which is fast only while the chunk stays in the processor's cache."""
MOST_STEPS = 64
_WORKING_BYTES_OF_A_SAMPLE = 2**10


def plan_chunks(step_bytes: np.ndarray, entries: Entries, entry_bytes: np.ndarray | None = None) -> list[int]:
    """Return each chunk's first step, and then the number of steps.

    `step_bytes` [steps] is the size of the output. Where an entry may read far more than it puts out, `entry_bytes`
    [entries] is its working memory.
    """
    if len(step_bytes) == 1:
        return [0, 1]
    working_bytes = np.diff(entries.offsets) * _WORKING_BYTES_OF_A_SAMPLE  # [steps]
    if entry_bytes is not None:
        working_bytes += np.diff(running_totals(entry_bytes)[entries.offsets])
    return chunk_offsets(step_bytes + working_bytes, most_bytes=MOST_BYTES, most_steps=MOST_STEPS)


def split(values: np.ndarray, offsets: Sequence[int]) -> list[torch.Tensor]:
    """Return a tensor for each range of rows, with no copy.

    torch takes each NumPy view for a storage of its own, so saving one or changing it in place involves no other.

    >>> [part.tolist() for part in split(np.arange(3), [0, 2, 3])]
    [[0, 1], [2]]
    """
    return [torch.from_numpy(values[start:stop]) for start, stop in pairwise(offsets)]

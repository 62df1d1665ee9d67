"""Offsets that start again from 0 in each chunk, or in each step."""

import numpy as np

from eventbatch.backend.ragged import running_totals


class LocalOffsets:
    """The lengths of an epoch's entries, and their offsets within each group of consecutive entries.

    A small NumPy call costs as much as a pass over thousands of tokens. So the offsets of all groups are computed at
    once, and each chunk only takes views of them.

    >>> local = LocalOffsets(np.array([2, 0, 3, 4, 1]), group_offsets=[0, 3, 5])
    >>> local.starts.tolist()
    [0, 2, 2, 0, 4]
    >>> [part.tolist() for part in local.of_group(1)]
    [[4, 1], [0, 4, 5]]
    """

    def __init__(self, lengths: np.ndarray, group_offsets: list[int]) -> None:
        self.lengths = lengths  # [entries]
        self._group_offsets = group_offsets
        epoch_offsets = running_totals(lengths)  # [entries + 1]
        if group_offsets == [0, len(lengths)]:
            # One group, as in a request, has the epoch's own offsets.
            self.starts: np.ndarray = epoch_offsets[:-1]
            self.longest_group, self._offsets = int(epoch_offsets[-1]), epoch_offsets
            return

        bounds = np.array(group_offsets)  # [groups + 1]
        group_starts = epoch_offsets[bounds]  # [groups + 1]
        group_lengths = np.diff(group_starts)  # [groups]

        self.starts = epoch_offsets[:-1] - group_starts[:-1].repeat(np.diff(bounds))  # [entries]
        self.longest_group = int(group_lengths.max())
        # Each group has its entries' starts and then its length, so group `g` begins at `group_offsets[g] + g`.
        self._offsets = np.insert(self.starts, bounds[1:], group_lengths)  # [entries + groups]

    def of_group(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of one group's lengths [entries] and offsets [entries + 1]."""
        start, stop = self._group_offsets[group], self._group_offsets[group + 1]
        return self.lengths[start:stop], self._offsets[start + group : stop + group + 1]

    def of_groups(self, groups: range) -> tuple[np.ndarray, list[int]]:
        """Return a view of consecutive groups' offsets, one group after another, and where to split it."""
        bounds = [self._group_offsets[group] + group for group in range(groups.start, groups.stop + 1)]
        return self._offsets[bounds[0] : bounds[-1]], [bound - bounds[0] for bound in bounds]

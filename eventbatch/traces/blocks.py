"""Prefix blocks: number them so that their text differs where it must, and measure their reuse."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from eventbatch.ragged import regroup, running_totals
from eventbatch.randomness import mix64

UNBROKEN = 2**31 - 1
"""The block size of prompts that are one block each."""


@dataclass(frozen=True)
class Blocks:
    """Prompt `i` is made of the blocks `ids[edges[i]:edges[i + 1]]`, of `size` tokens each. Its last may be cut short.

    Blocks with equal ids have equal tokens. The ids are int64.
    """

    edges: np.ndarray
    ids: np.ndarray
    size: int

    @classmethod
    def unshared(cls, lengths: np.ndarray) -> "Blocks":
        """Give each prompt that has any tokens a block of its own."""
        edges = running_totals(lengths > 0)
        return cls(edges, np.arange(edges[-1]), UNBROKEN)

    def select(self, rows: np.ndarray) -> "Blocks":
        entries, edges = regroup(self.edges, rows)
        return Blocks(edges, self.ids[entries], self.size)

    def places(self) -> np.ndarray:
        """Return each block's place in its prompt."""
        places: np.ndarray = np.arange(len(self.ids)) - self.edges[:-1].repeat(np.diff(self.edges))
        return places

    def prefixes(self) -> tuple[np.ndarray, np.ndarray]:
        """Hash, for each block, the ids of its prompt before it, and those up to and with it."""
        sums = np.zeros(len(self.ids) + 1, np.uint64)
        np.cumsum(mix64(mix64(self.ids.view(np.uint64)) ^ self.places().view(np.uint64)), out=sums[1:])
        at_start = sums[self.edges[:-1]].repeat(np.diff(self.edges))
        return sums[:-1] - at_start, sums[1:] - at_start

    def reusable_tokens(self, lengths: np.ndarray) -> int:
        """Count the tokens that an earlier prompt had at the same place after the same prefix.

        >>> Blocks(np.array([0, 2, 5]), np.array([7, 8, 7, 8, 9]), 4).reusable_tokens(np.array([6, 9]))
        6
        """
        sizes = np.minimum(lengths.repeat(np.diff(self.edges)) - self.places() * self.size, self.size)
        prefixes, nodes = np.unique(self.prefixes()[1], return_inverse=True)
        longest = np.zeros(len(prefixes), np.int64)
        np.maximum.at(longest, nodes, sizes)
        return int(sizes.sum() - longest.sum())

    def coded(self, words: int) -> "Blocks":
        """Replace each id by a code, whose digits in base `words` decide the block's first words, lowest first.

        Siblings are blocks that follow the same prefix. Their lowest digits differ until all digits are taken.

        >>> Blocks(np.array([0, 2, 3]), np.array([50, 60, 70]), 4).coded(words=2).ids.tolist()
        [0, 1, 3]
        """
        distinct, first, inverse = np.unique(self.ids, return_index=True, return_inverse=True)
        numbers = _ranks(np.argsort(first))[inverse]
        if len(distinct) == len(numbers) and np.diff(self.edges).max(initial=0) <= 1:
            return Blocks(self.edges, numbers, self.size)
        digits = np.arange(len(distinct)) % words
        _part_siblings(digits, self._families(numbers), words)
        by_digit = np.argsort(digits, kind="stable")
        higher = _ranks(by_digit) - running_totals(np.bincount(digits))[digits]
        return Blocks(self.edges, (digits + words * higher)[numbers], self.size)

    def _families(self, numbers: np.ndarray) -> dict[int, list[int]]:
        """List, for each block that has siblings, the prefixes after which it has them. Earlier blocks come first."""
        before, including = self.prefixes()
        first = np.sort(np.unique(including, return_index=True)[1])
        _, parents, children = np.unique(before[first], return_inverse=True, return_counts=True)
        has_siblings = children[parents] > 1
        families = defaultdict(list)
        for block, parent in zip(numbers[first[has_siblings]].tolist(), parents[has_siblings].tolist(), strict=True):
            families[block].append(parent)
        return families


def _ranks(order: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks


def _part_siblings(digits: np.ndarray, families: dict[int, list[int]], words: int) -> None:
    """Move each block to the next digit that none of its siblings has. Sets of digits are the bits of an integer."""
    every = (1 << words) - 1
    taken: dict[int, int] = defaultdict(int)
    # A block in many families has the least choice, so it chooses first.
    for block, parents in sorted(families.items(), key=lambda item: -len(item[1])):
        free = every
        for parent in parents:
            free = free & ~taken[parent] or free
        wish = int(digits[block])
        free = free >> wish << wish or free
        digit = free & -free
        digits[block] = digit.bit_length() - 1
        for parent in parents:
            # A family that has used every digit starts again, so that each is repeated as little as can be.
            taken[parent] = (taken[parent] | digit) % every

"""Prefix blocks: what a trace's prompts are made of, and how much of them is reused."""

from dataclasses import dataclass

import numpy as np

from eventbatch.backend.ragged import ranges, regroup, running_totals
from eventbatch.backend.randomness import mix64

UNBROKEN = 2**31 - 1
"""The block size of prompts that are one block each."""


@dataclass(frozen=True)
class Blocks:
    """Prompt `i` is made of the blocks `ids[edges[i]:edges[i + 1]]`, of `size` tokens each. Its last may be cut short.

    Blocks with equal ids have equal tokens. The ids are int64.
    """

    edges: np.ndarray
    """This says where each prompt's blocks start in `ids`, with the total at the end."""
    ids: np.ndarray
    """These are the ids of all prompts' blocks, end to end."""
    size: int
    """A block has this many tokens."""

    @classmethod
    def unshared(cls, lengths: np.ndarray) -> "Blocks":
        """Give each prompt that has any tokens a block of its own."""
        offsets = running_totals(lengths > 0)
        return cls(offsets, np.arange(offsets[-1]), UNBROKEN)


def of_prompts(blocks: Blocks, rows: np.ndarray) -> Blocks:
    """Return the blocks of these prompts, in this order."""
    entries, offsets = regroup(blocks.edges, rows)
    return Blocks(offsets, blocks.ids[entries], blocks.size)


def _places(blocks: Blocks) -> np.ndarray:
    """Return each block's place in its prompt."""
    counts = np.diff(blocks.edges)
    return ranges(np.zeros_like(counts), counts)


def prefixes(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """Return two hashes for each block: of its prompt's ids before it, and of those up to and including it."""
    # A prefix's hash is the sum of its blocks' hashes, each of which depends on the block's id and position.
    hashes = mix64(mix64(blocks.ids.view(np.uint64)) ^ _places(blocks).view(np.uint64))  # [blocks]
    sums = np.zeros(len(blocks.ids) + 1, np.uint64)
    np.cumsum(hashes, out=sums[1:])
    at_prompt_start = sums[blocks.edges[:-1]].repeat(np.diff(blocks.edges))  # [blocks]
    return sums[:-1] - at_prompt_start, sums[1:] - at_prompt_start


def reusable_tokens(blocks: Blocks, lengths: np.ndarray) -> int:
    """Count the tokens that an earlier prompt had at the same place after the same prefix.

    >>> reusable_tokens(Blocks(np.array([0, 2, 5]), np.array([7, 8, 7, 8, 9]), 4), np.array([6, 9]))
    6
    """
    tokens_left = lengths.repeat(np.diff(blocks.edges)) - _places(blocks) * blocks.size  # [blocks]
    sizes = np.minimum(tokens_left, blocks.size)
    # Of the blocks that end the same prefix, the longest is computed once, and all other tokens are reused.
    distinct, nodes = np.unique(prefixes(blocks)[1], return_inverse=True)
    longest = np.zeros(len(distinct), np.int64)
    np.maximum.at(longest, nodes, sizes)
    return int(sizes.sum() - longest.sum())

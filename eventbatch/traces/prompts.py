"""Make the prompts of any requests, in any epoch."""

import logging
from collections.abc import Iterator

import numpy as np

from eventbatch.ragged import running_totals
from eventbatch.traces.blocks import Blocks
from eventbatch.traces.checking import Checker
from eventbatch.traces.vocabulary import Vocabulary
from eventbatch.traces.words import choose_words

_log = logging.getLogger("eventbatch")

_TOKENS_AT_ONCE = 2**14
"""Enough to spread the cost of a NumPy call, and few enough to stay in the processor's cache."""


class Prompts:
    def __init__(self, counts: np.ndarray, blocks: Blocks, vocabulary: Vocabulary, checker: Checker | None) -> None:
        self.blocks, self.vocabulary, self.checker = blocks, vocabulary, checker
        self._specials = len(vocabulary.before) + len(vocabulary.after)
        self.lengths = np.maximum(counts, self._specials)
        if short := np.count_nonzero(counts < self._specials):
            _log.warning(
                "%d requests have fewer tokens than the %d special ones. Their prompts are empty, and count as %d",
                *(short, self._specials, self._specials),
            )

    def texts(self, rows: np.ndarray, key: np.uint64) -> list[str]:
        return self.vocabulary.spell(*self._words(rows, key))

    def token_ids(self, rows: np.ndarray, key: np.uint64) -> np.ndarray:
        """Return the prompts' ids, end to end."""
        vocabulary, (words, edges) = self.vocabulary, self._words(rows, key)
        before, after = (np.array(ids, np.int32) for ids in (vocabulary.before, vocabulary.after))
        texts = np.split(vocabulary.ids[words], edges[1:-1])
        return np.concatenate([part for text in texts for part in (before, text, after)])

    def in_runs(self, rows: range) -> Iterator[np.ndarray]:
        """Cut `rows` into runs that are worth making at once. The checked route gains nothing by that."""
        while rows:
            ahead = np.array(rows[:128])
            count = 1 if self.checker else int(self.lengths[ahead].cumsum().searchsorted(_TOKENS_AT_ONCE)) + 1
            yield ahead[:count]
            rows = rows[min(count, len(ahead)) :]

    def _words(self, rows: np.ndarray, key: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        vocabulary, blocks, lengths = self.vocabulary, self.blocks, self.lengths[rows]
        around = len(vocabulary.before), len(vocabulary.after)
        lengths = np.where(lengths > self._specials, lengths, around[1])
        words = choose_words(
            blocks.ids,
            blocks.edges[rows],
            lengths,
            block_size=blocks.size,
            around=around,
            words=len(vocabulary),
            key=key,
        )
        edges = running_totals(self.lengths[rows] - self._specials)
        if self.checker:
            for prompt in np.split(words, edges[1:-1]):
                self.checker.mend(prompt)
        return words, edges

"""Make the prompts of any requests, in any epoch."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eventbatch.backend.prompt_words import choose_words, token_ids
from eventbatch.backend.prompts import Wording
from eventbatch.backend.ragged import running_totals
from eventbatch.errors import counted
from eventbatch.read.memory import check_fits
from eventbatch.traces.blocks import Blocks, of_prompts
from eventbatch.traces.checking import Checker
from eventbatch.traces.vocabulary import Vocabulary

_log = logging.getLogger("eventbatch")

_TOKENS_AT_ONCE = 2**14
"""Enough to spread the cost of a NumPy call, and few enough to stay in the processor's cache."""
_BYTES_TO_MAKE_A_TOKEN = 24
_TOKENS_WORTH_CHECKING = 2**22


class Prompts:
    def __init__(self, counts: np.ndarray, blocks: Blocks, vocabulary: Vocabulary, checker: Checker | None) -> None:
        self.blocks, self.vocabulary, self.checker = blocks, vocabulary, checker
        before, after = vocabulary.before, vocabulary.after
        ids = np.append(vocabulary.ids, np.array(before + after, np.int32))
        self._wording = Wording(blocks.ids, blocks.edges[:-1], ids, blocks.size, len(before), len(after))
        self._specials = len(before) + len(after)
        self.lengths = np.maximum(counts, self._specials)
        short = np.count_nonzero(counts < self._specials)
        if short:
            _log.warning(
                "%d requests have fewer tokens than the %d special ones. Their prompts are empty, and count as %d",
                *(short, self._specials, self._specials),
            )

    def texts(self, rows: np.ndarray, key: np.uint64) -> list[str]:
        return self.vocabulary.spell(*self._words(rows, key))

    def token_ids(self, rows: np.ndarray, key: np.uint64) -> np.ndarray:
        """Return the prompts' ids, end to end."""
        return token_ids(self._wording, self._words(rows, key)[0], self.lengths[rows])

    def wording_of(self, rows: np.ndarray) -> Wording:
        """Return the wording whose prompt `i` is `rows[i]`. It holds their blocks only."""
        blocks = of_prompts(self.blocks, rows)
        return replace(self._wording, codes=blocks.ids, starts=blocks.edges[:-1])

    def in_runs(self, rows: range) -> Iterator[np.ndarray]:
        """Cut `rows` into runs that are worth making at once. The checked route gains nothing by that."""
        while rows:
            ahead = np.array(rows[:128])
            count = 1 if self.checker else int(self.lengths[ahead].cumsum().searchsorted(_TOKENS_AT_ONCE)) + 1
            yield ahead[:count]
            rows = rows[min(count, len(ahead)) :]

    def _words(self, rows: np.ndarray, key: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        offsets = running_totals(self.lengths[rows] - self._specials)
        tokens = int(offsets[-1])
        if tokens > _TOKENS_WORTH_CHECKING:
            task = f"making {counted(len(rows), 'prompt')} of {tokens:,} tokens in all"
            check_fits(tokens * _BYTES_TO_MAKE_A_TOKEN, task, "Lower `batch_size`, or leave out the longest requests.")
        words = choose_words(self._wording, rows, self.lengths[rows], key)
        if self.checker:
            for prompt in np.split(words, offsets[1:-1]):
                self.checker.repair(prompt)
        return words, offsets

"""Choose the tokens to hide."""

import numpy as np

from eventbatch.backend.stores import Entries, Masking, TokenStore
from eventbatch.cpu_fallback.spans import Spans
from eventbatch.randomness import mix64

_HALF = np.uint64(32)


def draw(keys: np.ndarray, counters: np.ndarray, threshold: int) -> np.ndarray:
    """Hash each uint32 key with its counter, and say whether the result is below `threshold`.

    >>> draw(np.full(4, 7, np.uint32), np.arange(4, dtype=np.uint32), 2**32).tolist()
    [True, True, True, True]
    """
    bits = counters * np.uint32(0x9E3779B9)
    bits ^= keys
    bits ^= bits >> np.uint32(16)
    bits *= np.uint32(0x7FEB352D)
    bits ^= bits >> np.uint32(15)
    bits *= np.uint32(0x846CA68B)
    hits: np.ndarray = bits < threshold
    return hits


class Masks:
    """An epoch's masks. Each entry of the plan gets four 32-bit keys: one for each draw, and one to force a token."""

    def __init__(self, store: TokenStore, masking: Masking, entries: Entries, mask_key: np.uint64) -> None:
        assert store.sample_keys is not None
        self._store, self._masking, self._edges = store, masking, entries.edges
        first = mix64(store.sample_keys.take(entries.rows) ^ mask_key)
        second = mix64(first)
        self._keys = np.array([first, first >> _HALF, second, second >> _HALF]).astype(np.uint32)

    def hidden_slots(self, step: int, spans: Spans) -> np.ndarray:
        """Return the indices, among the step's real slots, of the tokens to hide."""
        store, masking, lengths = self._store, self._masking, spans.lengths
        token_keys, event_keys, field_keys, picks = self._keys[:, self._edges[step] : self._edges[step + 1]]
        hidden = draw(token_keys.repeat(lengths), spans.positions, masking.token_threshold)
        if store.places is not None:
            # An event is known by the position of its first token.
            events = spans.positions - spans.read(store.places)
            hidden |= draw(event_keys.repeat(lengths), events, masking.event_threshold)
        if store.fields is not None:
            hidden |= draw(field_keys.repeat(lengths), spans.read(store.fields), masking.field_threshold)

        drawn = hidden.nonzero()[0]
        before = drawn.searchsorted(spans.totals)
        untouched = ((before[1:] == before[:-1]) & (lengths > 0)).nonzero()[0]
        return np.concatenate([drawn, spans.totals[untouched] + (picks[untouched] * lengths[untouched] >> 32)])

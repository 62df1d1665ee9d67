"""Choose the tokens to predict, and what stands in their place."""

import numpy as np

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Address, Entries
from eventbatch.backend.tracks import ALL_DRAWS, Masking
from eventbatch.cpu_fallback.streams import Stream
from eventbatch.randomness import mix64
from eventbatch.special_ids import IGNORE, MASK, UNKNOWN

_HALF = np.uint64(32)
_UNKNOWN, _RANDOM, _ITSELF, _MASKED = range(4)


def draw(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    """Hash each uint32 key with its counter, to 32 random bits.

    >>> draw(np.full(2, 7, np.uint32), np.arange(2, dtype=np.uint32)).tolist()
    [2492151149, 2803177107]
    """
    bits: np.ndarray = counters * np.uint32(0x9E3779B9)
    bits ^= keys
    bits ^= bits >> np.uint32(16)
    bits *= np.uint32(0x7FEB352D)
    bits ^= bits >> np.uint32(15)
    bits *= np.uint32(0x846CA68B)
    return bits


def _below(bits: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Turn 32 random bits into a number from 0 to below each limit."""
    numbers: np.ndarray = bits * limits.astype(np.int64) >> 32
    return numbers


class Masks:
    """An epoch's masks. Each entry of the plan gets six 32-bit keys."""

    def __init__(self, masking: Masking, entries: Entries, mask_key: np.uint64) -> None:
        self._masking, self._edges = masking, entries.edges
        first = mix64(masking.sample_keys.take(entries.rows) ^ mask_key)
        words = [first, mix64(first), mix64(mix64(first))]
        self._keys = np.array([half for word in words for half in (word, word >> _HALF)]).astype(np.uint32)

    def apply(self, ids: np.ndarray, labels: Address, stream: Stream, step: int) -> Tensors:
        """Change the stream's `ids` [S] in place, and return the labels."""
        masking = self._masking
        *draw_keys, pick_keys, fate_keys, id_keys = self._keys[:, self._edges[step] : self._edges[step + 1]]
        fields = None if masking.fields is None else stream.read(masking.fields)
        eligible = self._eligible(fields, stream, len(ids))
        is_chosen = self._drawn(draw_keys, fields, stream)
        chosen = (is_chosen if eligible is None else is_chosen & eligible).nonzero()[0]
        supervised, replacements = chosen, np.array(MASK, np.int32)

        if masking.fates[-1]:
            owners, positions = stream.totals.searchsorted(chosen, "right") - 1, stream.positions.take(chosen)
            fates = np.searchsorted(masking.fates, draw(fate_keys.take(owners), positions), "right")
            replacements = np.choose(fates, [UNKNOWN, UNKNOWN, ids.take(chosen), MASK])
            if fields is not None and masking.ranges is not None:
                _, firsts, sizes = masking.ranges.reshape(-1, 3)[stream.with_markers(fields).take(chosen)].T
                random_ids = firsts + _below(draw(id_keys.take(owners), positions), sizes)
                replacements = np.where((fates == _RANDOM) & (sizes > 0), random_ids, replacements)
            supervised = chosen if masking.supervises_unknown else chosen[fates != _UNKNOWN]

        forced = _forced(supervised, eligible, pick_keys, stream) if masking.forces_one else chosen[:0]
        slots = np.concatenate([stream.slots_of(supervised), stream.slots_of(forced)])
        hidden = ids.take(np.concatenate([supervised, forced]))
        tensors = {labels: stream.spans.lay_out(hidden, np.int64, fill=IGNORE, slots=slots)}
        before = ids.copy() if masking.changed else ids
        ids[chosen], ids[forced] = replacements, MASK
        if masking.changed:
            tensors[masking.changed] = stream.lay_out(ids != before, bool)
        return tensors

    def _eligible(self, fields: np.ndarray | None, stream: Stream, count: int) -> np.ndarray | None:
        """Flag the places that can be chosen [S], or return None if all can."""
        if fields is not None and self._masking.ranges is not None:
            return stream.with_markers(self._masking.ranges[::3].astype(bool).take(fields))
        pieces = stream.piece_count
        return None if pieces == count else stream.with_markers(np.ones(pieces, bool))

    def _drawn(self, keys: list[np.ndarray], fields: np.ndarray | None, stream: Stream) -> np.ndarray:
        (for_tokens, for_events, for_fields), picked = self._masking.thresholds, stream.picked
        combine = np.logical_and if self._masking.needs_all else np.logical_or
        drawn: np.ndarray = draw(keys[0].repeat(stream.lengths), stream.positions) < for_tokens
        if for_events in (0, ALL_DRAWS):
            drawn = drawn if bool(for_events) == self._masking.needs_all else combine(drawn, bool(for_events))
        else:
            events = draw(keys[1].repeat(picked.counts), picked.ordinals.astype(np.uint32)) < for_events
            combine(drawn, stream.with_markers(stream.of_events(events)), out=drawn)
        if fields is not None:
            combine(drawn, draw(keys[2].repeat(stream.lengths), stream.with_markers(fields)) < for_fields, out=drawn)
        return drawn


def _forced(supervised: np.ndarray, eligible: np.ndarray | None, keys: np.ndarray, stream: Stream) -> np.ndarray:
    """Choose one eligible place, evenly, in each sample that has no label."""
    before = supervised.searchsorted(stream.totals)
    bare = (before[1:] == before[:-1]).nonzero()[0]
    if eligible is None or not len(bare):
        bare = bare[stream.lengths[bare] > 0]
        forced: np.ndarray = stream.totals[bare] + _below(keys[bare], stream.lengths[bare])
        return forced
    places = eligible.nonzero()[0]
    totals = places.searchsorted(stream.totals)
    bare = bare[totals[bare + 1] > totals[bare]]
    return np.asarray(places.take(totals[bare] + _below(keys[bare], totals[bare + 1] - totals[bare])))

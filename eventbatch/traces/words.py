"""Which word stands at each place of a prompt."""

import numpy as np

from eventbatch.ragged import running_totals
from eventbatch.randomness import mix64


def choose_words(
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    *,
    block_size: int,
    around: tuple[int, int],
    words: int,
    key: np.uint64,
) -> np.ndarray:
    before, after = around
    stops = lengths - after
    counts = -(-stops // block_size)
    places = _count_up(counts)
    firsts = places * block_size
    sizes = np.minimum(stops.repeat(counts), firsts + block_size) - np.maximum(firsts, before)
    return _block_words(codes[starts.repeat(counts) + places], np.maximum(sizes, 0), words, key)


def _count_up(counts: np.ndarray) -> np.ndarray:
    edges = running_totals(counts)
    places: np.ndarray = np.arange(edges[-1]) - edges[:-1].repeat(counts)
    return places


def _below(bits: np.ndarray, limit: int) -> np.ndarray:
    bits >>= np.uint64(32)
    bits *= np.uint64(limit)
    bits >>= np.uint64(32)
    return bits.view(np.int64)


def _block_words(codes: np.ndarray, sizes: np.ndarray, words: int, key: np.uint64) -> np.ndarray:
    edges = running_totals(sizes)
    firsts = edges[:-1]
    counters = (mix64(codes.view(np.uint64) ^ key) - firsts.view(np.uint64)).repeat(sizes)
    counters += np.arange(edges[-1], dtype=np.uint64)
    chosen = _below(mix64(counters), words)
    scales, largest = [1], int(codes.max(initial=0))
    while scales[-1] * words <= largest:
        scales.append(scales[-1] * words)
    block, place = np.nonzero(np.arange(len(scales)) < sizes[:, None])
    higher, lower = np.divmod(codes[block], np.array(scales)[place])
    drawn = _below(mix64(mix64(lower.view(np.uint64) ^ key) + place.view(np.uint64)), words)
    chosen[firsts[block] + place] = (drawn + higher) % words
    return chosen

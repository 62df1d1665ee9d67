"""Draw the negatives of a sampled softmax, with replacement. `eventbatch/backend/label_negatives.py` has the terms.

A slot's label is left out by passing over its tickets, so no draw is ever retried. Each draw is a hash of the sample's
key, the slot's position and the draw's number. A set that a batch shares goes by the key of the batch's first sample.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from eventbatch.backend.label_negatives import ANY_FIELD, IdPools, LabelNegativeArgs, LabelSlots
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Tensors
from eventbatch.backend.randomness import mix64
from eventbatch.cpu_fallback.array_kinds import as_numpy
from eventbatch.cpu_fallback.draws import draw

_DRAWS_AT_ONCE = 2**15
"""NumPy passes over the draws many times, which is fast only while they stay in the processor's cache."""

_Arrays = dict[BatchKey, np.ndarray]


def draw_label_negatives(sampling_args: LabelNegativeArgs) -> Callable[[int, LabelSlots], Tensors]:
    make = partial(_for_batch if sampling_args.batch_keys.accidental_hits else _for_each_position, sampling_args)

    def gather(step: int, slots: LabelSlots) -> Tensors:
        return {batch_key: torch.from_numpy(values) for batch_key, values in make(step, slots).items()}

    return gather


def _for_each_position(args: LabelNegativeArgs, step: int, slots: LabelSlots) -> _Arrays:
    pools, tickets = args.pools, as_numpy(args.pools.tickets)
    labelled, labels, stops, samples, positions = _labelled_slots(slots)  # All of these are [labelled].
    entries = samples + args.entry_offsets[step]
    stops = np.where(stops == ANY_FIELD, as_numpy(args.entry_stops).take(entries), stops)
    first_tickets = tickets.take(as_numpy(pools.pool_starts).take(stops))
    label_places, label_weights = _find_labels(pools, labels)
    skipped = np.where(label_places < stops, label_weights, 0)
    before_label = tickets.take(label_places) - 1
    totals = tickets.take(stops) - first_tickets - skipped
    keys = mix64(as_numpy(args.entry_keys).take(entries) ^ positions.view(np.uint64))

    shape = tuple(slots.labels.shape)
    negatives = np.zeros((slots.labels.numel(), args.count), np.int64)
    log_q = np.zeros(negatives.shape, np.float32)
    drawing = np.flatnonzero(totals)
    at_once = max(_DRAWS_AT_ONCE // args.count, 1)
    for first in range(0, len(drawing), at_once):
        rows = drawing[first : first + at_once]
        drawn = _draw_tickets(keys[rows], first_tickets[rows], totals[rows], args.count)  # [rows, count]
        # A ticket at or after the label's moves past those. The shift makes a negative number all ones, and others 0.
        moves = before_label[rows, None] - drawn
        moves >>= 63
        moves &= skipped[rows, None]
        drawn += moves
        places = _places_of(drawn, pools)
        negatives[labelled[rows]] = as_numpy(pools.ids).take(places)
        log_weights = as_numpy(pools.log_weights).take(places)
        log_weights -= np.log(totals[rows, None])
        log_q[labelled[rows]] = log_weights

    return {
        args.batch_keys.negatives: negatives.reshape(*shape, args.count),
        args.batch_keys.log_q: log_q.reshape(*shape, args.count),
        args.batch_keys.label_log_q: _label_log_q(label_weights, totals, labelled, shape),
    }


def _for_batch(args: LabelNegativeArgs, step: int, slots: LabelSlots) -> _Arrays:
    """There is only one pool, which has all fields."""
    pools, batch_keys = args.pools, args.batch_keys
    assert batch_keys.accidental_hits
    stop = args.step_stops[step]
    total = as_numpy(pools.tickets)[stop]
    negatives = np.zeros(args.count, np.int64)
    log_q = np.zeros(args.count, np.float32)
    if total:
        key = as_numpy(args.entry_keys)[args.entry_offsets[step], None]
        (places,) = _places_of(_draw_tickets(key, np.zeros(1, np.int64), total[None], args.count), pools)
        negatives[:] = as_numpy(pools.ids).take(places)
        log_q[:] = as_numpy(pools.log_weights).take(places) - np.log(total)

    shape = tuple(slots.labels.shape)
    labelled, labels, stops, _, _ = _labelled_slots(slots)
    stops = np.where(stops == ANY_FIELD, stop, stops)
    places = as_numpy(pools.places).take(negatives)  # [count]
    hits = np.zeros((slots.labels.numel(), args.count), bool)
    hits[labelled] = (negatives == labels[:, None]) | (places >= stops[:, None]) | (places < 0)

    label_places, label_weights = _find_labels(pools, labels)
    others = total - np.where(label_places < stop, label_weights, 0)
    return {
        batch_keys.negatives: negatives,
        batch_keys.log_q: log_q,
        batch_keys.label_log_q: _label_log_q(label_weights, others, labelled, shape),
        batch_keys.accidental_hits: hits.reshape(*shape, args.count),
    }


def _labelled_slots(slots: LabelSlots) -> list[np.ndarray]:
    """Return the flat indices of the slots that have a label, and then each of the tensors at those indices."""
    labelled = np.flatnonzero(slots.labels.numpy() >= 0)
    return [labelled, *(tensor.numpy().take(labelled) for tensor in slots)]


def _find_labels(pools: IdPools, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's place and weight. A special id has the place -1, and the weight 0."""
    places = as_numpy(pools.places).take(labels)
    tickets = as_numpy(pools.tickets)
    return places, np.where(places >= 0, tickets.take(places + 1) - tickets.take(places), 0)


def _label_log_q(weights: np.ndarray, others: np.ndarray, labelled: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the log of each label's share of its own weight and that of the `others`, or 0 where it has no weight."""
    has_weight = weights > 0
    log_q = np.zeros(shape, np.float32)
    log_q.put(labelled[has_weight], np.log(weights[has_weight]) - np.log((weights + others)[has_weight]))
    return log_q


def _draw_tickets(keys: np.ndarray, firsts: np.ndarray, totals: np.ndarray, count: int) -> np.ndarray:
    """For each key, draw `count` of the `total` tickets from `first` on. The result has the shape [keys, count].

    A key's low half gives each draw 32 bits. They alone would favour some tickets of a large pool over others, so the
    high half adds a fraction of one step, which makes every ticket equally likely.

    >>> _draw_tickets(np.array([7], np.uint64), np.array([100]), np.array([10]), 2).tolist()
    [[105, 106]]
    """
    offsets = (firsts << 32) + ((keys >> np.uint64(32)).view(np.int64) * totals >> 32)
    scaled: np.ndarray = draw(keys.astype(np.uint32)[:, None], np.arange(count, dtype=np.uint32)).astype(np.int64)
    scaled *= totals[:, None]
    scaled += offsets[:, None]
    scaled >>= 32
    return scaled


def _places_of(drawn: np.ndarray, pools: IdPools) -> np.ndarray:
    """Return the place that holds each ticket. The guide settles most, a step on most others, and a search the rest."""
    tickets = as_numpy(pools.tickets)
    guided = as_numpy(pools.guide).take(drawn >> pools.guide_shift)
    unsettled = np.flatnonzero(guided < 0)
    own_tickets, own_places = drawn.take(unsettled), ~guided.take(unsettled)
    own_places += tickets.take(own_places + 1) <= own_tickets
    further = np.flatnonzero(tickets.take(own_places + 1) <= own_tickets)
    own_places[further] = tickets.searchsorted(own_tickets[further], "right") - 1

    places: np.ndarray = guided.astype(np.int64)
    places.put(unsettled, own_places)
    return places

"""Warn where the end of the data takes away a label's positives, and leaves its negatives."""

import logging

import numpy as np

from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")

_BIASED = (
    "%s: the end of the data removes %d of the %d labels that have an event, and %d of the %d others, so the rate is "
    "too low. If the event ends an entity's data, as a death does, use `censored: keep_events` or `aggregate: "
    "time_to_event`. `censored: drop` accepts it as it is."
)
_MUCH_LESS = 0.8
_TOO_MANY_FOR_CHANCE = 10


def warn_of_censored_events(store: Store) -> None:
    """Compare the shares that are kept of both, since their ratio is the factor by which the odds are off."""
    members = [member.feature_store.censored for member in store.members]
    for place in members[0]:
        counts = np.sum([censored[place] for censored in members], axis=0).tolist()
        positives, removed_positives, negatives, removed_negatives = counts
        if not positives or not negatives:
            continue
        kept_positives = 1 - removed_positives / positives
        kept_negatives = 1 - removed_negatives / negatives
        is_clear = removed_positives >= _TOO_MANY_FOR_CHANCE or removed_positives == positives
        if is_clear and kept_positives < _MUCH_LESS * kept_negatives:
            _log.warning(_BIASED, place, removed_positives, positives, removed_negatives, negatives)

"""Warn of a loader that looks meant for evaluation, and whose inputs are still those of training."""

import logging
from collections.abc import Sequence

from eventbatch.load.options import Batching
from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")


def warn_if_augmented(store: Store, options: Batching, fit_splits: Sequence[str]) -> None:
    """A score on such inputs is not the one that the model gets in inference, and nothing else would show that."""
    if options.evaluate is not None or options.shuffle or options.split in (None, *fit_splits):
        return
    features = store.members[0].feature_store.parts
    found = [f"{name!r} {feature.augmentation}" for name, feature in features.items() if feature.augmentation]
    if found:
        _log.warning(
            "loader(%r): its %d samples come as in training: %s. Give `evaluate=True` for the inputs that inference "
            "has, or `evaluate=False` to keep these.",
            options.split,
            store.split_sizes.get(str(options.split), len(store)),
            ", ".join(found),
        )

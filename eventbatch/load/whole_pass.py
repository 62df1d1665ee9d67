"""One pass over a loader that leaves the loader itself alone, for evaluating and predicting."""

import copy

from eventbatch.load.loader import Loader
from eventbatch.load.position import Position


def whole_pass_of(loader: Loader) -> Loader:
    """Return a copy of the loader that starts at its epoch's start, and yields each batch with its finalized form."""
    finalizer = loader._finalizer  # noqa: SLF001
    whole_pass = copy.copy(loader)
    whole_pass._position = Position.start(loader.epoch)  # noqa: SLF001
    whole_pass._finalizer = lambda batch: (batch, finalizer(batch) if finalizer else batch)  # noqa: SLF001
    return whole_pass

"""Refuse to go on with a pass in a forked process, where it would wait forever for a thread that is not there."""

import os
from collections.abc import Iterator

from eventbatch.backend.protocol import Tensors
from eventbatch.errors import EventbatchError


def check_not_forked(process: int) -> None:
    """Raise an error unless this is the `process` in which the pass began."""
    if os.getpid() != process:
        raise EventbatchError(
            "this pass over a loader began before the process forked, and what works ahead for it (`prefetch`, or the "
            "loading of shards) stayed in the parent. Start a new loop over the loader in this process."
        )


def unless_forked(steps: Iterator[Tensors], process: int) -> Iterator[Tensors]:
    """Yield `steps`, and check the process before each further one is asked for."""
    for tensors in steps:
        yield tensors
        check_not_forked(process)

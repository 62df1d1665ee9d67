"""Time several contenders fairly."""

import statistics
import time
from collections.abc import Callable, Iterable


def median_seconds(
    contenders: dict[str, Callable[[], object]], *, rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Run the contenders in turn, after one round to warm up. The default clock is CPU time over all threads."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            began = clock()
            run()
            seconds[name].append(clock() - began)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def drain(batches: Iterable[object]) -> None:
    for _ in batches:
        pass

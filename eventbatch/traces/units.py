"""Notice a wrong unit of time. A trace does not state its unit, and a wrong one changes the rate a thousandfold."""

import logging

import numpy as np

from eventbatch.traces.requests import Requests

UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_LONGEST_LIKELY_GAP = 30.0
"""Seconds between one arrival and the next."""
_HIGHEST_LIKELY_RATE = 500.0
"""Requests a second."""

_log = logging.getLogger("eventbatch")


def warn_of_unlikely_rate(requests: Requests, place: str, column: str) -> None:
    """Warn if the requests come so seldom or so often that the next smaller or larger unit is more likely."""
    unit = requests.time_unit
    seconds = requests.seconds_since(0)  # [requests], ascending
    duration = float(seconds[-1])
    if unit is None or not duration:
        return

    # The median ignores a long pause. Equal times are left out, since coarse clocks give many.
    gaps = np.diff(seconds)
    usual_gap = float(np.median(gaps[gaps > 0]))
    rate = len(requests) / duration
    units = list(UNIT_NAMES)
    position = units.index(unit)
    if usual_gap > _LONGEST_LIKELY_GAP and position + 1 < len(units):
        finding = f"requests come about {usual_gap:,.0f} s apart"
        likelier = units[position + 1]
    elif rate > _HIGHEST_LIKELY_RATE and position > 0:
        finding = f"{len(requests):,} requests come in {duration:g} s, which is {rate:,.0f} a second"
        likelier = units[position - 1]
    else:
        return
    _log.warning(
        f"{place}: {column!r} was taken to count {UNIT_NAMES[unit]}, so {finding}. If it counts "
        f"{UNIT_NAMES[likelier]}, give time_unit={likelier!r} (on the command line, --set time_unit={likelier}). "
        f"If this is right, give time_unit={unit!r}."
    )

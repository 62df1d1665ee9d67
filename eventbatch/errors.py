"""The one exception that eventbatch raises on purpose, and help with wording it."""

import difflib
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import SupportsIndex

_MOST_LISTED = 12
_OUR_WORDS = {
    "categorical": "vocabulary",
    "gpu": "cuda",
    "labels": "targets",
    "mlm": "masked",
    "outputs": "targets",
    "quantiles": "buckets",
    "standardize": "zscore",
}
"""For words of other libraries, whose nearest spelling would mislead: `gpu` is not `cpu`."""


class EventbatchError(Exception):
    """A refusal. The message says what is wrong, where, and what to do."""


class _NoSuchPositionError(EventbatchError, IndexError):
    """Python ends a loop over a sequence at an `IndexError`."""


def position_among(count: int, index: SupportsIndex, noun: str) -> int:
    """Return the position from 0 that an index stands for.

    >>> position_among(5, -1, "sample")
    4
    """
    try:
        return range(count)[operator.index(index)]
    except (IndexError, TypeError):
        raise _NoSuchPositionError(f"the dataset has {counted(count, noun)}, and none at {index!r}.") from None


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of any refusal raised inside the block."""
    try:
        yield
    except EventbatchError as error:
        error.args = (f"{place}: {error}",)
        raise


def counted(count: int, noun: str) -> str:
    """Put a number before a noun whose plural takes an s.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def choices(wrong: object, known: Iterable[str]) -> str:
    """List what is known, and suggest the nearest.

    >>> "no column 'tim' " + choices("tim", ["user", "time"])
    "no column 'tim' (there are: user, time). Did you mean 'time'?"
    >>> choices("gpu", ["cuda", "cpu"])
    "(there are: cuda, cpu). Did you mean 'cuda'?"
    """
    names = list(known)
    if not names:
        return "(there are none)."
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    folded = {name.casefold(): name for name in names}
    meant = _OUR_WORDS.get(word := str(wrong).casefold())
    nearest = [meant] if meant in folded and word not in folded else difflib.get_close_matches(word, folded, n=1)
    return f"(there are: {listed})." + (f" Did you mean {folded[nearest[0]]!r}?" if nearest else "")

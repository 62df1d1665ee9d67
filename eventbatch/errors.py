"""The one exception that eventbatch raises on purpose, and help with wording it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_LISTED = 12


class EventbatchError(Exception):
    """A refusal. The message says what is wrong, where, and what to do."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of any refusal raised inside the block."""
    try:
        yield
    except EventbatchError as error:
        error.args = (f"{place}: {error}",)
        raise


def choices(wrong: object, known: Iterable[str]) -> str:
    """List what is known, and suggest the nearest.

    >>> "no column 'tim' " + choices("tim", ["user", "time"])
    "no column 'tim' (there are: user, time). Did you mean 'time'?"
    """
    names = list(known)
    if not names:
        return "(there are none)."
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(str(wrong).casefold(), folded, n=1)
    return f"(there are: {listed})." + (f" Did you mean {folded[nearest[0]]!r}?" if nearest else "")

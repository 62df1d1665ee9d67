"""The one exception that eventbatch raises on purpose, and help with wording it."""

import difflib
import operator
import re
from collections.abc import Iterable
from typing import SupportsIndex

_MAX_LISTED = 1000
"""Lists of keys and of columns are shown whole. A folder can have a million names, which would bury the message."""
_NEAREST_LISTED = 20
_MAX_SLIPS = 2
_SYNONYMS = {
    "categorical": "vocabulary",
    "gpu": "cuda",
    "labels": "targets",
    "mlm": "masked",
    "outputs": "targets",
    "quantiles": "buckets",
    "standardize": "zscore",
    "workers": "num_workers",
}
"""Our words for those of other libraries. The nearest spelling would mislead: who writes `gpu` does not mean `cpu`."""


class EventbatchError(Exception):
    """The error for bad input of any kind. The message says what is wrong, where, and what to do."""


class _NoSuchPositionError(EventbatchError, IndexError):
    """Also an `IndexError`, since that is what ends a `for` loop over a sequence."""


def position_among(count: int, index: SupportsIndex, noun: str) -> int:
    """Return the position from 0 that an index stands for among `count` things, which an error calls `noun`s.

    >>> position_among(5, -1, "sample")
    4
    """
    try:
        return range(count)[operator.index(index)]
    except (IndexError, TypeError):
        raise _NoSuchPositionError(f"the dataset has {counted(count, noun)}, and none at {index!r}.") from None


class at:
    """Put `place` in front of the message of any `EventbatchError` that is raised inside the block.

    It is a class, since a generator would cost a request several times as much in each of its many blocks.
    """

    __slots__ = ("_place",)

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, EventbatchError):
            error.args = (f"{self._place}: {error}",)


def counted(count: int, noun: str) -> str:
    """Put a number before a noun whose plural takes an s.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def choices(wrong: object, known: Iterable[str]) -> str:
    """Return the end of an error message that lists the known names, and suggests the one nearest to `wrong`.

    >>> "no column 'tim' " + choices("tim", ["user", "time"])
    "no column 'tim' (there are: user, time). Did you mean 'time'?"
    >>> choices("gpu", ["cuda", "cpu"])
    "(there are: cuda, cpu). Did you mean 'cuda'?"
    """
    names = list(known)
    if not names:
        return "(there are none)."
    if len(names) <= _MAX_LISTED:
        listed = f"there are: {', '.join(names)}"
    else:
        nearest = difflib.get_close_matches(str(wrong), names, n=_NEAREST_LISTED, cutoff=0)
        listed = f"there are {len(names):,}, and the nearest are: {', '.join(nearest)}"
    return f"({listed}).{suggestion(wrong, names)}"


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """Return a sentence that names what was most likely meant, after a space. It is empty if no name is near.

    >>> suggestion("Workers", ["kind", "num_workers"]), suggestion("in", ["kind", "num_workers"])
    (" Did you mean 'num_workers'?", '')
    """
    names_by_word = {name.casefold(): name for name in known}
    meant = _meant(str(wrong).casefold(), list(names_by_word))
    if meant is None:
        return ""
    return f" Did you mean {names_by_word[meant]!r}?"


def _meant(wrong: str, words: list[str]) -> str | None:
    """Return the word that `wrong` is a synonym of, a misspelling of, or a shorter or a longer form of."""
    if wrong not in words and _SYNONYMS.get(wrong) in words:
        return _SYNONYMS[wrong]
    for word in difflib.get_close_matches(wrong, words):
        if _is_misspelling(wrong, word):
            return word
    # To choose among several, such as `max_events` and `max_tokens` for `max`, would be a guess.
    related = [word for word in words if _is_short_for(wrong, word) or _is_short_for(word, wrong)]
    if len(related) == 1:
        return related[0]
    return None


def _is_misspelling(wrong: str, word: str) -> bool:
    """Allow one letter in three to be added, dropped, changed or out of place, and two at most."""
    shared = sum(block.size for block in difflib.SequenceMatcher(None, word, wrong).get_matching_blocks())
    letters = max(len(wrong), len(word))
    return letters - shared <= min(letters // 3, _MAX_SLIPS)


def _is_short_for(short: str, long: str) -> bool:
    """Say whether `short` is at least the first half of `long`, or is some of its parts, as `user` is of `user_id`."""
    if long.startswith(short) and 2 * len(short) >= len(long):
        return True
    short_parts = set(re.findall(r"[^\W_]+", short))
    long_parts = set(re.findall(r"[^\W_]+", long))
    return bool(short_parts) and short_parts <= long_parts

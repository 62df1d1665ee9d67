"""Add up the evidence that two columns hold the same ids. `numbered_ids.py` says what its unit is."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from eventbatch.tools.init import agreement, numbered_ids, words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.survey import Place

NEARLY_ALL = 0.9
"""The share of a column's distinct values that a key must have for a link."""

_HALF = 0.5
_TRIED_FIRST = 64
_MOST_OF_ONE_KIND = 20.0
_FOR_A_PREFIX = 8.0
_FOR_LIKE_NAMES = 12.0
_FOR_RELATED_NAMES = 4.0
_AGAINST_UNLIKE_NAMES = -4.0
_AGAINST_A_MEASURE = -5.0
_ROWS_FOR_A_SHAPE = 50
_AGAINST_FEW_ROWS = -2.0
"""With few rows, a measure does not show its shape."""
_ROWS_FOR_A_COUNT = 10
_MOST_AGAINST_A_LIKE_NAME = -4.0
_AGAINST_STRAY_VALUES = -3.0
_AGAINST_OWN_IDS = -4.0


@dataclass(frozen=True)
class Join:
    """That the source holds ids which the target has too."""

    source: Place
    target: Place
    evidence: float
    is_link: bool
    """Whether the target is a key that a spec can link to. If not, the two only share their ids, as users do."""


def _subjects(place: Place) -> set[str]:
    """Return what a column's name says that it holds. A table's own key is also about the table."""
    subjects = {words.subject_of(place.column.name)}
    is_own_key = place.column.is_unique and (place.column.looks_like_key or place.column is place.table.columns[0])
    if is_own_key and subjects == {""}:
        subjects.add(words.subject_of(place.table.name))
    return subjects - {""}


def are_named_alike(source: Place, target: Place) -> bool:
    return bool(_subjects(source) & _subjects(target))


def _is_named_for_people(place: Place) -> bool:
    return words.ENTITY(place.column.name) or any(map(words.ENTITY, _subjects(place)))


def _name_evidence(source: Place, target: Place) -> float:
    own, theirs = _subjects(source), _subjects(target)
    if own & theirs:
        is_quantity = words.QUANTITY.end(source.column.name)
        return 0.0 if is_quantity else _FOR_LIKE_NAMES
    if words.QUANTITY.end(source.column.name):
        return _AGAINST_A_MEASURE
    if target.column.is_unique and target.column is target.table.columns[0]:
        table_subject = words.subject_of(target.table.name)
        if table_subject in own:
            return _FOR_LIKE_NAMES
    # `billing_address_id` may name an address, and `uid` a user.
    if any(one.endswith(other) or other.endswith(one) for one in own for other in theirs):
        return _FOR_RELATED_NAMES
    if _is_named_for_people(source) and _is_named_for_people(target) and not (own and theirs):
        return _FOR_LIKE_NAMES
    if own and theirs:
        return _AGAINST_UNLIKE_NAMES
    return 0.0


def _text_evidence(source: Profile, is_found: np.ndarray) -> float:
    """Text seldom matches by chance, unless it is very short."""
    lengths = pc.binary_length(source.distinct)
    return float(np.minimum(lengths.to_numpy()[is_found] - 0.75, 3).sum())


def _range_evidence(source: Profile, target: Profile, *, is_link: bool) -> float:
    values, ids = source.sorted_numbers, target.sorted_numbers
    if is_link:
        if values[0] < ids[0] or values[-1] > ids[-1]:
            return 0.0
        evidence = numbered_ids.range_evidence(np.intersect1d(values, ids), ids, is_ragged=source.shape.is_ragged)
    elif source.is_unique or target.is_unique:
        return 0.0
    else:
        # Both columns draw from ids that no table lists.
        ids = np.union1d(values, ids)
        evidence = min(
            numbered_ids.range_evidence(column.sorted_numbers, ids, is_ragged=column.shape.is_ragged)
            for column in (source, target)
        )
    return evidence


def _number_evidence(source: Profile, target: Profile, *, is_link: bool) -> float:
    assert source.numbering is not None
    evidence = min(numbered_ids.gap_evidence(source.sorted_numbers, target.sorted_numbers), _MOST_OF_ONE_KIND)
    evidence += _range_evidence(source, target, is_link=is_link)
    prefix = source.numbering.prefix
    if words.words_of(prefix) and not words.KEY.make_up(prefix):
        evidence += _FOR_A_PREFIX
    if source.is_like_a_measure or (not is_link and target.is_like_a_measure):
        evidence += _AGAINST_A_MEASURE
    elif source.shape.has_trend:
        evidence += _AGAINST_A_MEASURE / 2
    if source.count < _ROWS_FOR_A_SHAPE:
        evidence += _AGAINST_FEW_ROWS
    # Two tables that number their own rows overlap, and may be equally long by chance.
    if source.is_unique:
        evidence += _AGAINST_OWN_IDS
    if source.counts_rows:
        evidence += _AGAINST_OWN_IDS / 2
    return evidence


def weigh(source: Place, target: Place, *, as_link: bool) -> Join | None:
    """Weigh one join, or return None if the target lacks too many of the source's values.

    With `as_link`, the target is a key, which should have them all.
    """
    # Only the start of a long table was read, so it may have any value that was not seen.
    is_partly_seen = target.table.is_cut_short
    least_share = 0.0 if is_partly_seen else _HALF
    if np.mean(target.column.find(source.column.hashes[:_TRIED_FIRST]) >= 0) <= least_share / 2:
        return None
    is_found = target.column.find(source.column.hashes) >= 0
    if is_found.mean() < least_share:
        return None
    # A placeholder such as 0 or -1 may be a large share of a few distinct values.
    has_nearly_all = is_found.mean() >= NEARLY_ALL or ((~is_found).sum() == 1 and is_found.sum() >= 4)
    if as_link and not (has_nearly_all or is_partly_seen):
        return None

    evidence = _name_evidence(source, target)
    if source.column.numbering and target.column.numbering:
        from_numbers = _number_evidence(source.column, target.column, is_link=as_link)
        # A small table of `user_id`s is about users, whichever few it has. Two tables may each count an `event_id`.
        is_own_count = source.column.counts_rows and source.column.count >= _ROWS_FOR_A_COUNT
        if source.column.looks_like_key and are_named_alike(source, target) and not is_own_count:
            from_numbers = max(from_numbers, _MOST_AGAINST_A_LIKE_NAME)
        evidence += from_numbers
    elif source.column.kind == "text":
        evidence += min(_text_evidence(source.column, is_found), _MOST_OF_ONE_KIND)
    if as_link:
        if not (is_found.all() or is_partly_seen):
            evidence += _AGAINST_STRAY_VALUES
        evidence += min(agreement.time_evidence(source, target), _MOST_OF_ONE_KIND)
        evidence += min(agreement.column_evidence(source, target), _MOST_OF_ONE_KIND)
    return Join(source, target, evidence, as_link)

"""Weigh whether the rows that a link would pair agree with each other, in their times and in other columns.

Each test takes one row for each distinct id, so that its trials are independent.
"""

import numpy as np

from eventbatch.tools.init import clocks
from eventbatch.tools.init.columns import DAY, Profile
from eventbatch.tools.init.numbered_ids import surprise
from eventbatch.tools.init.survey import Place

_MOST_PAIRS = 300
_FEWEST_PAIRS = 8
_NEARLY_ALL = 0.95
_MOST_FOR_ORDER = 3.0
"""Ids that were handed out over time put unrelated tables in order too, so order alone settles nothing."""
_AGAINST_DISORDER = -2.0


def _paired_ids(source: Place, key: Place) -> tuple[np.ndarray, np.ndarray]:
    """Return some distinct values of the source, as its codes, and the key's row for each."""
    found = key.column.find(source.column.hashes)
    codes = np.flatnonzero(found >= 0)
    codes = codes[:: len(codes) // _MOST_PAIRS + 1]
    return codes, key.column.first_rows[found[codes]]


def _neighbours(key: Profile, rows: np.ndarray, step: int) -> np.ndarray:
    """Return the rows of the next or the previous ids, or of ids that have no order, the next or the previous rows."""
    if key.numbering is None:
        return np.asarray((rows + step) % len(key.codes))
    in_order = np.argsort(key.numbering.numbers[key.codes])
    ranks = np.argsort(in_order)
    neighbours: np.ndarray = in_order[(ranks[rows] + step) % len(in_order)]
    return neighbours


def _nearness(own_times: np.ndarray, key: Profile, key_times: np.ndarray, rows: np.ndarray) -> float:
    """A test lies nearer in time to its own visit than to the visits whose ids come before and after that one's."""
    own = np.abs(own_times - key_times[rows])
    before, after = (np.abs(own_times - key_times[_neighbours(key, rows, step)]) for step in (-1, 1))
    hits = int(((own < before) & (own < after)).sum())
    if hits < 0.6 * len(own_times):
        return 0.0
    return surprise(hits, len(own_times), 0.4)


def _order(own_times: np.ndarray, paired_times: np.ndarray) -> float:
    """No row refers to a user who has not signed up yet."""
    is_in_order = own_times >= paired_times
    if is_in_order.mean() < _NEARLY_ALL:
        return _AGAINST_DISORDER
    chance = float(np.mean(own_times[:, None] >= paired_times))
    return min(surprise(int(is_in_order.sum()), len(own_times), chance), _MOST_FOR_ORDER)


def time_evidence(source: Place, key: Place) -> float:
    """Compare the first time of each id in the source with the times of the key's row."""
    clock = clocks.clock_of(source.table)
    if clock is None:
        return 0.0
    column = source.column
    first_times = np.full(len(column.distinct), np.nan)
    has_id = column.codes >= 0
    np.fmin.at(first_times, column.codes[has_id], clocks.times_or_nan(clock)[has_id])
    codes, key_rows = _paired_ids(source, key)

    evidence = []
    for time in clocks.times_of(key.table):
        key_times = clocks.times_or_nan(time)
        have_both = ~np.isnan(first_times[codes] + key_times[key_rows])
        own_times, rows = first_times[codes[have_both]], key_rows[have_both]
        if len(rows) >= _FEWEST_PAIRS:
            # A date stands for any time of its day.
            slack = DAY if clock.has_dates_only else 0
            nearness = _nearness(own_times, key.column, key_times, rows)
            evidence.append(nearness + _order(own_times + slack, key_times[rows]))
    return max(evidence, default=0.0)


def _other_values(place: Place, rows: np.ndarray) -> np.ndarray:
    """Return the hashes of the table's other columns of ids or codes, as [columns, rows]. A missing value is 0."""
    # A copy of the column agrees wherever the column does, so it shows nothing.
    others = [column for column in place.table.columns if column.can_be_key and not column.equals(place.column)]
    hashes = np.zeros((len(others), len(rows)), np.uint64)
    for number, column in enumerate(others):
        codes = column.codes[rows]
        hashes[number] = np.where(codes >= 0, column.hashes[codes], 0)
    return hashes


def column_evidence(source: Place, key: Place) -> float:
    """Look for a column that both tables have, as when a test and its visit name the same patient."""
    codes, key_rows = _paired_ids(source, key)
    if len(codes) < _FEWEST_PAIRS:
        return 0.0
    own = _other_values(source, source.column.first_rows[codes])
    paired = _other_values(key, key_rows)
    mispaired = _other_values(key, _neighbours(key.column, key_rows, 1))
    best = 0.0
    for values in own:
        hits = ((paired == values) & (values != 0)).sum(axis=1)
        for number in np.flatnonzero(hits >= _NEARLY_ALL * len(codes)):
            chance = (int((mispaired[number] == values).sum()) + 1) / (len(codes) + 1)
            best = max(best, surprise(int(hits[number]), len(codes), chance))
    return best

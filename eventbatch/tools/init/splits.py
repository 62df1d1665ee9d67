"""Find the column that puts the samples in splits."""

import numpy as np

from eventbatch.read.arrow import TEXT
from eventbatch.tools.init import words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.survey import Surveyed

_MOST_SPLITS = 20


def split_names(column: Profile) -> list[str]:
    return [str(value) for value in column.distinct.to_pylist()]


def names_splits(column: Profile) -> bool:
    """Say whether a column is named like `split`, or holds names such as `train` and `test`."""
    if not column.can_be_key or len(column.distinct) > _MOST_SPLITS:
        return False
    if words.SPLIT(column.name) and words.AROUND_SPLIT.make_up(column.name):
        return True
    if column.distinct.type != TEXT or len(column.distinct) < 2:
        return False
    names = split_names(column)
    return all(map(words.SPLIT_NAME.make_up, names)) and any(map(words.TRAINING, names))


def split_of(table: Surveyed) -> Profile | None:
    return next(filter(names_splits, table.columns), None)


def fit_split_of(column: Profile) -> str:
    """Return the split that is named for training, or else the largest."""
    names = split_names(column)
    largest = names[int(np.argmax(column.counts))]
    return next(filter(words.TRAINING, names), largest)

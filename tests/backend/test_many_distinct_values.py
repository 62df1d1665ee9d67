"""Columns whose values are nearly all distinct are worked on in ways that take less memory, with the same results."""

import numpy as np
import pyarrow as pa
import pytest

from eventbatch.backend.columns import Codes
from eventbatch.cpu_fallback import arrays
from eventbatch.read import keys, values


@pytest.mark.parametrize(("rows_of_a_value", "is_sorted"), [(1, True), (2, True), (6, False), (1000, False)])
def test_integers_are_sorted_only_where_few_repeat(rows_of_a_value, is_sorted):
    falling = -(np.arange(2**17) // rows_of_a_value)
    codes, distinct = arrays.factorize(falling)
    assert np.array_equal(distinct[codes], falling)
    assert len(distinct) == 1 - falling[-1]
    assert (distinct[0] < distinct[1]) == is_sorted


@pytest.mark.parametrize(
    ("dictionary", "untyped"),
    [(pa.array([0.5, 7.0, None, -0.0, 1e30]), False), (pa.array(["a", "7.0", None, "1e+05", "TRUE"]), True)],
)
def test_hashes_do_not_depend_on_how_many_are_made_at_once(dictionary, untyped, monkeypatch):
    column = Codes(np.arange(5), dictionary, untyped)
    hashes, present = values.hash_dictionary(column)
    assert hashes[1] == keys.hash_keys(pa.array([7]))[0]
    assert present.tolist() == [True, True, False, True, True]

    monkeypatch.setattr(values, "_SPELLED_AT_ONCE", 2)
    monkeypatch.setattr(keys, "_HASHED_AT_ONCE", 1)
    assert values.hash_dictionary(column)[0].tolist() == hashes.tolist()

"""Apply a table's `min_rows`: keep the rows whose keys all have enough rows, as the k-core of a graph does."""

from collections.abc import Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Backend
from eventbatch.read.keys import positions_in


def rows_of_frequent_keys(kept: Array, minimums: Sequence[tuple[Codes, int]], backend: Backend) -> Array:
    """Flag those `kept` rows that stay. `minimums` has each column of keys, with the fewest rows that a key may have.

    Dropping a row can take another key below its minimum, so this repeats until no row goes. Here the item 9 goes
    first, and takes the user 2 with it:

    >>> import pyarrow as pa
    >>> from eventbatch.devices import open_backend
    >>> users, items = (Codes(np.arange(4), pa.array(keys)) for keys in ([1, 1, 2, 2], [8, 8, 8, 9]))
    >>> rows_of_frequent_keys(np.full(4, True), [(users, 2), (items, 2)], open_backend("cpu")).tolist()
    [True, True, False, False]
    """
    xp = backend.xp
    numbered = []  # (each row's number of a key, the count of keys, the minimum)
    for keys, minimum in minimums:
        distinct = keys.dictionary.drop_null().unique()
        numbers = keys.look_up(positions_in(distinct, keys.dictionary), backend)
        kept = kept & (numbers >= 0)
        numbered.append((numbers, len(distinct), minimum))

    rows = xp.flatnonzero(kept)
    count_before = 0
    while len(rows) not in (0, count_before):
        count_before = len(rows)
        for numbers, key_count, minimum in numbered:
            row_keys = numbers[rows]
            offsets = backend.find_offsets(row_keys, key_count)  # [keys + 1]
            is_frequent = offsets[1:] - offsets[:-1] >= minimum
            rows = rows[is_frequent[row_keys]]

    stays = xp.zeros(len(kept), np.bool_)
    stays[rows] = True
    return stays

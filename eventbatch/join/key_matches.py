"""Count how well each table's keys match the samples'.

Keys that are spelled differently raise no error. They show only as empty histories, so these counts are the safety net.
The counts of partitions can be added up, and `match_warnings.py` reads them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.join.database import Database
from eventbatch.join.source_tables import WholeTable
from eventbatch.read.arrow import TEXT
from eventbatch.read.keys import hash_keys
from eventbatch.read.look_alikes import loosely_spelled

_KEYS_OF_A_PARTITION = 1024

KeyMatches = dict[str, dict[str, Any]]
"""What `Dataset.key_matches` holds."""


@dataclass(frozen=True)
class TableMatches:
    """One table's counts. Rows with no key or no time, and those that `where` leaves out, are in none of them."""

    rows: np.ndarray
    """[files]"""
    matched_rows: np.ndarray
    """[files] The rows whose key is some sample's."""
    unmatched_keys: list[str | None]
    """[files] The key of some other row, as a message shows it."""
    samples: int
    samples_without_rows: int
    sample_key: str | None
    """Some sample's key, as a message shows it."""
    lonely_keys: pa.Array
    """The keys of rows with no sample, as text. Where every entity is a sample, those of entities with no row."""
    other_keys: pa.Array
    """The keys of the other side, which the lonely ones may be another spelling of."""
    matched_bits: list[np.ndarray] | None = None
    """[files] With a second key, a bit for each row. Several partitions may match one row, and it counts once."""

    def thinned(self) -> "TableMatches":
        """Keep only some keys. They are chosen by their loose spelling, so both spellings of a key stay or go."""
        return replace(self, lonely_keys=_some(self.lonely_keys), other_keys=_some(self.other_keys))

    def summary(self, file_labels: Sequence[str]) -> dict[str, Any]:
        unmatched = self.rows - self.matched_rows
        files = {
            label: {"rows": int(self.rows[number]), "unmatched_rows": int(unmatched[number])}
            for number, label in enumerate(file_labels)
        }
        return {
            "rows": int(self.rows.sum()),
            "unmatched_rows": int(unmatched.sum()),
            "samples_without_rows": self.samples_without_rows,
            "files": files,
        }


def _some(keys: pa.Array) -> pa.Array:
    if len(keys) <= _KEYS_OF_A_PARTITION:
        return keys
    order = np.argsort(hash_keys(loosely_spelled(keys)), kind="stable")
    return keys.take(order[:_KEYS_OF_A_PARTITION])


def count_matches(
    tables: Mapping[str, WholeTable],
    entities: Mapping[str, Array],
    entity_keys: Mapping[str, pa.Array],
    database: Database,
    file_ends: Mapping[str, Sequence[int]],
    *,
    lists_samples: bool,
) -> dict[str, TableMatches]:
    """Count the matches of the tables whose rows have these `entities`, and whose files end at these rows."""
    flagged = {
        name: _Flags(tables[name], entities[name], entity_keys[name], database, file_ends[name]) for name in entities
    }
    # All tables are counted together, so that a GPU is waited for only once.
    counts = iter(database.backend.count_true_in_each(*(flags for own in flagged.values() for flags in own.to_count)))
    return {
        name: own.matches(list(islice(counts, len(own.to_count))), lists_samples=lists_samples)
        for name, own in flagged.items()
    }


class _Flags:
    """Which of one table's rows match a sample, and which entities have rows in it."""

    def __init__(
        self, table: WholeTable, entities: Array, entity_keys: pa.Array, database: Database, file_ends: Sequence[int]
    ) -> None:
        backend = database.backend
        self._table = table
        self._database = database
        self._entity_keys = entity_keys
        self._is_counted = table.kept & table.has_entity  # [rows]
        self._is_matched = entities >= 0  # [rows]

        # The rows with no entity are counted first.
        offsets = backend.find_offsets(entities + 1, database.entity_count_of(table.name) + 1)
        self._has_rows = offsets[2:] > offsets[1:-1]  # [entities]

        files = [slice(start, stop) for start, stop in pairwise([0, *file_ends])]
        self._files = files
        self.to_count = [self._has_rows[database.sample_entities(table.name)]]
        self.to_count += [self._is_counted[file] for file in files]
        self.to_count += [self._is_matched[file] for file in files]

    def matches(self, counts: list[int], *, lists_samples: bool) -> TableMatches:
        """`counts` has the number of true flags in each array of `to_count`."""
        samples_with_rows = counts[0]
        rows, matched_rows = np.array(counts[1:], np.int64).reshape(2, -1)
        samples = len(self._database.samples.entities)
        entity_keys = self._entity_keys
        is_unmatched = self._is_counted & ~self._is_matched

        lonely_keys = other_keys = pa.array([], TEXT)
        may_be_respelled = _may_be_respelled(self._table.entity.keys.type, entity_keys.type)
        if may_be_respelled and lists_samples:
            other_keys = entity_keys.cast(TEXT)
            if (matched_rows < rows).any():
                lonely_keys = _distinct_text(self._table, is_unmatched)
        elif may_be_respelled:
            has_rows = self._database.backend.download(self._has_rows)
            other_keys = entity_keys.filter(has_rows).cast(TEXT)
            lonely_keys = entity_keys.filter(~has_rows).cast(TEXT)

        matched_bits = None
        if self._database.tables[self._table.name].second_key is not None:
            is_matched = self._database.backend.download(self._is_matched)
            matched_bits = [np.packbits(is_matched[file]) for file in self._files]

        return TableMatches(
            matched_bits=matched_bits,
            rows=rows,
            matched_rows=matched_rows,
            unmatched_keys=_first_key_of_each_file(self._table, is_unmatched, rows - matched_rows),
            samples=samples,
            samples_without_rows=samples - samples_with_rows,
            sample_key=repr(entity_keys[0].as_py()) if len(entity_keys) else None,
            lonely_keys=lonely_keys,
            other_keys=other_keys,
        )


def _may_be_respelled(*kinds: pa.DataType) -> bool:
    """Two columns of integers have only one spelling, and bytes have none."""
    return TEXT in kinds and all(kind == TEXT or pa.types.is_integer(kind) for kind in kinds)


def _distinct_text(table: WholeTable, is_chosen: Array) -> pa.Array:
    return table.entity.keys.select(is_chosen).pruned(table.backend).dictionary.drop_null().unique().cast(TEXT)


def _first_key_of_each_file(table: WholeTable, is_chosen: Array, counts: np.ndarray) -> list[str | None]:
    """`counts` says how many rows of each file are chosen. A table of one file needs no example."""
    examples: list[str | None] = [None] * len(counts)
    files = np.flatnonzero(counts)
    if len(counts) == 1 or not len(files):
        return examples

    backend = table.backend
    keys = table.entity.keys
    chosen_before = np.cumsum(counts) - counts
    rows = backend.xp.flatnonzero(is_chosen)[backend.upload(chosen_before[files])]
    for file, code in zip(files, backend.download(keys.codes[rows]), strict=True):
        examples[file] = repr(keys.dictionary[int(code)].as_py())
    return examples


def add_matches(each: Sequence[TableMatches], *, is_read_whole: bool) -> TableMatches:
    """Add up the partitions' counts. Where each reads the whole table, its rows count once."""
    examples_by_file = zip(*(own.unmatched_keys for own in each), strict=True)
    matched_rows = np.sum([own.matched_rows for own in each], axis=0)
    if is_read_whole and each[0].matched_bits is not None:
        bits_by_file = zip(*(own.matched_bits or () for own in each), strict=True)
        matched_rows = np.array([np.unpackbits(np.bitwise_or.reduce(bits)).sum() for bits in bits_by_file], np.int64)
    return TableMatches(
        rows=each[0].rows if is_read_whole else np.sum([own.rows for own in each], axis=0),
        matched_rows=matched_rows,
        unmatched_keys=[next(filter(None, examples), None) for examples in examples_by_file],
        samples=sum(own.samples for own in each),
        samples_without_rows=sum(own.samples_without_rows for own in each),
        sample_key=next(filter(None, (own.sample_key for own in each)), None),
        lonely_keys=pa.concat_arrays([own.lonely_keys for own in each]).unique(),
        other_keys=pa.concat_arrays([own.other_keys for own in each]).unique(),
    )

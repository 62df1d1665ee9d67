"""What it takes for several requests to be built as one database, and each to get what it would get alone.

`join/request_keys.py` keeps their keys apart. This module says which tables all requests share, and then turns what
counts through all requests back into each one's own numbers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.backend.ragged import ranges
from eventbatch.errors import EventbatchError
from eventbatch.features.inputs.candidates import Candidates
from eventbatch.features.inputs.catalogue import Catalogue
from eventbatch.features.ranking.lists import index_of
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.rows_by_key import take_or_fill
from eventbatch.join.sample_index import SampleIndex
from eventbatch.join.sample_options import Samples
from eventbatch.join.source_tables import Relations
from eventbatch.join.table_rows import TableRows
from eventbatch.pipeline.serving.intake import Intake
from eventbatch.pipeline.serving.plan import Plan
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.key_prefixes import have_requests, requests_of, without_requests
from eventbatch.read.keys import read_keys

Sizes = Mapping[str | None, Sequence[int]]
"""For each table that is not shared, the number of rows that each request has."""


def shared_tables(plan: Plan) -> set[str]:
    """Return the tables that a batch has only one of: a catalogue or a pool of negatives, and what they link to."""
    pending = []
    for part in plan.spec.inputs.values():
        if isinstance(part, Catalogue) or (isinstance(part, Candidates) and part.negatives):
            pending += [request.table for request in part.lookup_tables(plan.spec.tables)]
    shared = set()
    while pending:
        name = pending.pop()
        if name not in shared:
            shared.add(name)
            pending += plan.readers[name].needs
    return shared


def shared_pieces(intake: Intake, given: Sequence[object]) -> list[pa.Table]:
    """Return the first request's rows of a shared table, if all requests bring the same."""
    first, _ = intake.pieces(given[:1])
    for number, rows in enumerate(given):
        other = first if rows is given[0] else intake.pieces([rows])[0]
        if other is not first and (len(first) != len(other) or not all(map(pa.Table.equals, first, other))):
            raise EventbatchError(
                f"requests[{number}]: {intake.place}: differs from that of requests[0], and a batch has one catalogue."
            )
    return first


def request_of_each_row(sizes: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def _own_numbers(sizes: Sequence[int], order: np.ndarray | None = None) -> np.ndarray:
    """Number each request's rows from 0. The rows stand request by request, or else `order` puts them so.

    >>> _own_numbers([2, 0, 1]).tolist(), _own_numbers([2, 0, 1], np.array([2, 0, 1])).tolist()
    ([0, 1, 0], [1, 0, 0])
    """
    numbers = ranges(np.zeros(len(sizes), np.int64), np.array(sizes, np.int64))
    return numbers if order is None else numbers[np.argsort(order)]


def _renumbered(rows: TableRows, numbers: np.ndarray, backend: Backend) -> TableRows:
    if rows.sources is None:
        return replace(rows, sources=backend.upload(numbers))
    return replace(rows, sources=take_or_fill(backend.upload(numbers), rows.sources, -1, backend))


class Together:
    """Knows which request each entity, sample and item of a joined database is from. It holds only host arrays."""

    def __init__(self, database: Database, relations: Relations, sizes: Sizes, count: int) -> None:
        self._entity_requests = requests_of(database.entity_keys)  # [entities]
        self._entity_keys = _in_own_type(database.entity_keys, relations)
        self._own_items = _own_item_numbers(database)

        sample_requests = self._entity_requests[database.backend.download(database.samples.entities)]
        self.sample_counts = np.bincount(sample_requests, minlength=count)  # [requests]
        numbers = {table: _own_numbers(own) for table, own in sizes.items()}
        if SAMPLES not in numbers:
            # Each entity is a sample. Alone, they are sorted by value, and the prefixed keys are sorted by spelling.
            by_value = pa.table({"request": self._entity_requests, "key": self._entity_keys})
            order = pc.sort_indices(by_value, [("request", "ascending"), ("key", "ascending")]).to_numpy()
            numbers[SAMPLES] = _own_numbers(self.sample_counts.tolist(), order)
        self._numbers = numbers

    def renumbered(self, database: Database) -> Database:
        """Give all rows the numbers that they have in their own requests."""
        numbers, backend = self._numbers, database.backend
        tables = dict(database.tables)
        for name in tables.keys() & numbers.keys():
            tables[name] = _renumbered(tables[name], numbers[name], backend)
        lookups = dict(database.lookup_tables)
        for key, lookup in lookups.items():
            if lookup.table in numbers:
                lookups[key] = replace(lookup, rows=_renumbered(lookup.rows, numbers[lookup.table], backend))
        return replace(database, tables=tables, lookup_tables=lookups)

    def samples(self, built: SampleIndex) -> tuple[SampleIndex, list[int]]:
        """Return the built samples as their requests know them, and the request of each in the batch's order."""
        requests = self._entity_requests[built.entities]
        numbers = self._numbers[SAMPLES][built.in_table(np.arange(len(built)))]
        order = np.lexsort((numbers, requests))
        return replace(built, entity_keys=self._entity_keys, numbers=numbers, kept=order), requests[order].tolist()

    def with_own_items(self, tensors: Tensors, inputs: Mapping[str, object]) -> Tensors:
        """Make the `index` of each given candidate count among the items of its own request."""
        for name, part in inputs.items():
            for table in list(part.items)[:1] if isinstance(part, Candidates) else ():
                if table in self._own_items:
                    index = tensors[index_of(name)]
                    tensors[index_of(name)] = torch.from_numpy(self._own_items[table]).to(index.device)[index]
        return tensors


def _in_own_type(entity_keys: pa.Array, relations: Relations) -> pa.Array:
    """Take the prefix off the entities' keys, and give them back the type that they were read as."""
    spellings, has_samples = without_requests(entity_keys), SAMPLES in relations.tables
    kinds = []
    for name, table in relations.tables.items():
        if name is SAMPLES or (table.reader.is_joined and not has_samples):
            entity = table.options.entity if isinstance(table.options, Samples) else table.options.entity_column
            route = table.reader.schema.route(name, entity or "")
            # Of a key that is derived through links only the spellings are left, as in a CSV file.
            column = relations[route.table].own.get(route.column)
            if column is None:
                column = Codes(relations.backend.xp.zeros(1, np.int32), spellings.cast(TEXT), untyped=True)
            kinds += [read_keys(column, relations.backend).type] if len(column) else []
    kind = types.common_type(kinds)
    return spellings if kind == BYTES or not len(spellings) else spellings.cast(TEXT).cast(kind)


def _own_item_numbers(database: Database) -> dict[str, np.ndarray]:
    """For each table of items that is not shared, give each item its position among those of its request."""
    by_table = {}
    for (table, kind), items in database.lookup_tables.items():
        if kind == "items" and have_requests(items.keys):
            requests = requests_of(items.keys)
            numbers = _own_numbers(np.bincount(requests).tolist(), np.argsort(requests, kind="stable"))
            # The index -1 stands for no item, and stays.
            by_table[table] = np.append(numbers, -1)
    return by_table

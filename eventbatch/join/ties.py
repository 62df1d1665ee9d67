"""Order an entity's rows that share a time, and group rows into events."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, Column, LinkedLists, Lists, Versions
from eventbatch.backend.device_ragged import group_sums, owners_of, run_starts
from eventbatch.backend.protocol import Backend
from eventbatch.backend.randomness import mix64
from eventbatch.errors import EventbatchError, at
from eventbatch.join.sample_index import hash_moments
from eventbatch.join.table_options import Table
from eventbatch.join.table_rows import TableRows
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.clock import Clock
from eventbatch.read.values import comparable, hash_dictionary, wide

_NUMBER = r"^-?\d{1,40}([.,]\d+)?([eE][+-]?\d\d?)?$"


def hash_values(column: Column | Lists, backend: Backend) -> Array:
    """Hash each row's value to 64 bits, whatever type its file gave it."""
    if isinstance(column, Lists):
        places = backend.xp.arange(len(column.items)) - column.offsets[owners_of(column.offsets, backend)]
        words = mix64(hash_values(column.items, backend) ^ mix64(places.view(np.uint64)))
        # An empty list is a value, and so differs from a missing one.
        sums = group_sums(words.view(np.int64), column.offsets, backend) + column.present.astype(np.int64)
        return sums.view(np.uint64)
    coded = column.as_codes(backend)
    return coded.look_up(hash_dictionary(coded)[0], backend)


def _plain(column: AnyColumn) -> Column:
    if isinstance(column, Lists | LinkedLists | Versions):
        raise EventbatchError("needs one fixed value for each row. Name a plain column.")
    return column


def _ranks(values: pa.Array) -> np.ndarray:
    return np.asarray(pc.rank(values, tiebreaker="dense").to_numpy(), np.int64)


def sort_keys(column: Column, backend: Backend) -> tuple[Array, Array]:
    """Return 1 for each missing value, and integers that sort as the values do."""
    if isinstance(column, Codes):
        values = column.dictionary
        if column.untyped:
            values = types.convert_values(values, types.infer(values, category=True), parse=True)
        if pa.types.is_null(values.type):
            values = values.cast(pa.int64())
        plain = comparable(values)
        ranks = _ranks(plain)
        if values.type == TEXT:
            # One stray cell makes a CSV column text. It must not change the order of the numbers in earlier rows.
            numbers = pc.if_else(pc.match_substring_regex(values, _NUMBER), values, None)
            ranks = _ranks(pc.replace_substring(numbers, ",", ".").cast(pa.float64())) * (len(ranks) + 1) + ranks
        missing = plain.is_null().to_numpy(zero_copy_only=False).astype(np.int64)
        return column.look_up(missing, backend), column.look_up(ranks, backend)
    values = wide(column.values, backend)
    if values.dtype.kind == "f":
        # Floats sort as their bits do, once those of negative ones are flipped. Adding 0.0 turns -0.0 into 0.0.
        bits = (values + 0.0).view(np.int64)
        values = backend.xp.where(bits < 0, bits ^ (2**63 - 1), bits)
    elif values.dtype == np.uint64:
        values = (values ^ np.uint64(2**63)).view(np.int64)
    return (~column.present).astype(np.int64), values


def group_keys(column: Column, backend: Backend) -> list[Array]:
    """Return integers that the rows of one `group` share. A row with no value shares them with none."""
    missing, values = sort_keys(column, backend)
    return [missing * (backend.xp.arange(len(column)) + 1), values]


def _by_value(column: Column | Lists) -> Column | Lists:
    """Training may read the CSV cell `3.50` where serving is given 3.5, or that text. All must hash alike."""
    if isinstance(column, Lists):
        return replace(column, items=cast(Column, _by_value(column.items)))
    if not isinstance(column, Codes) or column.type != TEXT:
        return column
    return Codes(column.codes, pc.replace_substring_regex(column.dictionary, r"^(-?\d+\.\d+?)0+$", r"\1"), untyped=True)


def _shuffled(rows: TableRows, content: Iterable[str], seed: int, moments: Array, backend: Backend) -> Array:
    """Return an order of the rows by a hash of their content, which does not depend on their order in the file."""
    words = mix64(moments ^ np.uint64(seed % 2**64))
    for name in sorted(content):
        column = rows.columns[name]
        if isinstance(column, LinkedLists):
            words = mix64(words ^ hash_values(_by_value(column.lists), backend)[column.rows])
        elif not isinstance(column, Versions):
            words = mix64(words ^ hash_values(_by_value(column), backend))
    return backend.argsort(words.view(np.int64))


def _grouped(rows: TableRows, order: Array, column: Column, backend: Backend) -> TableRows:
    """Put the rows of each group together, at the place of its first row.

    Rows that became known at different times stay apart, or the earlier would reveal the later.
    """
    xp, shared = backend.xp, group_keys(column, backend)
    keys = [key[order] for key in (rows.entities, rows.times, rows.known, *shared) if key is not None]
    places = backend.argsort(*keys)
    is_first = run_starts(*(key[places] for key in keys), backend=backend)
    firsts = places[is_first][xp.cumsum(is_first.astype(np.int64)) - 1]
    leaders = xp.empty(len(rows), np.int64)
    leaders[order[places]] = firsts
    return replace(rows, order=order[backend.argsort(leaders[order])], leaders=leaders)


def has_rules_for_ties(options: Table) -> bool:
    """Say whether rows that share a time do anything but stay apart, in the order of their source."""
    return options.ties.shuffle is not None or options.ties.column is not None or options.group is not None


def settle_ties(
    rows: TableRows, options: Table, content: Iterable[str], entity_keys: pa.Array, clock: Clock, backend: Backend
) -> TableRows:
    """Set the order of rows that share a time, and their groups. `content` names the columns that a shuffle hashes."""
    order = None
    if options.ties.shuffle is not None:
        moments = hash_moments(entity_keys, rows.entities, rows.event_times, clock, backend)
        content = {*content} if options.group is None else {*content, options.group}
        order = _shuffled(rows, content, options.ties.shuffle, moments, backend)
    elif options.ties.column is not None:
        with at("ties"):
            order = backend.argsort(*sort_keys(_plain(rows.columns[options.ties.column]), backend))
    if options.group is None:
        return replace(rows, order=order)
    with at("group"):
        column = _plain(rows.columns[options.group])
    return _grouped(rows, backend.xp.arange(len(rows)) if order is None else order, column, backend)

"""Count the rows of a table that were left out or that a link did not find, and warn of those that suggest bad data."""

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.errors import counted
from eventbatch.join.source_tables import WholeTable
from eventbatch.join.static_rows import has_static_rows
from eventbatch.join.table_options import Table
from eventbatch.log_once import LogOnce


def count_left_out(table: WholeTable, log: LogOnce) -> dict[str, int]:
    """Return the table's counts for `Dataset.left_out`."""
    counts = {} if table.name is None else _count_dropped_rows(table, log)
    for name, link in table.options.links.items():
        if name in table.matched_links and not link.many:
            counts[f"unmatched.{name}"] = _count_unmatched_rows(table, name, log)
    return counts


def filter_of(table: WholeTable) -> str | None:
    """Name the key under which the table filters its rows. Of two, it is the one that is applied last."""
    if isinstance(table.options, Table) and table.options.min_rows:
        return "min_rows"
    return None if table.options.where is None else "where"


def _count_dropped_rows(table: WholeTable, log: LogOnce) -> dict[str, int]:
    counts: dict[str, int] = {}
    passes_where = None if table.options.where is None else table.passes_where()
    if table.reader.is_joined or table.times is not None:
        counts |= _count_incomplete_rows(table, passes_where, log)
    if filter_of(table):
        is_filtered = table.has_time & ~table.kept
        if passes_where is not None:
            is_filtered = is_filtered | ~passes_where
        counts["filtered"] = table.backend.count_true(is_filtered)
    return counts


def _count_incomplete_rows(table: WholeTable, passes_where: Array | None, log: LogOnce) -> dict[str, int]:
    """Count the rows with no key, and among the others those with no time. Those that `where` excludes are no fault."""
    backend = table.backend
    has_key = table.has_entity if table.reader.is_joined else backend.xp.full(len(table), True, np.bool_)
    lacks_key, lacks_time = ~has_key, has_key & ~table.has_time
    if passes_where is not None:
        lacks_key, lacks_time = lacks_key & passes_where, lacks_time & passes_where
    no_key, no_time = backend.count_true_in_each(lacks_key, lacks_time)
    if has_static_rows(table):
        no_time = 0
    if no_key or no_time:
        message = "%s: left out %s with no key and %d with no time"
        log.warning((table.place, "left out"), message, table.place, counted(no_key, "row"), no_time)
    return {"no_key": no_key, "no_time": no_time}


def _count_unmatched_rows(table: WholeTable, name: str, log: LogOnce) -> int:
    """Count the rows for which a link finds nothing at any cut-off."""
    link = table.matched_links[name]
    is_as_of_event = link.hop.link.as_of == "event" and table.times is not None
    found = table.link(name) if is_as_of_event else link.target_rows.last(link.keys)
    # A static row has no time as of which to find a version.
    count = table.backend.count_true((found < 0) & table.has_time if has_static_rows(table) else found < 0)
    if count:
        place = link.hop.place
        log.warning((place, "unmatched"), "%s: finds nothing for %d of %s", place, count, counted(len(found), "row"))
    return count

"""Refuse the links and derived columns that make no sense, before any table is read."""

from graphlib import CycleError, TopologicalSorter

from eventbatch.errors import choices
from eventbatch.join.database import SAMPLES
from eventbatch.join.expressions.written import parsed
from eventbatch.join.schema import Hop, Schema, place_of
from eventbatch.join.table_options import NEEDS_ROLE
from eventbatch.join.where import is_filter
from eventbatch.options import option_error

MAX_CHAIN = 50
"""How many derived columns may build on each other."""


def check_schema(schema: Schema) -> None:
    """Raise the first error in the links or the derived columns. Each check relies on those before it."""
    for table, options in schema.options.items():
        for name in options.links:
            _check_link(schema, table, name)
    _check_no_cycle(schema)
    _check_derived_columns(schema)
    for table in schema.options:
        _check_keys_are_own(schema, table)
    _check_each_table_has_a_role(schema)
    for table in schema.options:
        for key, name in schema.structure(table):
            for hop in schema.hops(table, name):
                _check_link_in_structure(schema, table, key, hop)


def _check_link(schema: Schema, table: str | None, name: str) -> None:
    link = schema.options[table].links[name]
    if link.table not in schema.tables:
        known = choices(link.table, schema.tables)
        raise option_error(f"{place_of(table)}.links.{name}", f"there is no table {link.table!r} {known}")

    hop = schema.hop(table, name)
    own_columns, target_columns = schema.ends(hop)
    if not target_columns:
        raise option_error(hop.place, f"{link.table!r} has no `key` to link to. Give it one, or use `many`.")
    if not own_columns:
        raise option_error(hop.place, "a link with `many` starts from this table's `key`. Add one, or name `columns`.")
    if len(own_columns) != len(target_columns):
        raise option_error(
            hop.place,
            f"compares {', '.join(own_columns)} with {', '.join(target_columns)} of {link.table!r}. "
            "Name as many `columns` as that.",
        )
    if link.as_of and not hop.is_timed:
        raise option_error(f"{hop.place}.as_of", f"{link.table!r} has no `time`. Add one, or remove this key.")
    if link.as_of and link.many:
        raise option_error(f"{hop.place}.as_of", "a list is always read as of the event. Remove this key.")


def _check_no_cycle(schema: Schema) -> None:
    """A link with `many` may close a cycle, since no table's entity, time or filter can depend on one."""
    targets = {}
    for name, table in schema.tables.items():
        targets[name] = [link.table for link in table.links.values() if not link.many]
    try:
        TopologicalSorter(targets).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise option_error(
            f"tables.{cycle[0]}.links",
            f"the links form a cycle: {' -> '.join(cycle)}. Remove one, or declare its table a second time, "
            "under another name and with no links.",
        ) from None


def _check_derived_columns(schema: Schema) -> None:
    reads: dict[tuple[str | None, str], list[tuple[str | None, str]]] = {}
    for table, options in schema.options.items():
        for name, text in options.derive.items():
            place = f"{place_of(table)}.derive.{name}"
            for hop in schema.route(table, name).hops:
                raise option_error(place, f"starts with the link {hop.name!r}. Choose another name.")
            if not name or is_filter(name):
                raise option_error(place, "is no name for a column. Choose another.")
            routes = [schema.route(table, read) for read in parsed(text).names]
            reads[table, name] = [(route.table, route.column) for route in routes]

    try:
        order = [column for column in TopologicalSorter(reads).static_order() if column in reads]
    except CycleError as error:
        cycle = error.args[1][::-1]
        (table, name), (_, following) = cycle[:2]
        places = parsed(schema.options[table].derive[name]).names
        within = next(words for read, words in places.items() if schema.route(table, read).column == following)
        raise option_error(
            f"{place_of(table)}.derive.{name}",
            f"{within}: the derived columns form a cycle: {' -> '.join(name for _, name in cycle)}. "
            "To change a stored column, give the result another name.",
        ) from None

    depths: dict[tuple[str | None, str], int] = {}
    for table, name in order:
        depths[table, name] = 1 + max((depths.get(read, 0) for read in reads[table, name]), default=0)
        if depths[table, name] > MAX_CHAIN:
            message = f"more than {MAX_CHAIN} derived columns build on each other here. Merge some."
            raise option_error(f"{place_of(table)}.derive.{name}", message)


def _check_keys_are_own(schema: Schema, table: str | None) -> None:
    """Links are matched before any is followed, so the columns that they compare cannot be derived through one."""
    options = schema.options[table]
    keys = [(table, name, f"{place_of(table)}.key") for name in schema.key_of(table)]
    keys += [(table, name, f"{place_of(table)}.min_rows") for name in getattr(options, "min_rows", ())]
    for hop in (schema.hop(table, link) for link in options.links):
        own_columns, target_columns = schema.ends(hop)
        keys += [(table, name, hop.place) for name in own_columns]
        keys += [(hop.link.table, name, hop.place) for name in target_columns]
    for holder, name, place in keys:
        for hop in schema.hops(holder, name) if name in schema.options[holder].derive else ():
            raise option_error(place, f"{name!r} reads through the link {hop.name!r}. Derive it from its own table.")


def _check_each_table_has_a_role(schema: Schema) -> None:
    linked_to = {link.table for options in schema.options.values() for link in options.links.values()}
    for name, table in schema.tables.items():
        if not (table.key or table.has_events or table.links or name in linked_to):
            raise option_error(place_of(name), NEEDS_ROLE)


def _check_link_in_structure(schema: Schema, table: str | None, key: str, hop: Hop) -> None:
    """Check one of the links that lead to a table's `entity`, `time`, `recorded` or `where`."""
    place = f"{place_of(table)}.{key}"
    link = hop.link
    if link.many:
        raise option_error(place, f"needs one value for each row, and the link {hop.name!r} gives a list.")
    if link.as_of and key in ("time", "recorded"):
        raise option_error(place, f"a cycle: the link {hop.name!r} needs this time to pick a version. Use another.")
    if table is SAMPLES:
        # A sample has one cut-off, so whatever it reads is fixed.
        return
    if link.as_of == "cutoff":
        raise option_error(place, f"needs a fixed value, and the link {hop.name!r} is read as of the cut-off.")
    if hop.is_timed and schema.options[table].time is None:
        raise option_error(place, f"depends on the times of {link.table!r}, so this table needs a `time` too. Add one.")

"""What the spec alone says of links and derived columns: where a name leads, and what makes no sense."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from eventbatch.errors import choices
from eventbatch.join.database import SAMPLES
from eventbatch.join.expressions.syntax import Expression
from eventbatch.join.expressions.written import parsed
from eventbatch.join.sample_options import Samples
from eventbatch.join.table_options import NEEDS_ROLE, Link, Table
from eventbatch.join.where import FILTER, is_filter
from eventbatch.options import option_error

MAX_CHAIN = 50
"""How many derived columns may build on each other."""


def place_of(table: str | None) -> str:
    """Return the dotted place at which the spec declares a table, or the samples."""
    return "samples" if table is SAMPLES else f"tables.{table}"


@dataclass(frozen=True)
class Hop:
    """One declared link, as a step of a route."""

    table: str | None
    """The table that it starts from. `link.table` is the one that it leads to."""
    name: str
    link: Link
    is_timed: bool
    """Whether the table that it leads to has a `time`."""

    @property
    def place(self) -> str:
        return f"{place_of(self.table)}.links.{self.name}"


@dataclass(frozen=True)
class Route:
    """The links that a name such as `order_id.shop.city` follows, and the table and column where it ends."""

    hops: tuple[Hop, ...]
    table: str | None
    column: str

    @property
    def may_vary(self) -> bool:
        """Whether two cut-offs may see different values for one row."""
        return any(hop.is_timed and hop.link.as_of != "event" for hop in self.hops)


class Schema:
    """The declared tables and the samples, with the links between them."""

    def __init__(self, tables: Mapping[str, Table], samples: Samples | None) -> None:
        self.tables = tables
        self.options: dict[str | None, Table | Samples] = {}
        """The tables, and then the samples under `SAMPLES` if there are any."""
        self.options.update(tables.items())
        if samples is not None:
            self.options[SAMPLES] = samples
        self._lineages: dict[tuple[str | None, str], list[str]] = {}

    def key_of(self, table: str | None) -> tuple[str, ...]:
        """Return the columns of a table's `key`, if it has one. The samples never do."""
        if table is SAMPLES:
            return ()
        return self.tables[table].key or ()

    def hop(self, table: str | None, name: str) -> Hop:
        link = self.options[table].links[name]
        return Hop(table, name, link, is_timed=self.tables[link.table].time is not None)

    def route(self, table: str | None, name: str) -> Route:
        """Split a dotted name into links and a column.

        The names of both may hold dots. So each step takes the longest link that fits, and the rest is the column.

        >>> orders = Table(key="id", links={"shop": "shops"})
        >>> route = Schema({"orders": orders, "shops": Table(key="id")}, None).route("orders", "shop.address.city")
        >>> [hop.name for hop in route.hops], route.table, route.column
        (['shop'], 'shops', 'address.city')
        """
        hops: list[Hop] = []
        while True:
            fitting = [link for link in self.options[table].links if name.startswith(f"{link}.")]
            if not fitting:
                return Route(tuple(hops), table, name)
            hop = self.hop(table, max(fitting, key=len))
            hops.append(hop)
            table = hop.link.table
            name = name.removeprefix(f"{hop.name}.")

    def links_in(self, table: str | None, name: str) -> str:
        """Return the links that a name starts with, such as `order_id.shop.`, or the empty text."""
        return name.removesuffix(self.route(table, name).column)

    def expression(self, table: str | None, name: str) -> Expression | None:
        """Return what the column at the end of a name's route is derived by, or None if it is stored."""
        if is_filter(name):
            return parsed(name.removeprefix(FILTER))
        route = self.route(table, name)
        text = self.options[route.table].derive.get(route.column)
        return None if text is None else parsed(text)

    def place_of_derived(self, table: str | None, name: str) -> str | None:
        """Return where the spec derives a column, if it does so under `derive`."""
        route = self.route(table, name)
        if route.column not in self.options[route.table].derive:
            return None
        return f"{place_of(route.table)}.derive.{route.column}"

    def lineage(self, table: str | None, name: str) -> list[str]:
        """List a name and all that it is derived from, directly or not. Each is written as seen from `table`.

        >>> orders = Table(key="id", links={"shop": "shops"}, derive={"net": "price - shop.fee"})
        >>> shops = Table(key="id", derive={"fee": "rate / 2"})
        >>> Schema({"orders": orders, "shops": shops}, None).lineage("orders", "net")
        ['net', 'price', 'shop.fee', 'shop.rate']
        """
        if (table, name) not in self._lineages:
            names = [name]
            expression = self.expression(table, name)
            for read in expression.names if expression else ():
                names += self.lineage(table, self.links_in(table, name) + read)
            self._lineages[table, name] = list(dict.fromkeys(names))
        return self._lineages[table, name]

    def stored_in(self, table: str | None, name: str) -> list[str]:
        """List the stored columns that give a name its values: itself, or those that it is derived from."""
        return [read for read in self.lineage(table, name) if self.expression(table, read) is None]

    def hops(self, table: str | None, name: str) -> list[Hop]:
        """List the links that reading a column follows, those in its expressions too."""
        return [hop for read in self.lineage(table, name) for hop in self.route(table, read).hops]

    def is_derived_through_links(self, table: str | None, name: str) -> bool:
        """Say whether a name ends at a derived column that reads other tables, and so is not its table's own."""
        route = self.route(table, name)
        return bool(self.hops(route.table, route.column))

    def fixed(self, table: str | None, names: Iterable[str]) -> Iterator[str]:
        """Yield those of `names` whose values are the same at every cut-off.

        Only these may decide the order of rows. Whether one of the others does vary depends on the future.
        """
        for name in names:
            if not any(self.route(table, read).may_vary for read in self.lineage(table, name)):
                yield name

    def ends(self, hop: Hop) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the columns that a link compares: those of its own table, and those of the table that it leads to."""
        link = hop.link
        if link.many:
            return link.columns or self.key_of(hop.table), link.many
        return link.columns or (hop.name,), self.key_of(link.table)

    def time_options(self, table: str | None, name: str) -> Table | Samples:
        """Return the options that say how a column of times is written.

        They are those of `table`, unless `name` leads to the `time` or `recorded` of another table.
        """
        route = self.route(table, name)
        holder = self.options[route.table]
        is_recorded = isinstance(holder, Table) and route.column == holder.recorded
        if route.column == holder.time or is_recorded:
            return holder
        return self.options[table]

    def structure(self, table: str | None) -> Iterator[tuple[str, str]]:
        """Yield the columns that say whose a row is, from when it is known, and whether it counts.

        Each comes after the key that names it: `entity`, `time`, `recorded` or `where`.
        """
        options = self.options[table]
        if options.entity is not None:
            for name in options.entity_columns:
                yield "entity", name
        if options.time is not None:
            yield "time", options.time
        if isinstance(options, Table) and options.recorded is not None:
            yield "recorded", options.recorded
        if options.where is not None:
            for name in options.where.columns:
                yield "where", name

    def check(self) -> None:
        """Raise the first error in the links. Each check relies on those before it."""
        for table, options in self.options.items():
            for name in options.links:
                self._check_link(table, name)
        self._check_no_cycle()
        self._check_derived_columns()
        for table in self.options:
            self._check_keys_are_own(table)
        self._check_each_table_has_a_role()
        for table in self.options:
            for key, name in self.structure(table):
                for hop in self.hops(table, name):
                    self._check_link_in_structure(table, key, hop)

    def _check_link(self, table: str | None, name: str) -> None:
        link = self.options[table].links[name]
        if link.table not in self.tables:
            known = choices(link.table, self.tables)
            raise option_error(f"{place_of(table)}.links.{name}", f"there is no table {link.table!r} {known}")

        hop = self.hop(table, name)
        own_columns, target_columns = self.ends(hop)
        if not target_columns:
            raise option_error(hop.place, f"{link.table!r} has no `key` to link to. Give it one, or use `many`.")
        if not own_columns:
            raise option_error(
                hop.place, "a link with `many` starts from this table's `key`. Add one, or name `columns`."
            )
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

    def _check_no_cycle(self) -> None:
        """A link with `many` may close a cycle, since no table's entity, time or filter can depend on one."""
        targets = {}
        for name, table in self.tables.items():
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

    def _check_derived_columns(self) -> None:
        reads: dict[tuple[str | None, str], list[tuple[str | None, str]]] = {}
        for table, options in self.options.items():
            for name, text in options.derive.items():
                place = f"{place_of(table)}.derive.{name}"
                for hop in self.route(table, name).hops:
                    raise option_error(place, f"starts with the link {hop.name!r}. Choose another name.")
                if not name or is_filter(name):
                    raise option_error(place, "is no name for a column. Choose another.")
                routes = [self.route(table, read) for read in parsed(text).names]
                reads[table, name] = [(route.table, route.column) for route in routes]

        try:
            order = [column for column in TopologicalSorter(reads).static_order() if column in reads]
        except CycleError as error:
            cycle = error.args[1][::-1]
            (table, name), (_, following) = cycle[:2]
            places = parsed(self.options[table].derive[name]).names
            within = next(words for read, words in places.items() if self.route(table, read).column == following)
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

    def _check_keys_are_own(self, table: str | None) -> None:
        """Links are matched before any is followed, so the columns that they compare cannot be derived through one."""
        options = self.options[table]
        keys = [(table, name, f"{place_of(table)}.key") for name in self.key_of(table)]
        keys += [(table, name, f"{place_of(table)}.min_rows") for name in getattr(options, "min_rows", ())]
        for hop in (self.hop(table, link) for link in options.links):
            own_columns, target_columns = self.ends(hop)
            keys += [(table, name, hop.place) for name in own_columns]
            keys += [(hop.link.table, name, hop.place) for name in target_columns]
        for holder, name, place in keys:
            for hop in self.hops(holder, name) if name in self.options[holder].derive else ():
                raise option_error(
                    place, f"{name!r} reads through the link {hop.name!r}. Derive it from its own table."
                )

    def _check_each_table_has_a_role(self) -> None:
        linked_to = {link.table for options in self.options.values() for link in options.links.values()}
        for name, table in self.tables.items():
            if not (table.key or table.has_events or table.links or name in linked_to):
                raise option_error(place_of(name), NEEDS_ROLE)

    def _check_link_in_structure(self, table: str | None, key: str, hop: Hop) -> None:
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
        if hop.is_timed and self.options[table].time is None:
            raise option_error(
                place, f"depends on the times of {link.table!r}, so this table needs a `time` too. Add one."
            )

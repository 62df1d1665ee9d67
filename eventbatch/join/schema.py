"""What the spec alone says of links and derived columns: where a name leads, and what it is made from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from eventbatch.join.database import SAMPLES
from eventbatch.join.expressions.syntax import Expression
from eventbatch.join.expressions.written import parsed
from eventbatch.join.sample_options import Samples
from eventbatch.join.table_options import Link, Table
from eventbatch.join.where import FILTER, is_filter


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
        # A served request asks about the same names again and again, so the answers are kept.
        self._routes: dict[tuple[str | None, str], Route] = {}
        self._lineages: dict[tuple[str | None, str], list[str]] = {}
        self._derived_through_links: dict[tuple[str | None, str], bool] = {}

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
        if (table, name) not in self._routes:
            self._routes[table, name] = self._find_route(table, name)
        return self._routes[table, name]

    def _find_route(self, table: str | None, name: str) -> Route:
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
        if (table, name) not in self._derived_through_links:
            route = self.route(table, name)
            self._derived_through_links[table, name] = bool(self.hops(route.table, route.column))
        return self._derived_through_links[table, name]

    def is_list_of_derived(self, table: str | None, name: str) -> bool:
        """Say whether a name lists a derived column of other rows, as `lines.total` does over a `many` link."""
        if is_filter(name) or self.expression(table, name) is None:
            return False
        return any(hop.link.many for hop in self.route(table, name).hops)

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

    def time_names(self, table: str | None) -> dict[str, str]:
        """Return the names that a table gives under `time` and `recorded`, as far as it has those keys."""
        options = self.options[table]
        names = {} if options.time is None else {"time": options.time}
        if isinstance(options, Table) and options.recorded is not None:
            names["recorded"] = options.recorded
        return names

    def structure(self, table: str | None) -> Iterator[tuple[str, str]]:
        """Yield the columns that say whose a row is, from when it is known, and whether it counts.

        Each comes after the key that names it: `entity`, `time`, `recorded` or `where`.
        """
        options = self.options[table]
        if options.entity is not None:
            for name in options.entity_columns:
                yield "entity", name
        yield from self.time_names(table).items()
        if options.where is not None:
            for name in options.where.columns:
                yield "where", name

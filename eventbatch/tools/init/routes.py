"""Follow links from a table to the column that gives its rows their entity, or their time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from eventbatch.tools.init import clocks, words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.evidence import Join
from eventbatch.tools.init.joins import Joins
from eventbatch.tools.init.survey import Place, Surveyed

_HALF = 0.5
_LONG = 0.1
"""As a share of the time that a table's rows span."""


@dataclass(frozen=True)
class Route:
    """Some links, perhaps none, and the column that they lead to."""

    links: tuple[Join, ...]
    end: Place

    @property
    def name(self) -> str:
        """What a spec calls it, such as `order_id.user_id`."""
        return ".".join([*(link.source.column.name for link in self.links), self.end.column.name])

    def follow(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Give each row of the first table the value of the row that it leads to. `values` is for the last table."""
        for link in reversed(self.links):
            source, key = link.source.column, link.target.column
            found = key.find(source.hashes)
            by_id = np.where(found >= 0, values[key.first_rows[found]], missing)
            values = np.where(source.codes >= 0, by_id[source.codes], missing)
        return values


def reached_tables(table: Surveyed, joins: Joins) -> Iterator[tuple[Surveyed, tuple[Join, ...]]]:
    """Yield the table itself and each one that links reach, the nearest first, with the links that lead there."""
    paths: dict[Surveyed, tuple[Join, ...]] = {table: ()}
    queue = [table]
    for current in queue:
        yield current, paths[current]
        for link in joins.links_from(current):
            column = link.source.column
            if link.target.table not in paths and column.coverage >= _HALF and "." not in column.name:
                paths[link.target.table] = (*paths[current], link)
                queue.append(link.target.table)


def _fitness_as_entity(column: Profile) -> tuple[bool, ...]:
    """Of a sender and a receiver, take the one that all rows have, then the one that is named as an entity."""
    return column.is_unique, column.coverage > 0.99, words.ENTITY(column.name)


def route_to_entity(table: Surveyed, joins: Joins, places: Collection[Place]) -> Route | None:
    """Return the shortest route to one of the entity's columns."""
    for reached, links in reached_tables(table, joins):
        columns = [column for column in reached.columns if Place(reached, column) in places]
        if columns:
            return Route(links, Place(reached, max(columns, key=_fitness_as_entity)))
    return None


def _is_long_before_its_events(clock: Place, joins: Joins) -> bool:
    """A user's purchases go on long after the user signed up, while an order's delivery follows the order soon."""
    for link in joins.sure.values():
        if not link.is_link or link.target.table is not clock.table:
            continue
        events_clock = clocks.clock_of(link.source.table)
        if events_clock is None or clock.column.times is None:
            continue
        event_times = clocks.times_or_nan(events_clock)
        lags = event_times - Route((link,), clock).follow(clocks.times_or_nan(clock.column), np.nan)
        lags = lags[~np.isnan(lags)]
        if len(lags) and np.median(lags) > _LONG * (np.nanmax(event_times) - np.nanmin(event_times)):
            return True
    return False


def route_to_time(table: Surveyed, joins: Joins, places: Collection[Place], *, counts_ticks: bool) -> Route | None:
    """Return the route to the table's own time, or else to that of the row that its rows belong to.

    A row does not take its time from its entity, whose columns are `places`, or from the day when a thing was made.
    """
    routes: list[tuple[bool, int, Route]] = []
    for reached, links in reached_tables(table, joins):
        clock = clocks.ticks_of(reached) if counts_ticks else clocks.clock_of(reached)
        if clock is None or any(link.source in places for link in links):
            continue
        route = Route(links, Place(reached, clock))
        if not links:
            return route
        is_event = route_to_entity(reached, joins, places) is not None
        is_origin = words.ORIGIN(clock.name) or clocks.is_named_later(clock, reached)
        if is_event or not (is_origin or _is_long_before_its_events(route.end, joins)):
            routes.append((not is_event, len(routes), route))
    if not routes:
        return None
    return min(routes)[-1]

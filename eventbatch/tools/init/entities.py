"""Rank what the rows may belong to. The entity is the set of ids that explains the most timed rows.

A country or a status is in many rows too, so the rows count for less where the ids are unlikely to be an entity's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eventbatch.errors import EventbatchError
from eventbatch.tools.init import clocks, words
from eventbatch.tools.init.joins import Joins
from eventbatch.tools.init.routes import Route, route_to_entity, route_to_time
from eventbatch.tools.init.splits import names_splits
from eventbatch.tools.init.survey import Place, Surveyed

_FEW_VALUES = 13
_MOST_ROWS = 20_000
"""How many of each table's rows are enough to show what histories look like."""
_BRIEF = 0.02
_CONCENTRATED = 0.85


@dataclass(eq=False)
class Entity:
    places: list[Place]
    """The columns that hold its ids. The first has the most of them."""
    routes: dict[Surveyed, Route]
    """How each timed table that it explains reaches it."""
    has_history: bool = False
    """Whether some ids have rows at several times. A race's results are all of one time."""
    spread: float = 1.0
    """The variance of one id's times, as a share of that of all times. It is 1 if the ids are always there."""

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.routes)

    @property
    def is_named_for_people(self) -> bool:
        for table, column in self.places:
            is_own_key = column.is_unique and column.looks_like_key and not words.subject_of(column.name)
            if words.ENTITY.make_up(column.name) or (column.looks_like_key and words.ENTITY(column.name)):
                return True
            if is_own_key and words.ENTITY.end(table.name):
                return True
        return False

    @property
    def is_named_as_key(self) -> bool:
        return any(place.column.looks_like_key for place in self.places)

    @property
    def has_table(self) -> bool:
        return len(self.places) > 1 and self.places[0].column.is_unique


def _times(route: Route) -> np.ndarray:
    """Return each row's time, or NaN."""
    clock = route.end.column
    if clock.times is not None:
        times = clocks.times_or_nan(clock)
    else:
        times = np.where(clock.codes >= 0, clock.distinct.to_numpy()[clock.codes], np.nan)
    return route.follow(times.astype(np.float64), np.nan)


def _measure_histories(entity: Entity, ids: np.ndarray, times: np.ndarray) -> None:
    """Fill in `has_history` and `spread` from each row's id and time."""
    is_whole = (ids != 0) & ~np.isnan(times)
    distinct_ids, owners = np.unique(ids[is_whole], return_inverse=True)
    distinct_times, ranks = np.unique(times[is_whole], return_inverse=True)
    moments = len(np.unique(owners * len(distinct_times) + ranks))
    entity.has_history = moments > len(distinct_ids)
    if entity.has_history:
        means = np.bincount(owners, ranks) / np.bincount(owners)
        variance_within = np.sum((ranks - means[owners]) ** 2) / (len(ranks) - len(distinct_ids))
        entity.spread = float(variance_within / ranks.var(ddof=1))


def entity_of(places: list[Place], tables: Sequence[Surveyed], joins: Joins) -> Entity:
    """Find the timed rows that some columns' ids explain."""
    entity = Entity(places, {})
    counts_ticks = clocks.count_ticks(tables)
    members = set(places)
    ids, times = [], []
    for table in tables:
        route = route_to_entity(table, joins, members)
        if route is None or route.end.column.coverage < 0.5:
            continue
        time_route = route_to_time(table, joins, members, counts_ticks=counts_ticks)
        if time_route is None or time_route.end.column is route.end.column:
            continue
        entity.routes[table] = route
        column = route.end.column
        ids.append(route.follow(np.where(column.codes >= 0, column.hashes[column.codes], 0), 0)[:_MOST_ROWS])
        times.append(_times(time_route)[:_MOST_ROWS])
    if ids:
        _measure_histories(entity, np.concatenate(ids), np.concatenate(times))
    return entity


def _is_an_event(entity: Entity) -> bool:
    """An order has a time of its own, and its payment and its delivery follow soon."""
    return entity.places[0].column.is_unique and entity.spread < _BRIEF


def _weight(entity: Entity, *, are_keys_named: bool) -> float:
    """Return what each of its rows counts for."""
    first = entity.places[0].column
    if entity.is_named_for_people:
        return 3.0 if entity.has_history else 0.5
    if entity.routes and not entity.has_history:
        return 0.02
    weight = 0.5 if _is_an_event(entity) else 1.0
    if entity.is_named_as_key:
        return weight
    if len(first.distinct) < _FEW_VALUES:
        weight *= 0.2
    if entity.has_table:
        return weight
    if words.QUANTITY.end(first.name) or first.is_like_a_measure:
        weight *= 0.1
    elif first.is_like_a_scale:
        weight *= 0.3
    if are_keys_named:
        weight *= 0.25
    return weight


def _counted_rows(entity: Entity, lasting: set[Place]) -> float:
    """Count its timed rows. Those that reach it through a likely entity count half, as a user's do for a country."""
    rows = 0.0
    for table, route in entity.routes.items():
        is_second_hand = any(link.target in lasting for link in route.links)
        rows += table.rows / 2 if is_second_hand else table.rows
    return rows


def rank_entities(tables: Sequence[Surveyed], joins: Joins) -> list[Entity]:
    """Return every set of columns that hold the same ids, the likeliest entity first."""
    places_by_root: dict[Place, list[Place]] = {}
    for table in tables:
        for column in table.columns:
            if column.can_be_key and not names_splits(column):
                root = joins.root(Place(table, column))
                places_by_root.setdefault(root, []).append(Place(table, column))
    if not places_by_root:
        raise EventbatchError("cannot tell whose rows these are: no table has a column of integers or text.")
    entities = []
    for root, places in places_by_root.items():
        entities.append(entity_of(sorted(places, key=lambda place: place != root), tables, joins))

    are_keys_named = any(entity.is_named_as_key for entity in entities)
    lasting = {entity.places[0] for entity in entities if entity.has_history and not _is_an_event(entity)}

    def rank(entity: Entity) -> tuple[float, ...]:
        weight = _weight(entity, are_keys_named=are_keys_named)
        first = entity.places[0].column
        if not entity.routes:
            # With no times at all, the best is a table with a row for each entity.
            return 0, first.is_unique, weight, entity.is_named_as_key, len(entity.places)
        # Where the rows do not decide: users come and go, while products and categories stay.
        comes_and_goes = entity.spread < _CONCENTRATED
        score = weight * _counted_rows(entity, lasting)
        return score, entity.is_named_as_key, len(entity.places) > 1, comes_and_goes, len(first.distinct)

    return sorted(entities, key=rank, reverse=True)

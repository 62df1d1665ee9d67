"""Decide what each table is for, and which keys the spec gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from eventbatch.tools.init import clocks, words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.entities import Entity
from eventbatch.tools.init.joins import Joins
from eventbatch.tools.init.routes import Route, route_to_entity, route_to_time
from eventbatch.tools.init.survey import Place, Surveyed


@dataclass(eq=False)
class Role:
    table: Surveyed
    entity_route: Route | None
    time_route: Route | None
    kind: Literal["events", "profile", "samples", "lookup", "bridge", "unused"] = "unused"
    """A bridge has no time, and pairs the entity with the rows of another table, as owners are paired with accounts."""
    key: Profile | None = None
    links: dict[str, "Role"] = field(default_factory=dict)
    bridges: dict[str, "Role"] = field(default_factory=dict)
    """The links with `many` of the entity's own table."""
    options: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The spec's keys for the table, each with its value and a remark."""

    @property
    def entity(self) -> Profile | None:
        """Its own column of the entity."""
        return _own_column(self.entity_route)

    @property
    def clock(self) -> Profile | None:
        """Its own column of times."""
        return _own_column(self.time_route)


def _own_column(route: Route | None) -> Profile | None:
    if route is None or route.links:
        return None
    return route.end.column


def _is_profile(role: Role, joins: Joins) -> bool:
    """Say whether a table describes entities, though it may have a time, such as that of signing up."""
    table = role.table
    if role.entity is None or not role.entity.is_unique:
        return False
    is_listing_them = joins.keys.get(table) == Place(table, role.entity)
    if words.ENTITY.end(table.name) or (is_listing_them and not clocks.has_unread_time(table)):
        return True
    if role.clock is not None:
        return clocks.is_named_later(role.clock, table)
    return role.time_route is None and not clocks.has_unread_time(table)


def _choose_kinds(roles: Sequence[Role], joins: Joins) -> None:
    named_as_samples = [role for role in roles if role.entity and words.SAMPLES(role.table.name)]
    if len(roles) > 1 and named_as_samples:
        named_as_samples[0].kind = "samples"
    for role in roles:
        # A time that could not be read is the rows' own, so no other may stand in for it.
        if role.clock is None and (role.kind == "samples" or clocks.has_unread_time(role.table)):
            role.time_route = None
        if role.kind == "samples":
            continue
        if _is_profile(role, joins):
            role.kind, role.time_route = "profile", None
        elif role.entity_route and role.time_route:
            role.kind = "events"

    # The samples are no table that a link could lead to.
    for role in roles:
        for route in (role.entity_route, role.time_route):
            passed = {link.target.table for link in route.links} if route else set()
            if any(other.kind == "samples" and other.table in passed for other in roles):
                role.kind = "unused"


def _add_links(roles: Sequence[Role], joins: Joins) -> None:
    role_of = {role.table: role for role in roles}
    for role in roles:
        for link in joins.links_from(role.table):
            column, target = link.source.column, role_of[link.target.table]
            if column is not role.entity and target.kind != "samples" and "." not in column.name:
                role.links[column.name] = target


def _add_bridges(roles: Sequence[Role], joins: Joins) -> None:
    """Give the entity's own table a list from each bridge. Such a list may reach only tables with no time."""
    profiles = [role for role in roles if role.kind == "profile"]
    if not profiles:
        return
    profile = max(profiles, key=lambda role: role.table in joins.keys)
    for role in roles:
        if role.kind != "unused" or role.entity is None or clocks.has_unread_time(role.table):
            continue
        if any(target.kind in ("unused", "lookup") for target in role.links.values()):
            role.kind = "bridge"
            name = role.table.name
            while profile.table.column(name):
                name += "_"
            profile.bridges[name] = role


def _add_lookups(role: Role, joins: Joins) -> None:
    """Give a key to each table that a used one links to, and use it too."""
    for target in role.links.values():
        target.key = joins.keys[target.table].column
        if target.kind == "unused":
            target.kind, target.time_route = "lookup", None
            _add_lookups(target, joins)


def _describe_time(role: Role, roles: Sequence[Role], *, counts_ticks: bool) -> None:
    """Add the options that say when the rows happened, each with a remark."""
    route = role.time_route
    if route is None:
        return
    holder = next(other for other in roles if other.table is route.end.table)
    clock = route.end.column
    if route.links:
        remark = "these rows have no time"
        end = clocks.end_of(holder.table, clock)
        if end:
            clock, remark = end, f"{remark}, and may be known only by then"
        role.options["time"] = Route(route.links, Place(holder.table, clock)).name, remark
    else:
        others = [column.name for column in clocks.times_of(role.table) if column is not clock]
        role.options["time"] = clock.name, f"or {', '.join(others)}" if others else ""

    # Another table's `time` is read as that table says.
    if holder is role or clock is not holder.clock:
        keys = {"time_unit": "ticks"} if counts_ticks else clock.time_keys
        role.options |= {key: (value, "a guess from the size of the numbers") for key, value in keys.items()}
        used_times = [other.time_route.end.column.times for other in roles if other.time_route]
        is_any_zoned = any(times and times.zone == "written" for times in used_times)
        if is_any_zoned and clock.times and clock.times.zone == "none":
            role.options["timezone"] = "UTC", "a guess: other tables name their zones, and this one does not"
    if role.kind != "events":
        return
    recorded = clocks.recorded_of(role.table, clock) if holder is role else None
    if recorded:
        role.options["recorded"] = recorded.name, "a row is hidden until then"
    if clock.has_dates_only:
        role.options["delay"] = "1d", "a date stands for midnight, so a cut-off at noon would see the whole day"


def _describe_entity(role: Role, entity: Entity) -> None:
    route = role.entity_route
    if route is None or role.kind in ("lookup", "bridge"):
        return
    others = [column.name for table, column in entity.places if table is role.table and column is not role.entity]
    has_other_key = role.key is not None and role.key is not role.entity
    option = "key" if role.kind == "profile" and not has_other_key else "entity"
    role.options[option] = route.name, f"or {', '.join(others)}" if others else ""


def assign_roles(tables: Sequence[Surveyed], joins: Joins, entity: Entity) -> list[Role]:
    """Give each table a role: first those that lead to the entity, and then those that their links reach."""
    counts_ticks = clocks.count_ticks(tables)
    places = set(entity.places)
    roles = []
    for table in tables:
        time_route = route_to_time(table, joins, places, counts_ticks=counts_ticks)
        roles.append(Role(table, route_to_entity(table, joins, places), time_route))
    _choose_kinds(roles, joins)
    _add_links(roles, joins)
    for role in roles:
        if role.kind not in ("unused", "lookup"):
            _add_lookups(role, joins)
    _add_bridges(roles, joins)
    for role in roles:
        if role.kind == "bridge":
            _add_lookups(role, joins)

    used = [role for role in roles if role.kind != "unused"]
    for role in used:
        _describe_entity(role, entity)
        _describe_time(role, used, counts_ticks=counts_ticks)
        if role.key:
            role.options["key"] = role.key.name, ""
    return roles

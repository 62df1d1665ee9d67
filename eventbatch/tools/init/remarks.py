"""Word what the draft leaves out or leaves open, with the flag that settles it."""

import shlex
from collections.abc import Sequence

from eventbatch.errors import counted
from eventbatch.tools.init import clocks
from eventbatch.tools.init.entities import Entity
from eventbatch.tools.init.joins import Joins
from eventbatch.tools.init.roles import Role

_MOST_RUNNERS_UP = 3


def _why_unused(role: Role) -> str:
    if role.entity_route is None:
        return "it has no column of the entity, and no link joins it to a table that is used."
    for column in role.table.columns:
        if clocks.is_unread_time(column):
            return f"{column.name}: {column.problem}"
    if role.time_route is not None:
        return "it reaches the entity or its time only through the samples."
    if role.entity is None:
        return "it has no time, and reaches the entity only through a link."
    return "it has several rows an entity, and no time."


def unused_tables(roles: Sequence[Role]) -> dict[str, str]:
    """Return why each table that was read is left out."""
    return {role.table.label: _why_unused(role) for role in roles if role.kind == "unused"}


def _explains(entity: Entity) -> str:
    return f"{counted(entity.rows, 'timed row')} in {counted(len(entity.routes), 'table')}"


def other_entities(chosen: Entity, entities: Sequence[Entity]) -> list[str]:
    """Name the entity, and the runners-up that would have histories."""
    others = [entity for entity in entities if entity.has_history and entity.places[0] not in chosen.places]
    lines = [f"The entity is {chosen.places[0]}, which explains {_explains(chosen)}."]
    for entity in others[:_MOST_RUNNERS_UP]:
        name = shlex.quote(str(entity.places[0]))
        lines.append(f"Another choice explains {_explains(entity)}: --entity {name}")
    return lines


def doubtful_joins(joins: Joins, roles: Sequence[Role], entity: Entity) -> list[str]:
    """Name the joins that the values do not settle, and that would change the draft."""
    used = {role.table for role in roles if role.kind != "unused"}
    lines = []
    for join in joins.doubtful:
        holds_the_entity = join.source in entity.places or join.target in entity.places
        is_in_reach = join.source.table in used or join.target.table in used
        if holds_the_entity or (join.is_link and is_in_reach):
            flag = shlex.quote(f"{join.source}={join.target}")
            lines.append(f"{join.source} may hold the ids of {join.target}. If it does, add --link {flag}")
    return lines

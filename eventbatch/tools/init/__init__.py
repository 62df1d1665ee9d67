"""Draft a spec from a folder of tables.

A folder comes in, and YAML with a comment on each guess goes out. The steps are in this order:

1. `survey.py` reads the first rows of each table, and profiles its columns.
2. `joins.py` finds the columns that hold the same ids, by the evidence that `evidence.py` weighs.
3. `entities.py` ranks what the rows may belong to.
4. `roles.py` decides what each table is for, and `fields.py` chooses the encodings.
5. `writing.py` writes the text.

A folder of MEDS or RelBench needs none of that, and goes to `standards.py`.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from eventbatch.errors import EventbatchError
from eventbatch.tools.init.declared import declared_entity, declared_join
from eventbatch.tools.init.entities import rank_entities
from eventbatch.tools.init.joins import find_joins
from eventbatch.tools.init.remarks import doubtful_joins, other_entities, unused_tables
from eventbatch.tools.init.roles import assign_roles
from eventbatch.tools.init.standards import draft_from_standard, standard_of
from eventbatch.tools.init.survey import survey
from eventbatch.tools.init.writing import as_yaml

__all__ = ["draft_spec"]

_log = logging.getLogger("eventbatch")


def draft_spec(
    folder: Path,
    *,
    beside: Path = Path(),
    entity: str | None = None,
    links: Sequence[str] = (),
    task: str | None = None,
) -> str:
    """Return a spec as YAML, with paths relative to the folder `beside`. What is left out is also logged.

    `entity` names a column, as `column` or `table.column`. Each of `links` declares a join, as
    `table.column=table.column`. `task` is for a folder that follows a standard.
    """
    standard = standard_of(folder)
    if standard is not None:
        if entity is not None or links:
            flag = "--link" if links else "--entity"
            raise EventbatchError(f"{flag}: {folder} is a folder of {standard}, which settles that. Remove the flag.")
        return draft_from_standard(folder, task, beside)
    if task is not None:
        raise EventbatchError(f"--task: {folder} is no folder of MEDS or RelBench. Remove the flag.")

    tables, unread = survey(folder)
    joins = find_joins(tables, [declared_join(link, tables) for link in links])
    entities = rank_entities(tables, joins)
    chosen = entities[0]
    if entity is not None:
        chosen = declared_entity(entity, tables, joins, entities)

    roles = assign_roles(tables, joins, chosen)
    left_out = unread | unused_tables(roles)
    doubts = doubtful_joins(joins, roles, chosen)
    text = as_yaml(roles, left_out, [*other_entities(chosen, entities), *doubts], beside)
    for label, reason in left_out.items():
        _log.warning("left out %s: %s", label, reason)
    for doubt in doubts:
        _log.warning("%s", doubt)
    return text

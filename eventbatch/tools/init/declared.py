"""Read what the user declares with `--entity` and `--link`."""

from collections.abc import Sequence

from eventbatch.errors import EventbatchError, choices
from eventbatch.read.names import folded
from eventbatch.tools.init import words
from eventbatch.tools.init.entities import Entity, entity_of
from eventbatch.tools.init.evidence import Join
from eventbatch.tools.init.joins import DECLARED, Joins
from eventbatch.tools.init.survey import Place, Surveyed


def _places(tables: Sequence[Surveyed]) -> list[Place]:
    return [Place(table, column) for table in tables for column in table.columns if column.can_be_key]


def _named_with_table(name: str, tables: Sequence[Surveyed]) -> Place | None:
    return next((place for place in _places(tables) if folded(str(place)) == folded(name)), None)


def declared_join(text: str, tables: Sequence[Surveyed]) -> Join:
    """Read `table.column=table.column`."""
    source_name, equals, target_name = text.partition("=")
    if not equals:
        raise EventbatchError(f"--link: expected two columns, as in orders.buyer=users.id, got {text!r}.")
    ends = []
    for name in (source_name, target_name):
        place = _named_with_table(name, tables)
        if place is None:
            known = choices(name, map(str, _places(tables)))
            raise EventbatchError(f"--link: there is no column of keys {name!r} {known}")
        ends.append(place)
    source, target = ends
    if source.table is target.table:
        raise EventbatchError(f"--link: {source} and {target} are in one table. Name a column of another.")
    if target.column.find(source.column.hashes).max() < 0 and not target.table.is_cut_short:
        example = source.column.distinct[0].as_py()
        raise EventbatchError(f"--link: {target} has no value of {source}, such as {example!r}. Name another column.")
    if source.column.is_unique and not target.column.is_unique:
        source, target = target, source
    return Join(source, target, DECLARED, is_link=target.column.is_unique)


def declared_entity(name: str, tables: Sequence[Surveyed], joins: Joins, entities: Sequence[Entity]) -> Entity:
    """Return the entity that `table.column` holds, or that the columns of one name hold."""
    named = [place for place in _places(tables) if place.column.is_named(name)]
    with_table = _named_with_table(name, tables)
    if not named and with_table:
        named = [with_table]
    if not named:
        known = dict.fromkeys(place.column.name for place in _places(tables))
        raise EventbatchError(f"--entity: no table has a column of keys {name!r} {choices(name, known)}")

    holders = [entity for entity in entities if any(place in named for place in entity.places)]
    # A name such as `id` or `c0` means something else in each table.
    if holders and words.BLANK.make_up(name) and not words.ENTITY(name):
        return holders[0]
    places = [place for entity in holders for place in entity.places]
    return entity_of(list(dict.fromkeys([*places, *named])), tables, joins)

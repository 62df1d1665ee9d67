"""Decide which joins are sure, which are doubtful, and which columns therefore hold the same ids.

A join is sure if its evidence is strong, and far stronger than that of any other target for the same column.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from eventbatch.errors import EventbatchError
from eventbatch.tools.init import clocks, words
from eventbatch.tools.init.evidence import Join, are_named_alike, weigh
from eventbatch.tools.init.survey import Place, Surveyed

DECLARED = math.inf
"""The evidence of a join that the user declares."""

_SURE = 3.6
_WORTH_A_COMMENT = 1.5
_CLEAR_LEAD = 3.0
_AGAINST_A_SECOND_COLUMN = -4.0
"""Most tables refer to another only once."""
_FOR_A_TABLE_WITH_NO_OTHER_USE = 2.5
"""A table with no time is in the folder because some column refers to it."""
_FEW_VALUES = 10


@dataclass
class Joins:
    sure: dict[Place, Join] = field(default_factory=dict)
    """Each column joins at most one other."""
    doubtful: list[Join] = field(default_factory=list)
    keys: dict[Surveyed, Place] = field(default_factory=dict)
    """The one key of each table that links lead to."""

    def root(self, place: Place) -> Place:
        """Follow joins to their end. Columns with one root hold the same ids."""
        while place in self.sure:
            place = self.sure[place].target
        return place

    def links_from(self, table: Surveyed) -> list[Join]:
        """Return the table's sure links, in the order of its columns."""
        joins = [self.sure.get(Place(table, column)) for column in table.columns]
        return [join for join in joins if join and join.is_link]

    def reaches(self, table: Surveyed, other: Surveyed) -> bool:
        return table is other or any(self.reaches(join.target.table, other) for join in self.links_from(table))

    def allows(self, join: Join) -> bool:
        """Say whether a spec could have this join too: links form no cycle, and a table has one key."""
        if join.source in self.sure or self.root(join.target) == join.source:
            return False
        if not join.is_link:
            return True
        has_other_key = self.keys.get(join.target.table, join.target) != join.target
        return not has_other_key and not self.reaches(join.target.table, join.source.table)

    def add(self, join: Join) -> None:
        self.sure[join.source] = join
        if join.is_link:
            self.keys[join.target.table] = join.target


def _rank_as_target(place: Place) -> tuple[int, ...]:
    """Of two columns with the same ids, the likelier to list them has more, is named so, and is in a wide table."""
    table, column = place
    subject = words.subject_of(column.name)
    is_named_for_table = subject in ("", words.subject_of(table.name))
    is_untimed = clocks.clock_of(table) is None
    is_samples = words.SAMPLES(table.name)
    return len(column.distinct), not is_samples, is_named_for_table, is_untimed, len(table.columns)


def _strength(join: Join, competitors: Sequence[Join], joins: Joins) -> float:
    """Return a join's evidence, adjusted for the `competitors`, which are all the possible joins to its target."""
    others = [other for other in competitors if other is not join and joins.sure.get(other.source, other) is other]
    as_good = [other for other in others if other.evidence > join.evidence - _CLEAR_LEAD / 2]
    # Where two columns of one table fit, there are likely two sets of ids with this range, and the key has only one.
    tables = [each.source.table for each in (join, *as_good)]
    if len(set(tables)) < len(tables):
        return join.evidence + _AGAINST_A_SECOND_COLUMN

    table = join.target.table
    has_no_other_use = join.is_link and table not in joins.keys and clocks.clock_of(table) is None
    # A unique column may be its table's own ids. Of several columns that run from 1 to 24, any may be an hour.
    column = join.source.column
    is_ambiguous = (
        column.is_unique
        or column.shape.has_trend
        or column.is_like_a_measure
        or (column.is_like_a_scale and bool(as_good))
    )
    if has_no_other_use and not is_ambiguous:
        return join.evidence + _FOR_A_TABLE_WITH_NO_OTHER_USE
    return join.evidence


def _sure_join(options: Sequence[Join], by_target: Mapping[Place, list[Join]], joins: Joins) -> Join | None:
    """Choose among one column's possible joins, or return None if none is sure."""
    strengths = {join: _strength(join, by_target[join.target], joins) for join in options if joins.allows(join)}
    if not strengths:
        return None
    best = max(strengths, key=strengths.__getitem__)
    rivals = [join for join in strengths if joins.root(join.target) != joins.root(best.target)]
    has_lead = all(strengths[best] - strengths[rival] >= _CLEAR_LEAD for rival in rivals)
    if strengths[best] >= _SURE and has_lead:
        return best
    return None


def _settle(candidates: Sequence[Join], joins: Joins) -> None:
    """Add the sure joins, the strongest first. Each can settle others, so this repeats until none is added."""
    by_source: dict[Place, list[Join]] = {}
    by_target: dict[Place, list[Join]] = {}
    for join in sorted(candidates, key=lambda join: -join.evidence):
        by_source.setdefault(join.source, []).append(join)
        by_target.setdefault(join.target, []).append(join)
    count = -1
    while count < len(joins.sure):
        count = len(joins.sure)
        for options in by_source.values():
            sure_join = _sure_join(options, by_target, joins)
            if sure_join:
                joins.add(sure_join)
    for options in by_source.values():
        joins.doubtful += [
            join for join in options if _strength(join, by_target[join.target], joins) >= _WORTH_A_COMMENT
        ]


def _weighed(pairs: Iterator[tuple[Place, Place]], *, as_link: bool) -> list[Join]:
    """Weigh the pairs. Where a column has a likely join to one of its own name, no other name competes with that."""
    weighed = [weigh(source, target, as_link=as_link) for source, target in pairs if source.table is not target.table]
    joins = [join for join in weighed if join]
    named_alike = {join for join in joins if join.evidence >= _SURE and are_named_alike(join.source, join.target)}
    settled = {join.source for join in named_alike}
    return [join for join in joins if join in named_alike or join.source not in settled]


def _with_earlier(places: Sequence[Place]) -> Iterator[tuple[Place, Place]]:
    for number, place in enumerate(places):
        for earlier in places[:number]:
            yield place, earlier


def _may_be_shared_ids(place: Place) -> bool:
    column = place.column
    return len(column.distinct) >= _FEW_VALUES or column.looks_like_key or bool(words.subject_of(column.name))


def find_joins(tables: Sequence[Surveyed], declared: Sequence[Join]) -> Joins:
    joins = Joins()
    for join in declared:
        if not joins.allows(join):
            raise EventbatchError(
                f"--link: {join.source}={join.target} does not go with the links before it. "
                "A column has one link, a table has one key, and links form no cycle."
            )
        joins.add(join)
    places = [Place(table, column) for table in tables for column in table.columns if column.can_be_key]
    places.sort(key=_rank_as_target, reverse=True)

    # A unique column may hold another table's ids, as in a table of deaths. Links should lead to that other table.
    unique = [place for place in places if place.column.is_unique]
    _settle(_weighed(_with_earlier(unique), as_link=True), joins)

    keys = [place for place in unique if place not in joins.sure]
    repeating = [place for place in places if not place.column.is_unique]
    _settle(_weighed(((source, key) for source in repeating for key in keys), as_link=True), joins)

    # What is left may share ids that no table lists in full.
    # Columns that each fit several tables may still hold the ids of different ones.
    fits = Counter(join.source for join in joins.doubtful if join.evidence >= _SURE)
    roots = [place for place in places if place not in joins.sure and fits[place] < 2 and _may_be_shared_ids(place)]
    in_doubt = {(join.source, join.target) for join in joins.doubtful}
    pairs = (pair for pair in _with_earlier(roots) if pair not in in_doubt)
    _settle(_weighed(pairs, as_link=False), joins)

    joins.doubtful = [join for join in joins.doubtful if joins.allows(join)]
    return joins

"""The part of a spec that says which links each hop takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

import pydantic

from eventbatch.errors import choices
from eventbatch.join.table_options import Link
from eventbatch.options import Count, Options, option_error

Pick = Literal["recent", "uniform"]


@dataclass(frozen=True)
class Relation:
    """The link `name` of the table `source`."""

    source: str
    name: str
    link: Link

    @property
    def label(self) -> str:
        return f"{self.source}.{self.name}"


@dataclass(frozen=True)
class Step:
    """A link in one direction. Against it a row has any number of neighbours, and along it at most one."""

    relation: Relation
    fan_out: int | None
    """None for the direction of the link."""
    pick: Pick

    @property
    def start(self) -> str:
        return self.relation.source if self.fan_out is None else self.relation.link.table

    @property
    def end(self) -> str:
        return self.relation.link.table if self.fan_out is None else self.relation.source


def relations_of(hops: Iterable[Iterable[Step]]) -> list[Relation]:
    """List the links that have edges."""
    return list(dict.fromkeys(step.relation for steps in hops for step in steps))


class Hop(Options):
    """A hop is one step along links, which are named as `table.link`. A bare number stands for `{fan_out: number}`."""

    fan_out: Count | None = None
    """Every link between the graph's tables is taken both ways.

    A node gets at most this many rows by each link in reverse, unless `reverse` gives another number.
    """
    follow: tuple[str, ...] = ()
    """These links are taken from a row to the row that it names."""
    reverse: dict[str, Count] = pydantic.Field(default_factory=dict)
    """These links are taken from a row to the rows that name it. Each has the most rows to take for one node."""
    pick: Pick | None = None
    """This replaces the graph's `pick` in this hop."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_out(cls, hop: object) -> object:
        return hop if isinstance(hop, Mapping | Hop) else {"fan_out": hop}

    @pydantic.model_validator(mode="after")
    def _check_links(self) -> Self:
        if not (self.fan_out or self.follow or self.reverse):
            raise ValueError("give a `fan_out` for every link, or name links under `follow` or `reverse`.")
        return self

    def steps(self, place: str, relations: Mapping[str, Relation], starts: set[str], pick: Pick) -> list[Step]:
        """List the steps that lead on from the tables `starts`: first the named ones, then those of `fan_out`."""
        pick = self.pick or pick
        steps = []
        for label in dict.fromkeys(self.follow):
            steps.append(_named_step(f"{place}.follow", label, None, pick, relations, starts))
        for label, fan_out in self.reverse.items():
            steps.append(_named_step(f"{place}.reverse", label, fan_out, pick, relations, starts))

        if self.fan_out:
            for label, relation in relations.items():
                forward = Step(relation, None, pick)
                if label not in self.follow and forward.start in starts:
                    steps.append(forward)
                backward = Step(relation, self.fan_out, pick)
                if label not in self.reverse and backward.start in starts:
                    steps.append(backward)

        if not steps:
            raise option_error(
                place,
                f"no link joins {', '.join(sorted(starts))} to a table under `nodes`. "
                "Declare one under a table's `links`, and list both of its tables.",
            )
        return steps


def _named_step(
    place: str, label: str, fan_out: int | None, pick: Pick, relations: Mapping[str, Relation], starts: set[str]
) -> Step:
    if label not in relations:
        raise option_error(place, f"{label!r} is no link between two tables under `nodes` {choices(label, relations)}")
    step = Step(relations[label], fan_out, pick)
    if step.start not in starts:
        raise option_error(
            place,
            f"{label!r} starts from {step.start!r} this way, and the hop starts from "
            f"{', '.join(sorted(starts))}. Swap `follow` and `reverse`, or move it to another hop.",
        )
    return step

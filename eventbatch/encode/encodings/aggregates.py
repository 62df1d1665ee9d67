"""What a field or a label can ask of a window of events."""

import operator
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import pydantic

from eventbatch.join.where import Where
from eventbatch.options import option_error

OfValues = Literal["distinct", "sum", "mean", "min", "max", "deviation", "first", "last", "mode", "set", "count_each"]
OfThePast = Literal["count", OfValues, "time_since_last"]
OfTheFuture = Literal["count", OfValues, "time_to_next", "time_to_event", "next_basket"]
Censored = Literal["drop", "keep_events"]

Number = Annotated[pydantic.StrictInt, pydantic.Field(ge=-(2**63), lt=2**63)] | pydantic.FiniteFloat
Filler = pydantic.StrictBool | Number | str

OF_TIMES = ("time_since_last", "time_to_next")
OF_THE_NEXT_ROW = ("first", "time_to_next", "next_basket")
RISING = ("count", "count_each", "distinct", "max")
FALLING = ("min",)
"""One more row can move these results in only one direction."""
OF_LISTS = ("set", "next_basket")
NEED_A_COLUMN = (*get_args(OfValues), "next_basket")
COMPARISONS = {
    "greater_than": operator.gt,
    "at_least": operator.ge,
    "less_than": operator.lt,
    "at_most": operator.le,
    "equals": operator.eq,
}


@dataclass(frozen=True)
class Aggregate:
    """One value for each sample, made of its entity's rows in a window before or after the cut-off."""

    kind: str
    table: str
    column: str | None
    window: int | str | None
    unit: int | str | None = None
    if_empty: bool | int | float | str | None = None
    is_future: bool = False
    gap: int | str | None = None
    tests: tuple[tuple[str, int | float], ...] = ()
    """Comparisons that must all hold."""
    where: Where | None = None
    censored: Censored | None = None

    @property
    def is_per_id(self) -> bool:
        """Whether it gives a value for each id of its column's encoding."""
        return self.kind == "count_each" or (self.kind == "time_to_event" and self.column is not None)

    @property
    def can_settle_early(self) -> bool:
        """Whether a row can decide the result, whatever other rows follow it in the window."""
        return self.kind in OF_THE_NEXT_ROW or (bool(self.tests) and self.kind in RISING + FALLING)

    @property
    def columns(self) -> list[str]:
        """The columns of its table that it reads."""
        own = [] if self.column is None else [self.column]
        return own if self.where is None else own + self.where.columns

    @property
    def filter_name(self) -> str:
        """Names its `where` among those of its table."""
        assert self.where is not None
        return str(self.where.model_dump())

    def check(self) -> None:
        if self.kind in NEED_A_COLUMN and self.column is None:
            raise option_error("column", f"`{self.kind}` needs a column of {self.table!r}. Name one.")
        if self.kind in OF_TIMES and self.column is not None:
            raise option_error("column", f"`{self.kind}` reads the table's time. Remove this key.")
        if self.unit is not None and self.kind not in (*OF_TIMES, "time_to_event"):
            raise option_error("unit", f"`{self.kind}` is no length of time. Remove this key.")
        if self.kind in (*OF_LISTS, "time_to_event") and (self.tests or self.if_empty is not None):
            result = "a list" if self.kind in OF_LISTS else "a duration and `observed`"
            key = self.tests[0][0] if self.tests else "if_empty"
            raise option_error(key, f"`{self.kind}` gives {result}. Remove this.")
        if self.kind == "count_each" and self.if_empty is not None:
            raise option_error("if_empty", "`count_each` gives zeros for an empty window. Remove this key.")
        self._check_censored()

    def _check_censored(self) -> None:
        if self.censored is not None and self.kind == "time_to_event":
            raise option_error("censored", "`time_to_event` keeps all events, and flags them `observed`. Remove this.")
        if self.censored is not None and self.window is None:
            raise option_error("censored", "with no `window`, the next row always settles the label. Remove this key.")
        if self.censored == "keep_events" and not self.can_settle_early:
            raise option_error(
                "censored",
                f"no event settles this `{self.kind}` before its window ends. Use one of {', '.join(OF_THE_NEXT_ROW)}, "
                f"or one of {', '.join(RISING + FALLING)} with a comparison such as `greater_than: 0`.",
            )

    def __str__(self) -> str:
        """Name the column that it makes. Aggregates that differ have different names."""
        source = self.table if self.column is None else f"{self.table}.{self.column}"
        options = {"gap": self.gap, "unit": self.unit, "if_empty": self.if_empty} | dict(self.tests)
        options |= {"where": None if self.where is None else self.where.model_dump(), "censored": self.censored}
        given = "".join(f", {key}={value!r}" for key, value in options.items() if value is not None)
        return f"{self.kind}({source}, {'next' if self.is_future else 'last'} {self.window or 'all'}{given})"

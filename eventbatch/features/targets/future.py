"""The keys by which a label is computed from a table's rows after the cut-off."""

from collections.abc import Sequence
from dataclasses import replace

import pydantic

from eventbatch.encode.encodings.aggregates import OF_THE_NEXT_ROW, Aggregate, Censored, OfTheFuture
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.sample_outputs import store_has_label
from eventbatch.features.inputs.base import CheckContext
from eventbatch.features.targets.base import Target
from eventbatch.join.where import Where
from eventbatch.options import option_error
from eventbatch.read.durations import Duration, Offset, on_clock

_NEED_NO_WINDOW = (*OF_THE_NEXT_ROW, "time_to_event")


class SampleTarget(Target):
    """Labels with a value for each sample: columns of the samples, or aggregates of a `table`."""

    table: str | None = None
    """The label is computed from this table's rows after the cut-off.

    Without it, the label is read from the samples.
    """
    aggregate: OfTheFuture | None = None
    """This says how the rows in the window become a label."""
    window: Duration | None = None
    """The label takes the rows of this much time after the cut-off.

    An aggregate that needs only the next row can do without it.
    """
    gap: Offset | None = None
    """The window starts this long after the cut-off."""
    where: Where | None = None
    """The label takes only the rows of the `table` that meet these conditions."""
    censored: Censored | None = None
    """A window that runs past the end of the data gives no label under `drop`.

    With `keep_events`, it gives one if the rows that were seen decide it. The default is to drop, and to warn if that
    biases the labels.
    """
    known_at: str | None = None
    """This column of the samples says when each label became known.

    A label that became known only in a later split is not `present`.
    """

    @pydantic.field_validator("window", "gap", mode="before")
    @classmethod
    def _check_not_negative(cls, length: object) -> object:
        is_negative_number = isinstance(length, int) and length < 0
        is_negative_text = isinstance(length, str) and length.startswith("-")
        if is_negative_number or is_negative_text:
            raise ValueError(f"with {length}, the label's window overlaps the history. Count forward from the cut-off.")
        return length

    def _check_source(self, *table_keys: str) -> None:
        """Check the options that say where the label comes from. A kind adds its keys that need a `table`."""
        if self.table is None:
            self._forbid(
                ["aggregate", "window", "gap", "where", "censored", *table_keys],
                "applies only with a `table`. Name one.",
            )
            return
        self._forbid(["known_at"], "a computed label is known when its window ends. Remove this key.")
        if self.aggregate is None:
            raise option_error("aggregate", "say what to make of the table's rows, as in `aggregate: count`.")
        if self.window is None and self.aggregate not in _NEED_NO_WINDOW:
            raise option_error(
                "window", f"`{self.aggregate}` needs to know how far ahead to look, as in `window: 30d`."
            )
        if self.gap is not None and on_clock(self.gap, "us") < 0:
            raise option_error("gap", "the label's window overlaps the history. Count forward from the cut-off.")

    def _aggregate(self, column: str | None) -> Aggregate | None:
        if self.table is None or self.aggregate is None:
            return None
        return Aggregate(
            self.aggregate,
            self.table,
            column,
            self.window,
            is_future=True,
            gap=self.gap,
            where=self.where,
            censored=self.censored,
        )

    def _sourced(self, field: Field, aggregate: Aggregate | None) -> Field:
        if aggregate is not None:
            return field.computed_as(aggregate)
        return replace(field, field_sources=(replace(field.field_sources[0], known_at=self.known_at),))

    def _has_label(self, builder: OutputBuilder, fields: Sequence[Field]) -> FeatureStore:
        """Store `has_label`. An empty list alone could mean that nothing happened, or that the label is not known."""
        if self.table is None and self.known_at is None:
            return FeatureStore()
        return store_has_label(builder, fields)

    def check(self, name: str, context: CheckContext) -> None:
        if self.table is not None and not context.has_cutoffs:
            raise option_error(
                f"targets.{name}.window",
                "overlaps the history: the samples have no `time`, so a history holds every row. Give them cut-offs.",
            )
        if self.known_at is not None and not context.has_cutoffs:
            raise option_error(f"targets.{name}.known_at", "the samples have no `time` to compare it with. Add one.")

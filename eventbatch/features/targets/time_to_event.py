"""`time_to_event`: for each event that an input kept, the time until a table's next row, and whether one was seen."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import pydantic

from eventbatch.backend.output_groups import Output
from eventbatch.backend.sources import Stored
from eventbatch.encode.encodings import AnyEncoding, Vocabulary
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.fields import in_spaces
from eventbatch.features.targets.base import InputTarget
from eventbatch.features.windows.event_labels import times_from_events
from eventbatch.join.where import Where
from eventbatch.options import option_error
from eventbatch.read.durations import Duration


class TimeToEvent(InputTarget):
    """This target gives each event of an input the time until the next row of a table, for survival losses.

    It is the label `aggregate: time_to_event`, with each event's own time in place of the cut-off.
    """

    kind: Literal["time_to_event"] = "time_to_event"
    table: str
    """The time runs until the next row of this table."""
    where: Where | None = None
    """Only the rows of the `table` that meet these conditions end the time."""
    window: Duration | None = None
    """The target looks this far ahead. By default it looks as far as the data goes."""
    gap: Duration | None = None
    """The window starts this long after each event."""
    unit: Duration | None = None
    """The time is counted in this unit. The default is a second, or a tick."""
    column: str | None = None
    """Each code in this column of the `table` gets a time of its own."""
    encoding: AnyEncoding = Vocabulary()
    """This encoding, which must give ids, turns the `column` into codes."""
    id_space: str | None = None
    """The codes get their ids in this one of the spec's `id_spaces`. By default they count from 0."""

    has_input_ids: ClassVar[bool] = False

    @pydantic.model_validator(mode="after")
    def _check_codes(self) -> Self:
        if self.column is None:
            self._forbid(["encoding", "id_space"], "applies only with a `column` of codes. Name one.")
        for key in ("column", "time", "aggregate"):
            if getattr(self.encoding, key) is not None:
                raise option_error(f"encoding.{key}", "the codes are those of the target's `column`. Remove this key.")
        return self

    @property
    def aggregate(self) -> Aggregate:
        return Aggregate(
            self.kind, self.table, self.column, self.window, self.unit, is_future=True, gap=self.gap, where=self.where
        )

    def fields(self, name: str) -> list[Field]:
        if self.column is None:
            return []
        codes = Field.of(f"targets.{name}", self.column, self.encoding, self.table)
        return in_spaces([codes.computed_as(self.aggregate)], self.id_space, is_label=True)

    def check(self, name: str, context: CheckContext) -> None:
        history_tables = self._input(name, context, EventInput, "events").event_tables
        if not history_tables:
            raise option_error(f"targets.{name}.input", f"{self.input!r} has no `events`. Name an input that has.")
        context.check_one_key(f"targets.{name}.table", [*history_tables, self.table])

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        timeline = context.selections[self.input].timeline
        entities = timeline.event_values([context.database.tables[each.table].entities for each in timeline.tables])
        codes = next(iter(context.fields[name]), None)
        tensors = times_from_events(self.aggregate, codes, entities, timeline.times, context.encoders)
        outputs = [Output(("targets", name, key), Stored(values), values.dtype) for key, values in tensors.items()]
        return FeatureStore({self.input: self._history(built).with_outputs(outputs)})

"""`aligned`: labels for each event that an input kept, from columns that no input shows."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import pydantic

from eventbatch.errors import EventbatchError
from eventbatch.histories.outputs import Placer
from eventbatch.histories.selection import Site
from eventbatch.inputs import base
from eventbatch.inputs.events import Input
from eventbatch.inputs.streams import UNALIGNED, Stream
from eventbatch.options import refusal
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built, Part
from eventbatch.targets.base import InputTarget


class Aligned(InputTarget):
    """The labels have the shape of the input's events. In a flat stream, each token has its event's."""

    kind: Literal["aligned"] = "aligned"
    events: Annotated[base.EncodingsByTable, pydantic.Field(min_length=1)]
    id_space: str | None = None

    has_input_ids: ClassVar[bool] = False

    def fields(self, name: str) -> list[Field]:
        fields = base.merged_by_name(base.table_fields(f"targets.{name}.events", self.events))
        return base.in_spaces(fields, self.id_space, is_label=True)

    def check(self, name: str, around: base.Surroundings) -> None:
        part = self._input(name, around, Input, "events")
        part = around.inputs.get(part.leader or "", part)
        for table in self.events.keys() - part.events:
            raise refusal(f"targets.{name}.events.{table}", f"{self.input!r} has no events of this table.")
        if isinstance(around.inputs[self.input], Stream):
            around.refuse_several(around.fields[name], UNALIGNED)

    def build(self, name: str, site: Site, parts: Mapping[str, Part]) -> Built:
        history, placer = self._history(parts), Placer(("targets", name), site.encoders)
        outputs, ragged = placer.of_events(site.fields[name], site.selections[self.input])
        if ragged and history.token_track == 0:
            raise EventbatchError(f"targets.{name}: {ragged[0].track.outputs[0].address[-1]!r} is a list, {UNALIGNED}")
        return Built({self.input: history.with_outputs(outputs).with_laid(ragged, site.encoders.backend)})

"""`columns`: one tensor for each field, of a sample's events, of its entity, or of its own row."""

from typing import Literal, Self

import pydantic

from eventbatch.backend.tracks import Track
from eventbatch.errors import choices
from eventbatch.histories.history import Laid
from eventbatch.histories.outputs import Placer
from eventbatch.histories.selection import Site
from eventbatch.inputs import base
from eventbatch.inputs.events import SELECTION_KEYS, Input
from eventbatch.options import refusal
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built


class Columns(Input):
    """Each field that gives ids has an id space of its own, unless the input names one."""

    kind: Literal["columns"] = "columns"
    entity: base.EncodingsByTable = pydantic.Field(default_factory=dict)
    """Fields by keyed table."""
    sample: base.Encodings = pydantic.Field(default_factory=dict)
    """Fields of the samples table."""
    follows: str | None = None
    """Take exactly the events that this other input kept."""

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        if bool(self.events) == bool(self.entity or self.sample):
            raise ValueError("give either `events` (a value for each event), or `entity` or `sample` (one a sample).")
        if not self.events:
            self._refuse_given((*SELECTION_KEYS, "layout", "extras", "follows"), "applies only to `events`. Remove it.")
        if self.follows is not None:
            self._refuse_given(SELECTION_KEYS, f"{self.follows!r} chooses the events. Set it there.")
        base.refuse_repeated_names(base.table_fields("entity", self.entity) + base.sample_fields("sample", self.sample))
        return self

    @property
    def leader(self) -> str | None:
        return self.follows

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}"
        fields = base.merged_by_name(base.table_fields(f"{place}.events", self.events))
        fields += base.table_fields(f"{place}.entity", self.entity) + base.sample_fields(f"{place}.sample", self.sample)
        return base.in_spaces(fields, self.id_space)

    def check(self, name: str, around: base.Surroundings) -> None:
        around.check_tables(f"inputs.{name}.entity", base.read_by_row(self.entity), timed=False)
        if self.follows is not None:
            leaders = {n: i for n, i in around.inputs.items() if i.events and not i.leader}
            if self.follows not in leaders:
                known = choices(self.follows, leaders)
                raise refusal(f"inputs.{name}.follows", f"{self.follows!r} is no input that chooses events {known}")
            for table in self.events.keys() - leaders[self.follows].events:
                raise refusal(f"inputs.{name}.events.{table}", f"{self.follows!r} has no events of this table.")
        super().check(name, around)

    def build(self, name: str, site: Site) -> Built:
        address = "inputs", name
        placer = Placer(address, site.encoders, self.id_dtype)
        if not self.events:
            return placer.of_samples(site.fields[name])
        selection = site.selections[name]
        outputs, ragged = placer.of_events(site.fields[name], selection)
        outputs += self._event_extras(address, ("table", *self.extras), site, selection.timeline)
        events = Laid(Track(outputs=tuple(outputs)), address, outputs=frozenset(self.extras) & {"position_ids"})
        return self._history(name, site, [events, *ragged])

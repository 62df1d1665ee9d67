"""`structured`: several columns of the samples table, as labels under one name."""

from collections.abc import Mapping
from typing import Annotated, Literal

import pydantic

from eventbatch.histories.outputs import Placer
from eventbatch.histories.selection import Site
from eventbatch.inputs.base import Encodings, in_spaces, sample_fields
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built, Part
from eventbatch.targets.base import Target


class Structured(Target):
    kind: Literal["structured"] = "structured"
    sample: Annotated[Encodings, pydantic.Field(min_length=1)]
    id_space: str | None = None

    def fields(self, name: str) -> list[Field]:
        return in_spaces(sample_fields(f"targets.{name}.sample", self.sample), self.id_space, is_label=True)

    def build(self, name: str, site: Site, parts: Mapping[str, Part]) -> Built:
        return Placer(("targets", name), site.encoders).of_samples(site.fields[name])

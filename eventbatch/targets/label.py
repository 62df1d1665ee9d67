"""`label`: a column of the samples table."""

from collections.abc import Mapping
from typing import Literal, Self

import pydantic

from eventbatch.encodings import AnyEncoding, Raw
from eventbatch.histories.outputs import Placer
from eventbatch.histories.selection import Site
from eventbatch.inputs.base import in_spaces
from eventbatch.options import refusal
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built, Part
from eventbatch.targets.base import Target


class Label(Target):
    """Classes count from 0. A missing or unseen class is -100, which torch's losses ignore, and not `present`."""

    kind: Literal["label"] = "label"
    column: str
    encoding: AnyEncoding = Raw()
    id_space: str | None = None
    """Give the classes their ids in this shared space."""

    @pydantic.model_validator(mode="after")
    def _check_column(self) -> Self:
        if self.encoding.column is not None:
            raise refusal("encoding.column", "a label names its column once, beside `encoding`. Remove this key.")
        return self

    def fields(self, name: str) -> list[Field]:
        return in_spaces(
            [Field.of(f"targets.{name}.column", self.column, self.encoding, SAMPLES)], self.id_space, is_label=True
        )

    def build(self, name: str, site: Site, parts: Mapping[str, Part]) -> Built:
        return Placer(("targets", name), site.encoders, by_name=False).of_samples(site.fields[name])

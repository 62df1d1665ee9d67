"""`structured`: several labels under one name: columns of the samples, or of the first or last row in a window."""

from collections.abc import Mapping
from typing import Literal, Self

import pydantic

from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.sample_outputs import store_sample_fields
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import Encodings, in_spaces, sample_fields
from eventbatch.features.targets.future import SampleTarget
from eventbatch.options import option_error


class Structured(SampleTarget):
    """This target gives each sample several labels: columns of the samples, or of one row after its cut-off."""

    kind: Literal["structured"] = "structured"
    aggregate: Literal["first", "last"] | None = None
    """The fields under `row` read this row of the window."""
    id_space: str | None = None
    """The classes get their ids in this one of the spec's `id_spaces`. By default they count from 0."""
    sample: Encodings = pydantic.Field(default_factory=dict)
    """These labels read the samples' own columns."""
    row: Encodings = pydantic.Field(default_factory=dict)
    """These labels read the first or last row of the `table` in the window."""

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        self._check_source("row")
        if self.table is not None:
            self._forbid(["sample"], "does not go with a `table`. List that table's fields under `row`.")
        if not (self.sample or self.row):
            raise option_error("sample" if self.table is None else "row", "name at least one field.")
        aggregate = self._aggregate("")
        if aggregate:
            aggregate.check()
        return self

    def fields(self, name: str) -> list[Field]:
        place = f"targets.{name}"
        fields = sample_fields(f"{place}.sample", self.sample) + sample_fields(f"{place}.row", self.row)
        fields = [self._sourced(field, self._aggregate(field.field_sources[0].column)) for field in fields]
        return in_spaces(fields, self.id_space, is_label=True)

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        for field in context.fields[name]:
            if self.row and field.encoding.time:
                raise option_error(
                    f"{field.place}.time", "a row's fields are its columns. Use a label of `time_to_next`."
                )

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        builder = OutputBuilder(("targets", name), context.encoders)
        return store_sample_fields(builder, context.fields[name]) | self._has_label(builder, context.fields[name])

"""`label`: a column of the samples table, or a value computed from a window after the cut-off."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self

import pydantic

from eventbatch.backend.columns import Numbers
from eventbatch.encode.encodings import AnyEncoding, Raw
from eventbatch.encode.encodings.aggregates import COMPARISONS, Aggregate, Filler, Number
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.sample_outputs import store_sample_arrays, store_sample_fields
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import in_spaces
from eventbatch.features.targets.future import SampleTarget
from eventbatch.features.windows.labels import observed_column
from eventbatch.join.database import SAMPLES
from eventbatch.options import option_error
from eventbatch.read.durations import Duration


class Label(SampleTarget):
    """This target gives each sample a label: a column of the samples, or an aggregate of what follows its cut-off.

    Classes count from 0. A missing or unseen class is -100, which torch's losses ignore, and not `present`.
    """

    kind: Literal["label"] = "label"
    id_space: str | None = None
    """The classes get their ids in this one of the spec's `id_spaces`. By default they count from 0."""
    column: str | None = None
    """The label reads this column of the samples, or with a `table` aggregates this column of it."""
    encoding: AnyEncoding = Raw()
    """The label's value is encoded in this way. An encoding that gives ids makes classes."""
    unit: Duration | None = None
    """The aggregates `time_to_next` and `time_to_event` count in this unit. The default is a second, or a tick."""
    if_empty: Filler | None = None
    """The aggregate has this value where its window gives none. It applies before any comparison."""
    greater_than: Number | None = None
    """The label is 1 where the aggregate is above this number and meets any other comparison, and else 0."""
    at_least: Number | None = None
    """The label is 1 where the aggregate is at or above this number and meets any other comparison, and else 0."""
    less_than: Number | None = None
    """The label is 1 where the aggregate is below this number and meets any other comparison, and else 0."""
    at_most: Number | None = None
    """The label is 1 where the aggregate is at or below this number and meets any other comparison, and else 0."""
    equals: Number | None = None
    """The label is 1 where the aggregate equals this number and meets any other comparison, and else 0."""

    @pydantic.model_validator(mode="after")
    def _check_column(self) -> Self:
        if self.encoding.column is not None:
            raise option_error("encoding.column", "a label names its column once, beside `encoding`. Remove this key.")
        if self.encoding.aggregate:
            raise option_error("encoding.aggregate", "a label names its aggregate beside `encoding`. Move it there.")
        self._check_source("unit", "if_empty", *COMPARISONS)
        aggregate = self._computed()
        if aggregate:
            aggregate.check()
            if self.window is None:
                self._forbid(["if_empty"], "with no `window`, the next row may yet come. Add one, or remove this.")
        elif self.column is None:
            raise option_error("column", "this key is required, unless the label is computed from a `table`. Add it.")
        return self

    def _computed(self) -> Aggregate | None:
        """Return the aggregate that the label is, unless it is a column of the samples."""
        aggregate = self._aggregate(self.column)
        if aggregate is None:
            return None
        bounds = {name: getattr(self, name) for name in COMPARISONS}
        tests = tuple((name, bound) for name, bound in bounds.items() if bound is not None)
        return replace(aggregate, unit=self.unit, if_empty=self.if_empty, tests=tests)

    def fields(self, name: str) -> list[Field]:
        place = f"targets.{name}.column" if self.table is None else f"targets.{name}"
        field = Field.of(place, name if self.column is None else self.column, self.encoding, SAMPLES)
        return in_spaces([self._sourced(field, self._computed())], self.id_space, is_label=True)

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        if context.fields[name][0].encoding.time:
            raise option_error(
                f"targets.{name}.encoding", "a label encodes its column or its aggregate. Remove the `time`."
            )

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        builder = OutputBuilder(("targets", name), context.encoders, by_name=False)
        store = store_sample_fields(builder, context.fields[name]) | self._has_label(builder, context.fields[name])
        aggregate = context.fields[name][0].field_sources[0].aggregate
        if aggregate is None or aggregate.kind != "time_to_event":
            return store
        observed = context.database.samples.columns[observed_column(aggregate)]
        assert isinstance(observed, Numbers)
        return store | store_sample_arrays(builder.batch_key, observed=observed.values)

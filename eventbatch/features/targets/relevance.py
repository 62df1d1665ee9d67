"""`relevance`: labels for each given candidate, from columns of lists in the samples."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, cast

import pydantic

from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.candidates import Candidates
from eventbatch.features.inputs.fields import Encodings, in_spaces, sample_fields
from eventbatch.features.ranking.given import candidate_outputs
from eventbatch.features.targets.base import InputTarget


class Relevance(InputTarget):
    """This target gives labels for each candidate of a given list, such as whether it was clicked."""

    kind: Literal["relevance"] = "relevance"
    sample: Annotated[Encodings, pydantic.Field(min_length=1)]
    """These labels read columns of the samples that hold a value for each candidate."""
    id_space: str | None = None
    """The classes get their ids in this one of the spec's `id_spaces`. By default they count from 0."""

    has_input_ids: ClassVar[bool] = False

    def fields(self, name: str) -> list[Field]:
        return in_spaces(sample_fields(f"targets.{name}.sample", self.sample), self.id_space, is_label=True)

    def check(self, name: str, context: CheckContext) -> None:
        def is_given(candidates: Candidates) -> bool:
            return candidates.given is not None

        context.named_input(f"targets.{name}.input", self.input, Candidates, is_given, "of `given` candidates")

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        candidates = cast(Candidates, context.inputs[self.input]).given_keys(self.input, context)
        builder = OutputBuilder(("targets", name), context.encoders)
        outputs = candidate_outputs(builder, context.fields[name], candidates)
        return FeatureStore({self.input: self._history(built).with_outputs(outputs)})

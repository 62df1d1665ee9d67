"""`matching_group`: one id for each tuple of an entity's values, so that a contrastive loss can find its likes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.special_ids import FIRST_ID
from eventbatch.encode.encodings.tuples import Tuples
from eventbatch.encode.fields import Field, Space
from eventbatch.encode.fit_data import TupleFitData
from eventbatch.encode.tuples import ONE_OF_EACH, TupleMembers
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.sample_outputs import rows_of_samples, store_sample_arrays
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import (
    Encodings,
    EncodingsByTable,
    read_by_row,
    sample_fields,
    table_fields,
    used_as,
)
from eventbatch.features.targets.base import Target
from eventbatch.join.database import SAMPLES
from eventbatch.options import option_error


class MatchingGroup(Target):
    """This target gives one id to all samples whose encoded fields are equal, as contrastive losses need.

    Groups count from 0, the largest first. A combination that fitting did not see is -1, and not `present`.
    """

    kind: Literal["matching_group"] = "matching_group"
    entity: EncodingsByTable = pydantic.Field(default_factory=dict)
    """These fields of the entity, listed by table, must be equal within a group."""
    sample: Encodings = pydantic.Field(default_factory=dict)
    """These fields of the samples must be equal within a group."""

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        if not (self.entity or self.sample):
            raise option_error("entity", "name the fields that a group shares, under `entity` or `sample`.")
        return self

    def fields(self, name: str) -> list[Field]:
        place = f"targets.{name}"
        members = table_fields(f"{place}.entity", self.entity, use="members")
        members += sample_fields(f"{place}.sample", self.sample, use="members")
        labels = [replace(member, is_label=True) for member in members]
        return [*labels, Field("group", place, None, Tuples(), (), place, Space(place, ()), is_label=True)]

    def check(self, name: str, context: CheckContext) -> None:
        context.check_tables(f"targets.{name}.entity", read_by_row(self.entity), timed=False)
        for field in context.fields[name]:
            if not field.encoding.gives_ids:
                raise option_error(
                    field.place, f"`{field.encoding.kind}` gives numbers. Use `buckets` or `vocabulary`."
                )
        context.check_single_values(context.fields[name], ONE_OF_EACH, by_event=False)

    def _member_ids(self, name: str, context: BuildContext) -> tuple[TupleMembers, Sequence[Array]]:
        """Return the members of the tuple, and the ids [samples] of each."""
        fields = used_as("members", context.fields[name])
        members = TupleMembers({SAMPLES: fields}, context.encoders)
        return members, [members.ids(field)[rows_of_samples(field, context.encoders)] for field in fields]

    def tuples_to_fit(self, name: str, context: BuildContext, fit_rows: Array) -> list[TupleFitData]:
        *member_fields, group = context.fields[name]
        if group.key in context.encoders.state.encoders:
            return []
        members, member_ids = self._member_ids(name, context)
        # If all members belong to the entity, an entity counts once, however many samples it has.
        varies_by_sample = any(
            field.table is SAMPLES or context.tables[field.table].sample_key for field in member_fields
        )
        rows = fit_rows if varies_by_sample else context.database.latest_of_each_entity(fit_rows)
        return [members.data_to_fit(group, {SAMPLES: [ids[rows] for ids in member_ids]})]

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        members, member_ids = self._member_ids(name, context)
        found = members.find(context.fields[name][-1], SAMPLES, member_ids).astype(np.int64)
        groups = context.database.backend.xp.maximum(found - FIRST_ID, -1)
        return store_sample_arrays(("targets", name), values=groups, present=groups >= 0)

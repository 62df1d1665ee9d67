"""`next_event`: each event's labels are the values of the event after it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from eventbatch.backend.output_groups import Output
from eventbatch.backend.special_ids import IGNORE
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.columns import Columns
from eventbatch.features.targets.negatives import SampledTarget
from eventbatch.options import option_error


class NextEvent(SampledTarget):
    """This target gives each event of a `columns` input the fields of the event after it.

    The input keeps all of its events, and the last has no labels. The ids are the input's.
    """

    kind: Literal["next_event"] = "next_event"
    only: tuple[str, ...] = ()
    """Only these fields are predicted. By default all are, and so is the next event's `table`."""

    def check(self, name: str, context: CheckContext) -> None:
        columns = self._input(name, context, Columns, "kind `columns` with events")
        if columns.chooser(context.inputs).order == "descending":
            raise option_error(
                f"targets.{name}.input", "is descending, so each next event is an earlier one. Make it ascend."
            )
        known = [field.name for field in context.fields[self.input]]
        for field in self.only:
            if field not in known:
                raise option_error(
                    f"targets.{name}.only", f"{self.input!r} has no field {field!r} {choices(field, known)}"
                )
        predicted = self._predicted(context.fields[self.input])
        if self.negatives and not any(field.encoding.gives_ids for field in predicted):
            raise option_error(f"targets.{name}.negatives", "are ids, and no predicted field has any. Remove this key.")
        context.check_single_values(
            predicted, f"which targets.{name} cannot predict. Name the others under its `only`."
        )

    def _predicted(self, fields: Sequence[Field]) -> list[Field]:
        return [field for field in fields if not self.only or field.name in self.only]

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        history = self._history(built)
        shown = {output.batch_key: output for output in history.group_layouts[0].output_group.outputs}

        def of_next(*key: str, is_id: bool) -> Output:
            output = replace(shown["inputs", self.input, *key], batch_key=("targets", name, *key), is_next=True)
            return replace(output, dtype=np.dtype(np.int64), fill=IGNORE) if is_id else output

        outputs = [] if self.only else [of_next("table", is_id=True)]
        for field in self._predicted(context.fields[self.input]):
            if ("inputs", self.input, "values", field.name) not in shown:
                raise EventbatchError(f"targets.{name}: {field.name!r} is a list. Name the others under `only`.")
            outputs.append(of_next("values", field.name, is_id=field.encoding.gives_ids))
            outputs.append(of_next("present", field.name, is_id=False))
        samplers = self._event_samplers(name, self._predicted(context.fields[self.input]), context)
        return FeatureStore({self.input: history.with_outputs(outputs).with_samplers(samplers)})

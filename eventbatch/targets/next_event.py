"""`next_event`: each event's labels are the values of the event after it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from eventbatch.errors import EventbatchError, choices
from eventbatch.histories.selection import Site
from eventbatch.inputs import Columns
from eventbatch.inputs.base import Surroundings
from eventbatch.options import refusal
from eventbatch.special_ids import IGNORE
from eventbatch.store.parts import Built, Part
from eventbatch.targets.base import InputTarget


class NextEvent(InputTarget):
    """The input keeps all of its events, and the last has no labels. Ids are the input's."""

    kind: Literal["next_event"] = "next_event"
    only: tuple[str, ...] = ()
    """The fields to predict. By default all of them, and `table`."""

    def check(self, name: str, around: Surroundings) -> None:
        part = self._input(name, around, Columns, "kind `columns` with events")
        if around.inputs.get(part.leader or "", part).order == "descending":
            raise refusal(
                f"targets.{name}.input", "is descending, so each next event is an earlier one. Make it ascend."
            )
        known = [field.name for field in around.fields[self.input]]
        for field in self.only:
            if field not in known:
                raise refusal(f"targets.{name}.only", f"{self.input!r} has no field {field!r} {choices(field, known)}")
        predicted = [field for field in around.fields[self.input] if field.name in (self.only or known)]
        around.refuse_several(predicted, f"which targets.{name} cannot predict. Name the others under its `only`.")

    def build(self, name: str, site: Site, parts: Mapping[str, Part]) -> Built:
        history, address = self._history(parts), ("inputs", self.input)
        shown = {
            output.address[2:]: output for output in history.laid[0].track.outputs if output.address[:2] == address
        }
        gives_ids: dict[tuple[str, ...], bool] = {} if self.only else {("table",): True}
        for field in site.fields[self.input]:
            if field.name in self.only or not self.only:
                if ("values", field.name) not in shown:
                    raise EventbatchError(f"targets.{name}: {field.name!r} is a list. Name the others under `only`.")
                gives_ids |= {("values", field.name): field.encoding.gives_ids, ("present", field.name): False}
        outputs = [replace(shown[key], address=("targets", name, *key), is_next=True) for key in gives_ids]
        outputs = [
            replace(output, dtype=np.dtype(np.int64), fill=IGNORE) if is_id else output
            for output, is_id in zip(outputs, gives_ids.values(), strict=True)
        ]
        return Built({self.input: history.with_outputs(outputs)})

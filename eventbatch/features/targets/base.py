"""A target stands alone, or is made in the same pass as one of the inputs."""

from abc import abstractmethod
from collections.abc import Mapping
from operator import attrgetter
from typing import ClassVar, TypeVar

from eventbatch.encode.encodings import Calendar
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.history import History
from eventbatch.features.inputs.base import BuildContext, CheckContext, Component
from eventbatch.features.inputs.events import EventInput

_Kind = TypeVar("_Kind", bound=EventInput)


def values_shown(source: FieldSource) -> object:
    """Return a key that is equal for two fields if one gives away the other.

    An age is the same in any unit, and an hour in any zone.
    """
    time = source.encoding.time
    part_of_time = time.part if isinstance(time, Calendar) else type(time)
    return source.table, source.column, part_of_time


class Target(Component):
    changes_input: ClassVar[bool] = False
    """Such targets are built last, so that the others see the inputs as the spec has them."""

    def fields(self, name: str) -> list[Field]:
        return []

    @abstractmethod
    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        """Store the target. `built` has the features so far, and returning one under the same name replaces it."""


class InputTarget(Target):
    """A target that is made of the events of one input."""

    input: str
    """The target is made for the input of this name."""

    changes_input: ClassVar[bool] = True
    has_input_ids: ClassVar[bool] = True
    """Whether its ids are in its input's spaces."""

    def _input(self, name: str, context: CheckContext, kind: type[_Kind], what: str) -> _Kind:
        return context.named_input(f"targets.{name}.input", self.input, kind, attrgetter("has_history"), f"of {what}")

    def _history(self, built: Mapping[str, StoredFeature]) -> History:
        history = built[self.input]
        assert isinstance(history, History)
        return history


class TokenTarget(InputTarget):
    """It turns its input's tokens into labels. An input takes one such target."""

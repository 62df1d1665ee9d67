"""A target either has fields of its own, or turns an input's tokens into labels."""

from abc import abstractmethod
from collections.abc import Sequence

from eventbatch.backend.stores import Objective
from eventbatch.options import Options
from eventbatch.store.built import Built
from eventbatch.store.database import Database
from eventbatch.store.fields import Field, FittedField


class Target(Options):
    kind: str

    def fields(self, name: str) -> list[Field]:
        return []

    def build(self, name: str, fields: Sequence[FittedField], database: Database) -> Built:
        return Built()


class TokenTarget(Target):
    """Its labels come out of the same pass as its input's ids, and share their id space."""

    input: str

    @abstractmethod
    def objective(self, name: str) -> Objective: ...

"""`label`: a column of the samples table."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.stores import StoredColumn
from eventbatch.encodings import AnyEncoding, Raw
from eventbatch.encodings.base import IdEncoder
from eventbatch.encodings.id_space import IdSpace
from eventbatch.options import refusal
from eventbatch.special_ids import FIRST_ID, IGNORE
from eventbatch.store.built import Built
from eventbatch.store.database import SAMPLES, Database
from eventbatch.store.fields import Field, FittedField
from eventbatch.targets.base import Target


class Label(Target):
    """Classes count from 0. A missing or unseen class is -100, which torch's losses ignore, and not `present`."""

    kind: Literal["label"] = "label"
    column: str
    encoding: AnyEncoding = Raw()

    @pydantic.model_validator(mode="after")
    def _check_column(self) -> Self:
        if self.encoding.column is not None:
            raise refusal("encoding.column", "a label names its column once, beside `encoding`. Remove this key.")
        return self

    def fields(self, name: str) -> list[Field]:
        return [Field.of(f"targets.{name}.column", self.column, self.encoding, SAMPLES)]

    def build(self, name: str, fields: Sequence[FittedField], database: Database) -> Built:
        backend, (fitted,) = database.backend, fields
        values, present = fitted.encoder.encode(fitted.columns[SAMPLES], backend)
        spaces: dict[str | None, IdSpace] = {}
        if isinstance(fitted.encoder, IdEncoder):
            present = values >= FIRST_ID
            values = backend.xp.where(present, values.astype(np.int64) - FIRST_ID, IGNORE)
            spaces[None] = IdSpace([(None, self.column, fitted.encoder)], roles=())
        columns = [
            StoredColumn(("targets", name, key), backend.keep(array), array.dtype)
            for key, array in (("values", values), ("present", present))
        ]
        return Built(sample_columns=columns, id_spaces=spaces)

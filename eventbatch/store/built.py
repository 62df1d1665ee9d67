"""What building an input or a target gives."""

from dataclasses import dataclass, field

import numpy as np

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.backend.stores import Address, Histories, StoredColumn
from eventbatch.encodings.base import IdEncoder
from eventbatch.encodings.id_space import IdSpace
from eventbatch.store.fields import FittedField


@dataclass(frozen=True)
class Built:
    histories: Histories | None = None
    sample_columns: list[StoredColumn] = field(default_factory=list)
    id_spaces: dict[str | None, IdSpace] = field(default_factory=dict)
    """By field, or under None where there is one space for the whole."""


def store_field(
    address: Address, fitted: FittedField, column: Column, id_dtype: str, backend: Backend
) -> list[StoredColumn]:
    """Encode `column` as the field's `values` and `present`."""
    values, present = fitted.encoder.encode(column, backend)
    dtype = np.dtype(id_dtype) if isinstance(fitted.encoder, IdEncoder) else values.dtype
    return [
        StoredColumn((*address, "values", fitted.field.name), backend.keep(values), dtype),
        StoredColumn((*address, "present", fitted.field.name), backend.keep(present), present.dtype),
    ]

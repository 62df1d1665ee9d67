"""What building an input or a target gives."""

from dataclasses import dataclass, field

import numpy as np

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Array, Backend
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
    address: Address, fitted: FittedField, columns: list[Column], rows: Array | None, id_dtype: str, backend: Backend
) -> list[StoredColumn]:
    """Encode `columns`, put them end to end, and store `rows` of that as the field's `values` and `present`."""
    encoded = [fitted.encoder.encode(column, backend) for column in columns]
    values, present = (backend.xp.concatenate(parts) for parts in zip(*encoded, strict=True))
    if rows is not None:
        values, present = values[rows], present[rows]
    dtype = np.dtype(id_dtype) if isinstance(fitted.encoder, IdEncoder) else values.dtype
    return [
        StoredColumn((*address, "values", fitted.field.name), backend.keep(values), dtype),
        StoredColumn((*address, "present", fitted.field.name), backend.keep(present), present.dtype),
    ]

"""How a field appears in a batch: as the tensors `values` and `present`, and for lists also `value_offsets`.

`event_outputs.py`, `sample_outputs.py` and `lookup_outputs.py` use this for the fields of events, of samples, and of
lookup tables.
"""

from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.output_groups import EventItems, Output, OutputGroup
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Backend
from eventbatch.backend.sources import Elapsed, Source, Stored
from eventbatch.backend.special_ids import IGNORE
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.join.table_rows import TableRows

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)


@dataclass(frozen=True)
class OutputBuilder:
    """Gives the fields of one input or target their keys, dtypes and padding in a batch."""

    batch_key: BatchKey
    """The start of every key, such as `("inputs", "history")`."""
    encoders: Encoders
    id_dtype: str = "int64"
    by_name: bool = True
    """Whether a key ends in its field's name. If not, there is only one field, and `values` itself is its tensor."""

    def key(self, tensor: str, field: Field) -> BatchKey:
        """Return the key of one of a field's tensors, such as `("inputs", "history", "values", "amount")`."""
        if self.by_name:
            return (*self.batch_key, tensor, field.name)
        return (*self.batch_key, tensor)

    def dtype(self, field: Field, values: Array) -> np.dtype:
        """Return the dtype that a field's encoded `values` have in a batch."""
        if field.encoding.gives_ids and not field.is_label:
            return np.dtype(self.id_dtype)
        return np.dtype(values.dtype)

    def field_outputs(self, field: Field, values: Source, present: Source, dtype: np.dtype) -> list[Output]:
        """Return a field's `values` and `present`."""
        fill = IGNORE if field.is_label and field.encoding.gives_ids else 0
        return [
            Output(self.key("values", field), values, dtype, fill=fill, marker_fill=fill),
            Output(self.key("present", field), present, BOOL),
        ]

    def time_delta_outputs(self, field: Field, source: Elapsed, dtype: np.dtype) -> list[Output]:
        """Return the `values` and `present` of an age or a gap."""
        if source.form == "ids":
            dtype = np.dtype(self.id_dtype)
        present = replace(source, form="present", cuts=None)
        return self.field_outputs(field, source, present, dtype)

    def list_group(self, field: Field, items: EventItems, values: Array, present: Array) -> GroupLayout:
        """Return the output group of a field of lists: flat `values` and `present` [items], and `value_offsets`."""
        sources = Stored(values, "piece"), Stored(present, "piece")
        return self.list_group_of_sources(field, items, *sources, self.dtype(field, values))

    def list_group_of_sources(
        self, field: Field, items: EventItems, values: Source, present: Source, dtype: np.dtype
    ) -> GroupLayout:
        outputs = self.field_outputs(field, values, present, dtype)
        grouping = (("offsets", self.key("value_offsets", field)),)
        return GroupLayout(OutputGroup(items, tuple(outputs), grouping=grouping), self.batch_key, "packed")


def source_rows_of(rows: TableRows, backend: Backend) -> Array:
    """Return each row's number in the user's own table, or -1 if it has none."""
    if rows.sources is None:
        return backend.xp.arange(len(rows))
    return rows.sources

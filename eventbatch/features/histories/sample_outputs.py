"""Store the fields that have one value, or one list, for each sample: those of the samples or of their entities.

Single values are gathered for each batch by `cpu_fallback/columns.py` and `gpu/kernels/columns.cu`.
"""

from collections.abc import Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Versions
from eventbatch.backend.device_ragged import take_rows, versions_at
from eventbatch.backend.event_ranges import EventRanges
from eventbatch.backend.output_groups import EventItems, OutputGroup
from eventbatch.backend.placement import BatchKey, StoredColumn
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.history import History
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.histories.outputs import BOOL, OutputBuilder
from eventbatch.features.layouts import Packed
from eventbatch.features.windows import per_id
from eventbatch.join.database import SAMPLES


def store_sample_arrays(batch_key: BatchKey, **arrays: Array) -> FeatureStore:
    """Store arrays of shape [samples] as they are, each under its name."""
    columns = [StoredColumn((*batch_key, name), array, array.dtype) for name, array in arrays.items()]
    return FeatureStore(columns=columns)


def store_sample_fields(builder: OutputBuilder, fields: Sequence[Field]) -> FeatureStore:
    """Encode and store fields of the samples, or of their entities."""
    store = FeatureStore()
    for field in fields:
        if field.per_id:
            tensors = per_id.of_samples(field, builder.encoders)
            columns = [StoredColumn(builder.key(key, field), array, array.dtype) for key, array in tensors.items()]
            store |= FeatureStore(columns=columns)
            continue
        encoded = builder.encoders.final(field, field.table)
        store |= store_encoded_rows(builder, field, encoded, rows_of_samples(field, builder.encoders))
    return store


def store_encoded_rows(builder: OutputBuilder, field: Field, encoded: Encoded, rows: Array) -> FeatureStore:
    """Give sample `i` the value, or the list, that `encoded` has for the row `rows[i]`."""
    if encoded.offsets is not None:
        feature_name = builder.batch_key[1]
        return FeatureStore({f"{feature_name}.{field.name}": _list_history(builder, field, encoded, rows)})
    values = StoredColumn(builder.key("values", field), encoded.values[rows], builder.dtype(field, encoded.values))
    present = StoredColumn(builder.key("present", field), encoded.present[rows], BOOL)
    return FeatureStore(columns=[values, present])


def store_has_label(builder: OutputBuilder, fields: Sequence[Field]) -> FeatureStore:
    """For each field of lists, store `has_label`: whether a sample has a list, even an empty one."""
    columns = []
    for field in fields:
        encoded = builder.encoders.own(field, field.table)
        if encoded.offsets is not None and not field.per_id:
            assert encoded.filled is not None
            columns.append(StoredColumn(builder.key("has_label", field), encoded.filled, BOOL))
    return FeatureStore(columns=columns)


def rows_of_samples(field: Field, encoders: Encoders) -> Array:
    """Return the index of each sample's value among a field's encoded values."""
    database, backend = encoders.database, encoders.backend
    if field.table is SAMPLES:
        rows = backend.xp.arange(len(database.samples))
    else:
        # A keyed table has one row for each entity.
        rows = database.sample_entities(field.table).astype(np.int64)

    versions = encoders.versions(field, field.table)
    if versions is None:
        return rows
    sample_versions = take_rows(versions, rows, backend)
    assert isinstance(sample_versions, Versions)
    return versions_at(sample_versions, database.visible_until, backend)


def _list_history(builder: OutputBuilder, field: Field, encoded: Encoded, rows: Array) -> History:
    """Store a list for each sample as a history of one event, whose items are the elements of the list."""
    backend = builder.encoders.backend
    event_ranges = EventRanges(starts=rows, counts=backend.xp.full(len(rows), 1, np.int64))
    groups = (
        GroupLayout(OutputGroup(), builder.batch_key),
        builder.list_group(field, EventItems(encoded.offsets), encoded.values, encoded.present),
    )
    sizes = HistorySizes.measure(event_ranges, groups, backend)
    # It has no input's name, so no loader gives it another layout.
    return History("", Packed(), event_ranges, sizes, groups, describes_layout=False)

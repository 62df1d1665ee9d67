"""Find from when each id of a field exists, by a catalogue whose key shares that field's encoder."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import run_starts
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.special_ids import FIRST_ID
from eventbatch.encode.fields import Field
from eventbatch.features.inputs.base import BuildContext
from eventbatch.features.inputs.catalogue import ItemInput

_log = logging.getLogger("eventbatch")


def _dated_catalogues(context: BuildContext) -> Iterator[tuple[str, Array, list[Field]]]:
    """For each input whose items have a time, yield its name, when each item became known, and its key's fields."""
    for name, options in context.inputs.items():
        if not (isinstance(options, ItemInput) and options.items):
            continue
        items = options.items_table(context.database)
        if items.visible_from is not None:
            key = context.tables[items.table].key or ()
            fields = [field for field in context.fields[name] if field.use == "items"]
            yield name, items.visible_from, [field for field in fields if field.field_sources[0].column in key]


def dates_of_ids(field: Field, context: BuildContext) -> Array | None:
    """Return when each of the field's ids first stood for an item, or ALWAYS. Return None if no catalogue says."""
    encoders, backend = context.encoders, context.database.backend
    xp = backend.xp
    ids_by_catalogue, known_by_catalogue = [], []
    for _, known, key_fields in _dated_catalogues(context):
        for key_field in key_fields:
            if key_field.key == field.key and not field.encoding.gives_pieces:
                ids = encoders.own(key_field, key_field.table).values
                versions = encoders.versions(key_field, key_field.table)
                ids_by_catalogue.append(ids if versions is None else ids[versions.starts])
                known_by_catalogue.append(known)
    if not ids_by_catalogue:
        return None

    ids, known = xp.concatenate(ids_by_catalogue), xp.concatenate(known_by_catalogue)
    order = backend.argsort(ids, known)
    earliest = order[run_starts(ids[order], backend=backend)]
    dates = xp.full(FIRST_ID + len(encoders.ids(field)), ALWAYS, np.int64)
    dates[ids[earliest]] = known[earliest]
    return dates[FIRST_ID:]


def warn_of_unshared_catalogues(target: str, predicted: Sequence[Field], context: BuildContext) -> None:
    """Warn where items have a time, but nothing ties them to the ids that are drawn."""
    catalogues = {name: key_fields for name, _, key_fields in _dated_catalogues(context)}
    shared = {field.key for fields in catalogues.values() for field in fields} & {field.key for field in predicted}
    if catalogues and not shared:
        _log.warning(
            "targets.%s.negatives: may be items that did not exist yet, as the key of inputs.%s shares no encoder with "
            "the labels. If they are the same items, list that key under `items`, and give both one `encoder`.",
            target,
            next(iter(catalogues)),
        )

"""Labels that share an input's encoder: which of them fitting counts, and two ways in which they go wrong."""

import logging
from collections.abc import Iterator

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.special_ids import UNKNOWN
from eventbatch.encode.encodings import Vocabulary
from eventbatch.encode.fields import Field, sources_of
from eventbatch.encode.transform import Encoders
from eventbatch.encode.visible_rows import VisibleRows
from eventbatch.join.database import SAMPLES, Database
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")


def _shared_labels(spec: ResolvedSpec) -> Iterator[tuple[Field, list[Field]]]:
    """Yield each label with ids that shares its encoder, and the inputs' fields that it shares it with."""
    for label in spec.all_fields:
        if label.is_label and label.space:
            inputs = [field for field in spec.all_fields if field.key == label.key and not field.is_label]
            if inputs:
                yield label, inputs


def labels_to_count(spec: ResolvedSpec, database: Database, fit_rows: Array) -> dict[str, Array]:
    """Fitting sees each row once, and under `cover_labels` a sample's own row may be in a later sample's history too.

    So return, by the place of such a label, each sample's `visible_until`, or NEVER if its label is not to be counted.
    """
    own_rows = database.own_rows
    found = {}
    for label, inputs in _shared_labels(spec):
        source = label.field_sources[0]
        covers_it = isinstance(label.encoding, Vocabulary) and label.encoding.cover_labels
        if own_rows is None or not covers_it or source.table is not SAMPLES:
            continue
        if any((each.table, each.column) == (own_rows.table, source.column) for each in sources_of(inputs)):
            visible_rows = VisibleRows(database, fit_rows)
            is_counted = visible_rows.visible(own_rows.table)[own_rows.rows]
            found[source.place] = database.backend.xp.where(
                is_counted, NEVER, visible_rows.visible_until_of_rows(SAMPLES)
            )
    return found


def warn_of_shared_labels(spec: ResolvedSpec, encoders: Encoders, fit_rows: Array) -> None:
    for label, inputs in _shared_labels(spec):
        _warn_of_other_ids(label, [field for field in inputs if field.space], encoders)
        _warn_of_uncovered(label, encoders, fit_rows)


def _warn_of_other_ids(label: Field, inputs: list[Field], encoders: Encoders) -> None:
    """Tied embeddings would train on the wrong item, and no shape or loss would show it."""
    shifts = [encoders.ids(label).start - encoders.ids(field).start for field in inputs]
    if shifts and 0 not in shifts:
        _log.warning(
            "%s: shares its encoder with %s but not its id space, so a value's id here is %d %s. To score labels with "
            "that input's embeddings, give both one `id_space`.",
            label.place,
            inputs[0].place,
            abs(shifts[0]),
            "lower" if shifts[0] < 0 else "higher",
        )


def _warn_of_uncovered(label: Field, encoders: Encoders, fit_rows: Array) -> None:
    encoding = label.encoding
    if not isinstance(encoding, Vocabulary) or label.table is not SAMPLES or not len(fit_rows):
        return
    if encoding.cover_labels is not None or not encoding.learns or encoding.max_size or encoding.min_count > 1:
        return
    encoded = encoders.own(label, SAMPLES)
    if encoded.offsets is not None or encoders.has_versions(label):
        return
    unknown = encoders.backend.count_true(encoded.values[fit_rows] == UNKNOWN)
    if unknown:
        _log.warning(
            "%s: %d of the fit split's %d labels are -100, as no input that shares the vocabulary shows their value. "
            "Give the vocabulary `cover_labels: true`, or `false` to keep them out.",
            label.place,
            unknown,
            len(fit_rows),
        )

"""Tell the user what the samples turned out like, since a wrong window or table shows there first."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from eventbatch.backend.event_ranges import NEVER
from eventbatch.encode.fields import Field
from eventbatch.features.histories.history import History
from eventbatch.features.targets.future import SampleTarget
from eventbatch.join.database import Database
from eventbatch.join.source_tables import Relations
from eventbatch.join.splits import LastSplit
from eventbatch.load.store import Store
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.censoring import warn_of_censored_events
from eventbatch.pipeline.join import Joined
from eventbatch.pipeline.windows import last_observed
from eventbatch.read.durations import on_clock
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")
_LATE = (
    "tables.%s: ends at %s, and %d of %d cut-offs are later. If no rows are missing, say how far it goes with "
    "`observed_until`."
)
_UNLABELLED = (
    "%s: no sample%s has this label. Its values are missing or unseen, or its window runs into a later split or past "
    "the table's last row. If the table is complete beyond that row, say how far with `observed_until`."
)
_ALIKE = (
    "%s: all labelled samples%s have the same value. Check the label's table and filters. If its event ends an "
    "entity's data, as a death does, use `censored: keep_events`."
)
_TOO_MANY_TO_BE_ALIKE = 50
_ENOUGH_VALUES, _MOSTLY = 20, 0.9

_Rate = Callable[[np.ndarray], str]
"""Describes some samples, which are at least one."""


def warn_of_late_cutoffs(spec: ResolvedSpec, joined: Joined) -> None:
    """A history that stops short of its cut-off looks like an entity that fell silent."""
    database = joined.database
    if database.samples.times is None:
        return
    visible_until = database.backend.download(database.latest_visible_until)
    tables = [(source.aggregate or source).table for source in spec.input_field_sources]
    for name in dict.fromkeys(tables):
        if name is None or not spec.tables[name].has_events:
            continue
        end = last_observed(spec, name, joined.relations)
        late = np.count_nonzero(visible_until > end + _ordinary_pause(spec, name, joined.relations, end))
        if end != NEVER and late and _has_repeated_entity(database, name):
            shown = end if database.clock == "ticks" else np.datetime64(end, database.clock).astype("M8[s]")
            _log.warning(_LATE, name, shown, late, len(visible_until))


def _ordinary_pause(spec: ResolvedSpec, name: str, relations: Relations, end: int) -> int:
    """Return how long after its last row a table may well be complete: a hundredth of its span, up to a day.

    A file that is complete until midnight has its last row some time before, and a cut-off at midnight is no mistake.
    """
    options, table = spec.tables[name], relations[name]
    declares_end = options.observed_until is not None and not options.observed_column
    if declares_end or relations.clock == "ticks":
        return 0
    extremes = table.time_range
    start = -relations.reducer.largest(f"{name} starts, negated", NEVER if extremes is None else -extremes[0])
    return max(0, min((end - start) // 100, on_clock("1d", relations.clock)))


def _has_repeated_entity(database: Database, name: str) -> bool:
    """Tell a stream of events from one date for each entity, such as a birth, which ends early with no row missing."""
    if name not in database.tables:
        # These are the events of items.
        return True
    backend, entities = database.backend, database.tables[name].entities
    owners = entities[backend.xp.flatnonzero(entities >= 0)]
    if len(owners) > database.entity_count_of(name):
        return True
    offsets = backend.find_offsets(owners, database.entity_count_of(name))
    return backend.count_true(offsets[1:] - offsets[:-1] > 1) > 0


def warn_of_unknown(counts: Mapping[str, tuple[int, int]], log: LogOnce) -> None:
    """Warn of fields whose values are nearly all unknown, which usually means that they are spelled in a new way.

    `counts` has each field's numbers of unknown and of all values.
    """
    message = "%s: the fitted state does not know %d of these %d values. Check them."
    for place, (unknown, seen) in counts.items():
        if seen >= _ENOUGH_VALUES and unknown > seen * _MOSTLY:
            log.warning((place, "unknown"), message, place, unknown, seen)


def warn_of_samples(spec: ResolvedSpec, store: Store, *, were_fitted_on: bool) -> None:
    """Warn of empty splits and of useless labels."""
    # Later data may well fill only some of the splits.
    if were_fitted_on:
        for split, size in store.split_sizes.items():
            if not size:
                _log.warning("samples.split: no sample is in %r, so its loader gives no batch.", split)
    split_rule = spec.samples.split if spec.samples else None
    of_sequences = split_rule.first if isinstance(split_rule, LastSplit) and split_rule.one_sequence else None
    _warn_of_useless_labels(store, unlabelled_split=of_sequences)
    warn_of_censored_events(store)


def _warn_of_useless_labels(store: Store, unlabelled_split: str | None) -> None:
    """A loss or a metric over no label is NaN, or silently zero. One over a single value looks perfect."""
    counts, extremes = Counter[tuple[str, str]](), defaultdict[tuple[str, str], set[float]](set)
    for member in store.members:
        for key, count, values in _labels(member, unlabelled_split):
            counts[key] += count
            if values is not None and count:
                extremes[key] |= {values.min(), values.max()}
    for key, count in counts.items():
        if not count:
            _log.warning(_UNLABELLED, *key)
        elif count >= _TOO_MANY_TO_BE_ALIKE and len(extremes[key]) == 1:
            _log.warning(_ALIKE, *key)


def _labels(store: Store, skipped_split: str | None) -> Iterator[tuple[tuple[str, str], int, np.ndarray | None]]:
    """For each label in each split, yield words that name both, how many samples have the label, and their values.

    A label that is a list has no values here.
    """
    columns = {column.batch_key: column.data for column in store.sample_columns if column.batch_key[0] == "targets"}
    for (_, name, key, *field_name), flags in columns.items():
        if key not in ("present", "has_label"):
            continue
        place = ".".join(["targets", name, *field_name])
        present = store.backend.fetch(flags)
        stored_values = columns.get(("targets", name, "values", *field_name))
        values = None if stored_values is None else store.backend.fetch(stored_values)
        for split in store.samples.splits or [None]:
            rows = store.samples.rows(split)
            if not len(rows) or (split is not None and split == skipped_split):
                continue
            # A label with a value for each id has a flag for each too.
            is_labelled = present[rows]
            count = np.count_nonzero(is_labelled if is_labelled.ndim == 1 else is_labelled.any(axis=1))
            of_split = f" of {split!r}" if split else ""
            yield (place, of_split), int(count), None if values is None else values[rows][is_labelled]


def log_rates(spec: ResolvedSpec, store: Store) -> None:
    """For each split: how many histories are empty, how many samples have each label, and its mean."""
    if not _log.isEnabledFor(logging.INFO):
        return
    rates = list(_rates(spec, store))
    for split in store.samples.splits or [None]:
        rows = store.samples.rows(split)
        told = [f"{name}: {rate(rows)}" for name, rate in rates] if len(rows) else []
        _log.info("%s: %s", split or "all", "; ".join([f"{len(rows):,} samples", *told]))


def _rates(spec: ResolvedSpec, store: Store) -> Iterator[tuple[str, _Rate]]:
    """Yield a name and a rate for each history, then for each label, then for each label that is a list."""
    features = store.feature_store.parts
    for name in spec.inputs:
        feature = features.get(name)
        if isinstance(feature, History):
            yield name, partial(_empty_rate, feature.sizes.counts)

    columns = {column.batch_key: column.data for column in store.sample_columns if column.batch_key[0] == "targets"}
    for _, name, key, *field_name in columns:
        if key != "present":
            continue
        fields = [field for field in spec.fields[name] if not field_name or field.name == field_name[0]]
        values = store.backend.fetch(columns["targets", name, "values", *field_name])
        present = store.backend.fetch(columns["targets", name, "present", *field_name])
        yield ".".join([name, *field_name]), partial(_label_rate, fields[-1], values, present)

    for name, target in spec.targets.items():
        if not isinstance(target, SampleTarget):
            continue
        for field in spec.fields[name]:
            feature = features.get(f"{name}.{field.name}")
            if isinstance(feature, History):
                yield f"{name}.{field.name}", partial(_list_rate, feature.sizes.pieces[-1])


def _empty_rate(counts: np.ndarray, rows: np.ndarray) -> str:
    return f"{np.mean(counts[rows] == 0):.1%} empty"


def _list_rate(sizes: np.ndarray, rows: np.ndarray) -> str:
    return f"{np.mean(sizes[rows] > 0):.1%} labelled, {sizes[rows].mean():.4g} values a sample"


def _label_rate(field: Field, values: np.ndarray, present: np.ndarray, rows: np.ndarray) -> str:
    values, present = values[rows], present[rows]
    rate = f"{present.mean() if present.size else 0:.1%} labelled"
    if not present.any():
        return rate
    if field.encoding.gives_ids and not field.per_id:
        return f"{rate}, {np.unique(values[present], return_counts=True)[1].max() / present.sum():.1%} in the top class"
    with np.errstate(all="ignore"):
        return f"{rate}, mean {values[present].mean(dtype=np.float64):.4g}"

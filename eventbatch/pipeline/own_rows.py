"""Apply `earlier_ties` and `one_sequence` to samples that are the rows of an event table."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import run_starts, take_or_missing
from eventbatch.backend.protocol import Backend
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.own_rows import OwnRows, VisibleTies, ranks_if_on_time, ranks_of
from eventbatch.join.sample_options import Samples
from eventbatch.join.splits import LastSplit
from eventbatch.join.table_rows import TableRows
from eventbatch.pipeline.cutoffs import Chooser, Chosen
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")

_Splits = Mapping[str, np.ndarray] | None


def tie_ranks(chooser: Chooser, chosen: Chosen) -> Array | None:
    """Return the rank of each sample's own row, if samples of one time follow each other in the table's order."""
    options = chooser.options
    if not (options.earlier_ties or options.has_sequences):
        return None
    return ranks_of(chooser.tables[options.table or ""], chooser.backend)[chosen.rows]


def without_earlier_training_rows(chooser: Chooser, chosen: Chosen) -> Chosen:
    """With `one_sequence`, keep only each entity's last sample of the first split."""
    split = chooser.options.split
    if not (isinstance(split, LastSplit) and split.one_sequence):
        return chosen
    backend, xp = chooser.backend, chooser.backend.xp
    ranks = tie_ranks(chooser, chosen)
    assert chosen.cutoffs is not None
    assert ranks is not None
    order = backend.argsort(chosen.entities, chosen.cutoffs, ranks)
    entities = chosen.entities[order]
    distance_from_end = xp.searchsorted(entities, entities, "right") - xp.arange(len(order))
    kept = xp.sort(order[distance_from_end <= sum(split.counts.values()) + 1])
    return Chosen(chosen.rows[kept], chosen.entities[kept], chosen.cutoffs[kept])


def find_own_rows(chooser: Chooser, chosen: Chosen, splits: _Splits) -> OwnRows | None:
    """Return the samples' own rows and the ties that they see, if they are rows of an event table."""
    options, backend = chooser.options, chooser.backend
    if not options.are_events:
        return None
    table = options.table or ""
    own_ranks = tie_ranks(chooser, chosen)
    if own_ranks is None:
        return OwnRows(table, chosen.rows)

    rank_stops = own_ranks if options.earlier_ties else backend.xp.zeros(len(own_ranks), np.int64)
    is_sequence = None
    if isinstance(options.split, LastSplit) and options.split.one_sequence:
        assert splits is not None
        is_sequence = backend.xp.zeros(len(own_ranks), np.bool_)
        is_sequence[backend.upload(splits[options.split.first])] = True
        rank_stops = backend.xp.where(is_sequence, own_ranks + 1, rank_stops)
    ties = VisibleTies(table, ranks_if_on_time(chooser.tables[table], backend), rank_stops)
    return OwnRows(table, chosen.rows, ties, is_sequence)


def without_labels_of_sequences(spec: ResolvedSpec, database: Database) -> Database | None:
    """Return the database in which a sample that sees its own row has no label from it, if there are such samples."""
    own_rows, backend, samples = database.own_rows, database.backend, database.samples
    if own_rows is None or own_rows.is_sequence is None:
        return None
    rows = backend.xp.where(own_rows.is_sequence, len(samples), backend.xp.arange(len(samples)))
    columns = dict(samples.columns)
    for source in spec.sources_of(labels=True):
        if source.table is SAMPLES and source.column and not source.aggregate:
            columns[source.column] = take_or_missing(samples.columns[source.column], rows, backend)
    return replace(database, tables=database.tables | {SAMPLES: replace(samples, columns=columns)})


def warn_of_hidden_ties(spec: ResolvedSpec, database: Database, splits: _Splits) -> None:
    """Warn where a history lacks rows that come before the sample's own, only because they have its time."""
    options, own_rows, backend = spec.samples, database.own_rows, database.backend
    if options is None or own_rows is None or not _could_see_ties(options, spec):
        return
    hides_ties = _has_earlier_tie(database.tables[own_rows.table], backend)[own_rows.rows]  # [samples]
    if own_rows.is_sequence is not None:
        hides_ties = hides_ties & ~own_rows.is_sequence
    flags = backend.download(hides_ties)
    if not flags.any():
        return
    by_split = [f"{flags[rows].sum():,} of {len(rows):,} in {name!r}" for name, rows in (splits or {}).items()]
    _log.warning(
        "%s: some samples do not see earlier rows of their own time (%s). Leave-last-out protocols show those rows. "
        "Give `earlier_ties: true` for that, or `false` to keep them hidden.",
        "samples",
        ", ".join(by_split) or f"{flags.sum():,} of {len(flags):,}",
    )


def _could_see_ties(options: Samples, spec: ResolvedSpec) -> bool:
    is_history = any(options.table in part.event_tables for part in spec.inputs.values())
    return is_history and options.earlier_ties is None and not options.offset and not spec.include_cutoff


def _has_earlier_tie(table: TableRows, backend: Backend) -> Array:
    """Flag the rows that come after a row of their entity and time which was known on time."""
    ranks = ranks_if_on_time(table, backend)
    order = backend.argsort(table.entities, table.event_times, ranks)
    is_first = run_starts(table.entities[order], table.event_times[order], backend=backend)
    least_ranks = backend.xp.empty(len(table), np.int64)
    least_ranks[order] = ranks[order[is_first]][backend.xp.cumsum(is_first.astype(np.int64)) - 1]
    flags: Array = least_ranks < ranks_of(table, backend)
    return flags

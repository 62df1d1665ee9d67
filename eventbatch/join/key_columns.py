"""What the names and types of the key columns show, before any row is read."""

import logging
from collections.abc import Iterator

import pyarrow as pa

from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import Readers
from eventbatch.join.table_options import Table
from eventbatch.read.extensions import is_uuid
from eventbatch.read.names import folded
from eventbatch.read.source import Source

_log = logging.getLogger("eventbatch")

_KeyColumn = tuple[Source, str]

_NAMES_OF_ANY_KEY = ("id", "key", "uuid", "index")
"""Many tables have such a column, and each means its own rows by it."""


def spell_uuids_beside_text(readers: Readers) -> None:
    """Have UUIDs read as text wherever they are compared with text, so that the two match."""
    comparisons = [*_entity_columns(readers), *_linked_columns(readers)]
    # A column that becomes text passes that on to those that it is compared with, in no more steps than this.
    pending = comparisons
    for _ in comparisons:
        unchanged = []
        for columns in pending:
            if _mixes_uuids_and_text(columns):
                for source, name in columns:
                    source.spell_uuids(name)
            else:
                unchanged.append(columns)
        if len(unchanged) == len(pending):
            return
        pending = unchanged


def _mixes_uuids_and_text(columns: list[_KeyColumn]) -> bool:
    kinds = {kind for source, name in columns for kind in source.types_of(name)}
    if not any(map(is_uuid, kinds)):
        return False
    is_spelled = any(name in source.spelled_uuids for source, name in columns)
    value_types = {getattr(kind, "value_type", kind) for kind in kinds}
    return is_spelled or bool(value_types & {pa.string(), pa.large_string(), pa.string_view()})


def _entity_columns(readers: Readers) -> Iterator[list[_KeyColumn]]:
    """Group the columns that are matched with one column of the samples: their entity, or a `sample_key`."""
    samples_entity = readers[SAMPLES].options.entity_columns if SAMPLES in readers else ("",)
    groups: dict[str, list[tuple[str | None, str]]] = {}
    for name, reader in readers.items():
        if reader.is_joined:
            sample_key = getattr(reader.options, "sample_key", None) or samples_entity
            for own, of_samples in zip(reader.options.entity_columns, sample_key, strict=True):
                first = [(SAMPLES, of_samples)] if SAMPLES in readers else []
                groups.setdefault(of_samples, [*first]).append((name, own))
    for group in groups.values():
        routes = [readers[table].schema.route(table, column) for table, column in group]
        yield [(readers[route.table].source, route.column) for route in routes]


def _linked_columns(readers: Readers) -> Iterator[list[_KeyColumn]]:
    for name, reader in readers.items():
        for link in sorted(reader.followed):
            hop = reader.schema.hop(name, link)
            for own, other in zip(*reader.schema.ends(hop), strict=True):
                yield [(reader.source, own), (readers[hop.link.table].source, other)]


def warn_of_other_keys(readers: Readers) -> None:
    """Warn of a table whose entity seems to be of another kind than the samples', such as a shop beside users."""
    samples = readers.get(SAMPLES)
    if samples is None:
        return
    (entity,) = samples.options.entity_columns
    own_names = (entity, getattr(samples.options, "id", None), *_NAMES_OF_ANY_KEY)
    other_columns = set(map(folded, samples.source.names)) - {folded(name) for name in own_names if name}

    for reader in readers.values():
        options = reader.options
        if not (reader.is_joined and isinstance(options, Table) and options.entity_column) or options.sample_key:
            continue
        # A table that has the samples' entity too was given another on purpose, as for the payments that a user gets.
        has_both = folded(entity) in map(folded, reader.source.names)
        has_same_files = bool(reader.source.files) and reader.source.files == samples.source.files
        if folded(options.entity_column) in other_columns and not (has_both and has_same_files):
            _log.warning(
                "%s: its %r is matched with the samples' entity, %r, though the samples have a column %r too. "
                "If that is the one to match, add `sample_key: %s` to this table.",
                *(reader.source.place, options.entity_column, entity, options.entity_column, options.entity_column),
            )

"""All of serving that depends only on the state: the spec of the inputs, their readers, and their columns' types."""

import copy
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

import pyarrow as pa

from eventbatch.encode.encodings.vocabulary import VocabularyEncoder
from eventbatch.encode.state import FittedState
from eventbatch.features.inputs.events import EventInput
from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import Readers
from eventbatch.pipeline.how_read import ColumnName, key_columns
from eventbatch.pipeline.serving.inference import InputsOnly, metadata_sources
from eventbatch.read.arrow import TEXT
from eventbatch.read.as_trained import ReadAs
from eventbatch.read.frames import NO_ROWS
from eventbatch.read.source import Source
from eventbatch.spec import Spec
from eventbatch.spec.model import without_paths


def for_requests(spec: Spec) -> Spec:
    """Return the spec under which each of a request's samples is scored, and no file is ever read."""
    spec = without_paths(spec)
    samples = spec.samples and spec.samples.for_serving()
    # A request has too few of a table's rows to count them by key.
    tables = {name: table.model_copy(update={"min_rows": {}}) for name, table in spec.tables.items()}
    return spec.model_copy(update={"tables": tables, "samples": samples})


def metadata_columns(spec: Spec) -> list[str]:
    """List the samples' columns that give their `id` and `passthrough`. A request need not have them."""
    names = (spec.samples.id, *spec.samples.passthrough) if spec.samples else ()
    return [column for name in names if name is not None for column in metadata_sources(spec, name)]


class Plan:
    """Nothing in a plan changes once it is made, so any number of threads can share one.

    Args:
        spec: What `for_requests` gave.
        metadata: Those of the `metadata_columns` that the requests have.
    """

    def __init__(self, spec: Spec, state: FittedState, metadata: Collection[str] = ()) -> None:
        self.inputs = InputsOnly(spec, metadata)
        self.spec = self.inputs.resolved
        self.state = state
        self.readers = self.inputs.open(dict.fromkeys(spec.tables, NO_ROWS), spec.samples and NO_ROWS)
        """Open on tables with no rows. They know which columns and links are read."""

    def readers_of(self, sources: Mapping[str | None, Source]) -> Readers:
        """Return readers that take their rows from these sources."""
        readers = {}
        for name, planned in self.readers.items():
            readers[name] = copy.copy(planned)
            readers[name].source = sources[name]
        return readers

    @cached_property
    def will_draw(self) -> bool:
        """Whether an input reads the samples' random keys. In inference, a history does so only to key its tiles."""
        return any(not isinstance(part, EventInput) or part.stride for part in self.spec.inputs.values())

    @cached_property
    def trained(self) -> dict[str | None, Mapping[str, ReadAs]]:
        """By table, how its columns were read in training, as far as that is known."""
        if not self.state.read:
            return self._trained_by_encoders()
        return {name: self.state.read.get(reader.source.place, {}) for name, reader in self.readers.items()}

    def _trained_by_encoders(self) -> dict[str | None, Mapping[str, ReadAs]]:
        """The first release kept no record of reading. Its encoders show some of it."""
        by_table: dict[str | None, dict[str, ReadAs]] = {name: {} for name in self.readers}
        keys = key_columns(self.spec, self.readers)
        for (table, name), (_, kind, is_inferred) in self._encoded_columns.items():
            if is_inferred:
                by_table[table][name] = ReadAs(TEXT, untyped=True)
            elif kind != TEXT and (table, name) not in keys:
                by_table[table][name] = ReadAs(kind)
        return dict(by_table)

    @cached_property
    def _encoded_columns(self) -> dict[ColumnName, tuple[str, pa.DataType, bool]]:
        """For each column that is encoded or added up: a field's place, the type, and whether that was inferred."""
        found = {}
        for field in self.spec.all_fields:
            for source in field.field_sources:
                encoder = self.state.encoders[field.key]
                if source.aggregate and source.aggregate.column and source.place in self.state.summed:
                    route = self.spec.schema.route(source.aggregate.table, source.aggregate.column)
                    found[route.table, route.column] = source.place, self.state.summed[source.place], False
                elif source.column and not source.aggregate:
                    route = self.spec.schema.route(source.table, source.column)
                    is_inferred = isinstance(encoder, VocabularyEncoder) and encoder.is_inferred
                    found[route.table, route.column] = source.place, encoder.type, is_inferred
        return found

    def place_of(self, table: str | None, column: str) -> str | None:
        """Return the place of a field that encodes a column or adds it up, if any does."""
        field = self._encoded_columns.get((table, column))
        return field and field[0]

    @cached_property
    def required(self) -> dict[str | None, dict[str, str]]:
        """By table, the columns that say whose a row is and when, each with its place in the spec."""
        required: dict[str | None, dict[str, str]] = defaultdict(dict)
        for table, reader in self.readers.items():
            place = reader.source.place
            required[table] |= dict.fromkeys(reader.key, f"{place}.key")
            for key, name in self.spec.schema.structure(table):
                if key in ("entity", "time"):
                    route = self.spec.schema.route(table, name)
                    required[route.table][route.column] = f"{place}.{key}"
        return dict(required)

    @cached_property
    def columns(self) -> dict[str | None, list[str]]:
        """By table, all columns to take from a request. Those of the samples include their metadata."""
        columns = {name: reader.source.wanted for name, reader in self.readers.items()}
        if self.spec.samples:
            metadata = [name for name in (self.spec.samples.id, *self.spec.samples.passthrough) if name is not None]
            stored = [name for name in metadata if name not in self.spec.samples.derive]
            columns[SAMPLES] = list(dict.fromkeys(columns[SAMPLES] + stored))
        return columns

"""Open every source, and find what is wrong with the spec before any long work."""

from collections.abc import Mapping

from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError, choices
from eventbatch.fitting.conversion import for_encoder, for_fitting, values_of
from eventbatch.fitting.state import State
from eventbatch.pipeline.samples import open_samples, with_sample_frame
from eventbatch.pipeline.views import open_views
from eventbatch.pipeline.windows import read_by_windows
from eventbatch.relations.readers import Readers, in_use, open_readers, read_heads
from eventbatch.spec import Spec

__all__ = ["Readers", "check_types", "open_tables"]


def open_tables(spec: Spec, frames: Mapping[str, object], samples: object | None) -> Readers:
    """Check that files and columns exist. Return a reader for the samples and for each table that an input uses."""
    if not isinstance(frames, Mapping):
        raise EventbatchError(f"tables: expected frames by table name, got {type(frames).__name__}.")
    for name in frames:
        if name not in spec.tables:
            raise EventbatchError(f"tables: the spec has no table {name!r} {choices(name, spec.tables)}")
    readers = open_readers(spec._relational_schema, with_sample_frame(spec, frames, samples))
    open_samples(spec, readers)

    for origin in (origin for origin in spec._origins() if origin.table in readers):
        readers[origin.table].use(joined=origin.view is None)
        for column in origin.columns:
            readers[origin.table].want(column, origin.place)
    for name, table in spec.tables.items():
        for key, named in (("ties", table.ties.column), ("group", table.group)):
            if named is not None:
                readers[name].want(named, f"tables.{name}.{key}")
    for name, wanted, place in read_by_windows(spec):
        readers[name].use(joined=True)
        if wanted is not None:
            readers[name].want(wanted, place)
    open_views(spec, readers)
    return in_use(readers)


def check_types(spec: Spec, readers: Readers, state: State, backend: Backend) -> None:
    """Put the first rows of each table through the same conversions as the whole will get."""
    heads = read_heads(readers, backend)
    for field in spec._every_field():
        read = [origin for origin in field.origins if not origin.aggregate]
        uses = [(o, values_of(heads[o.table][o.column])) for o in read if o.column in heads[o.table]]
        if encoder := state.encoders.get(field.key):
            for origin, column in uses:
                for_encoder(origin, column, encoder, backend)
        elif uses:
            for_fitting(uses, backend)

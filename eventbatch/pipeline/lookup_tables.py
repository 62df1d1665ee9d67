"""Read, and fit on, the whole tables that graphs and catalogues take their rows from."""

from eventbatch.join.lookup_tables import LookupName, LookupRequest, LookupTable
from eventbatch.join.make_lookup_tables import make_lookup_table
from eventbatch.join.readers import Readers
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.second_keys import events_of_items
from eventbatch.spec.resolved import ResolvedSpec


def lookup_requests(spec: ResolvedSpec) -> dict[LookupName, list[LookupRequest]]:
    """Return what the inputs ask of each lookup table."""
    requests: dict[LookupName, list[LookupRequest]] = {}
    for feature in spec.inputs.values():
        for request in feature.lookup_tables(spec.tables):
            requests.setdefault((request.table, request.kind), []).append(request)
    return requests


def open_lookup_tables(spec: ResolvedSpec, readers: Readers) -> None:
    """Tell the readers which tables and links the lookups need."""
    for requests in lookup_requests(spec).values():
        for request in requests:
            # With no samples table, the roots are the samples.
            readers[request.table].use(joined=request.is_root and spec.samples is None)
            for link in request.links:
                readers[request.table].want_link(link)


def make_lookup_tables(spec: ResolvedSpec, relations: Relations) -> dict[LookupName, LookupTable]:
    """Make each lookup table, with the columns that fields read from it."""
    lookup_tables = {}
    for name, requests in lookup_requests(spec).items():
        table, kind = name
        if kind == "events":
            lookup_tables[name] = events_of_items(spec, table, relations[table])
            continue
        sources = [source for source in spec.field_sources if source.lookup_name == name]
        columns = dict.fromkeys(column for source in sources for column in source.columns)
        lookup_tables[name] = make_lookup_table(relations[table], requests, columns)
    return lookup_tables

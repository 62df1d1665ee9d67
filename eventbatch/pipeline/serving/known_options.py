"""The options whose meaning for serving has been worked out.

`requirements` and `encode_many` must know how far each option reaches: to earlier rows, to other tables, or to other
entities. An option that is not listed here is taken to reach anywhere. So a new one is safe until it is added.
"""

import dataclasses
from collections.abc import Collection, Iterator

from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.features.inputs.base import Input
from eventbatch.join.database import SAMPLES
from eventbatch.join.schema import place_of
from eventbatch.options import Options
from eventbatch.read.options import SourceOptions
from eventbatch.spec import Spec

_OF_THE_SPEC = {"tables", "samples", "include_cutoff", "inputs_until", "fit_split", "encoders", "id_spaces", "pinned"}
_OF_THE_SPEC |= {"inputs", "targets"}
_OF_ANY_SOURCE = {*SourceOptions.model_fields, "entity", "links", "where", "derive"}
_OF_A_TABLE = _OF_ANY_SOURCE | {"key", "recorded", "delay", "ties", "group", "observed_until", "sample_key"}
_OF_A_TABLE |= {"static_rows"}
_OF_THE_SAMPLES = _OF_ANY_SOURCE | {"offset", "id", "passthrough"}
_OF_A_LINK = {"table", "columns", "as_of", "many"}

_OF_ANY_INPUT = {"kind", "extras", "id_dtype", "id_space", "layout"}
_OF_A_HISTORY = {"events", "window", "limits", "max_events", "keep", "stride", "order", "follows", "entity", "sample"}
_OF_TOKENS = {"missing", "max_tokens", "max_event_tokens", "keep_event_tokens", "columns", "field_id_space", "markers"}
_OF_TOKENS |= {"first_only", "token_layout", "top_k", "required", "vocabulary", "gap_token"}
_OF_WHOLE_TABLES = {"items", "given", "sample", "negatives", "seen", "root", "root_column", "nodes", "hops", "pick"}

KINDS_OF_HISTORY = ("tokens", "columns", "nested", "composite")
_KINDS_OF_WHOLE_TABLES = ("catalogue", "candidates", "graph")

_OF_AN_AGGREGATE = {"kind", "table", "column", "window", "unit", "if_empty", "gap", "where"}


def unknown_options(spec: Spec) -> Iterator[str]:
    """Yield the place of each option that might bring in other tables or entities, for all that is known here."""
    yield from _unknown_keys(spec, _OF_THE_SPEC)
    for name, options in [*spec.tables.items(), (SAMPLES, spec.samples)]:
        if options is None:
            continue
        known = _OF_THE_SAMPLES if name is SAMPLES else _OF_A_TABLE
        yield from (f"{place_of(name)}.{key}" for key in _unknown_keys(options, known))
        for link_name, link in options.links.items():
            yield from (f"{place_of(name)}.links.{link_name}.{key}" for key in _unknown_keys(link, _OF_A_LINK))
    for name, part in spec.inputs.items():
        if part.kind in _KINDS_OF_WHOLE_TABLES:
            yield from (f"inputs.{name}.{key}" for key in _unknown_keys(part, _OF_ANY_INPUT | _OF_WHOLE_TABLES))
        elif part.kind not in KINDS_OF_HISTORY:
            yield f"inputs.{name}.kind"


def is_known_history(part: Input) -> bool:
    """If not, the input may use any of its entity's rows."""
    return not _unknown_keys(part, _OF_ANY_INPUT | _OF_A_HISTORY | _OF_TOKENS)


def is_known_aggregate(aggregate: Aggregate) -> bool:
    """If not, the aggregate may use any of its entity's rows."""
    others = [field for field in dataclasses.fields(aggregate) if field.name not in _OF_AN_AGGREGATE]
    return all(getattr(aggregate, field.name) == field.default for field in others)


def _unknown_keys(options: Options, known: Collection[str]) -> list[str]:
    """List the keys that are not `known`, and do not have their defaults."""
    fields = {key: field for key, field in type(options).model_fields.items() if key not in known}
    return [key for key in fields if getattr(options, key) != fields[key].get_default(call_default_factory=True)]

"""The first estimate of the memory that preparing some rows takes, which goes by the sizes of the files alone.

It decides which shard an entity is in, so it must not change for a spec that a release could prepare. Where it is far
too low, `splitting.py` corrects it.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from eventbatch.devices import open_backend
from eventbatch.encode.encodings import Text
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.errors import at
from eventbatch.features.inputs.events import event_inputs
from eventbatch.features.targets import TimeToEvent
from eventbatch.features.windows.per_id import BYTES_PER_CELL
from eventbatch.join.database import SAMPLES
from eventbatch.join.splits import Split
from eventbatch.pipeline.sharded.chunk_statistics import LEAST_HASHES
from eventbatch.pipeline.sharded.key_hashes import HASHES
from eventbatch.read import durations
from eventbatch.read.clock import Clock
from eventbatch.read.time_literals import moment_on_clock
from eventbatch.spec.resolved import ResolvedSpec

Run = Mapping[str, Any]
"""What `chunk_statistics.py` records of some rows: their bytes, the sizes of text and lists, and the least hashes."""

# These costs are in bytes, at the peak of a build.
_PER_ROW, _PER_FIELD, _PER_SAMPLE, _PER_KEPT_EVENT = 64, 20, 200, 48
_PER_STORED_BYTE, _PER_EXPANDED_BYTE, _PER_DISTINCT_TEXT = 2, 16, 160
_USUAL_HISTORY = 512

_USUAL_ID_COUNT = 256


def _sources_in_table(spec: ResolvedSpec, table: str | None) -> list[FieldSource]:
    """List the field sources that read this table, directly or through an aggregate."""
    return [source for source in spec.field_sources if table in (source.table, (source.aggregate or source).table)]


def _cost_per_window(fields: Sequence[Field]) -> int:
    """Estimate the cost of the fields that have a value for each id. How many ids there are is not yet known."""
    cost = 0
    for field in fields:
        if field.per_id:
            options = vars(field.encoding)
            stated = len(options.get("values") or ()) or options.get("max_size") or options.get("bins")
            cost += BYTES_PER_CELL * (stated or options.get("size") or _USUAL_ID_COUNT)
    return cost


def _cost_of_event_labels(spec: ResolvedSpec, table: str | None) -> int:
    """Estimate what the `time_to_event` targets cost for each of a table's rows."""
    cost = 0
    for name, target in spec.targets.items():
        if isinstance(target, TimeToEvent) and table in spec.inputs[target.input].event_tables:
            cost += _cost_per_window(spec.fields[name]) or BYTES_PER_CELL
    return cost


def _cost_per_sample(spec: ResolvedSpec) -> int:
    cost = _PER_SAMPLE * len(spec.components) + _PER_FIELD * len(_sources_in_table(spec, SAMPLES))
    for name, component in spec.components.items():
        if not isinstance(component, TimeToEvent):
            cost += _cost_per_window(spec.fields[name])
    return cost + _cost_of_time_deltas(spec)


def _cost_of_time_deltas(spec: ResolvedSpec) -> int:
    cost = 0
    for name, event_input in event_inputs(spec.inputs).items():
        # Ages and gaps are fitted on every kept event of every sample.
        if any(field.time_delta and field.encoding.learns for field in spec.fields[name]):
            cost += _PER_KEPT_EVENT * (event_input.chooser(spec.inputs).max_events or _USUAL_HISTORY)
    return cost


def _estimate_entities(runs: Sequence[Run]) -> float:
    """Estimate the number of entities. Hashes are uniform, so the more there are, the closer the least lie to 0."""
    least = np.unique(np.concatenate([run["least"] for run in runs]))[:LEAST_HASHES]
    if len(least) < LEAST_HASHES:
        return len(least)
    return LEAST_HASHES * HASHES / float(least[-1])


def cutoffs_of_an_entity(spec: ResolvedSpec) -> int:
    options = spec.samples
    if options is None:
        return 1
    if options.random:
        # An entity has this many in each period of a split by time.
        return options.random * (len(options.split.names) if isinstance(options.split, Split) else 1)
    if options.start is None or options.end is None:
        return len(options.at)
    clock: Clock = "ticks" if spec.counts_ticks else "us"
    moment = partial(moment_on_clock, zoned_as=options, clock=clock, backend=open_backend("cpu"))
    with at("samples"):
        span = max(moment(options.end) - moment(options.start), 0)
        return span // durations.on_clock(options.every or 1, clock) + 1


def _samples_per_row(runs: Sequence[Run], spec: ResolvedSpec, table: str | None) -> float:
    if spec.samples and spec.samples.table != table:
        return 0
    if spec.samples and not spec.samples.is_scheduled:
        return 1
    return float(cutoffs_of_an_entity(spec) * _estimate_entities(runs) / sum(run["rows"] for run in runs))


def costs_of(runs: Sequence[Run], spec: ResolvedSpec, table: str | None) -> list[float]:
    """Estimate the bytes that preparing each of a table's runs takes."""
    if not runs:
        return []
    sources = _sources_in_table(spec, table)
    per_row = _PER_ROW + _PER_FIELD * len(sources) + _cost_per_sample(spec) * _samples_per_row(runs, spec, table)
    per_row += _cost_of_event_labels(spec, table)

    def cost(run: Run) -> float:
        text = _expanded_size(run, sources) * _PER_EXPANDED_BYTE + run["distinct"] * _PER_DISTINCT_TEXT
        return float(run["rows"] * per_row + run["bytes"] * _PER_STORED_BYTE + text)

    return [cost(run) for run in runs]


def guessed_cost(runs: Sequence[Run], spec: ResolvedSpec, table: str | None) -> float:
    """Return the part of `costs_of` that is a guess: for the values of text and lists, and for ages and gaps."""
    if not runs:
        return 0.0
    sources = _sources_in_table(spec, table)
    samples = _samples_per_row(runs, spec, table) * sum(run["rows"] for run in runs)
    expanded = sum(_expanded_size(run, sources) for run in runs)
    return float(expanded * _PER_EXPANDED_BYTE + samples * _cost_of_time_deltas(spec))


def _expanded_size(run: Run, sources: Sequence[FieldSource]) -> int:
    """Tokenized text and lists expand into many values for each row."""
    text = sum(run["text"].get(source.column, 0) for source in sources if isinstance(source.encoding, Text))
    return int(text + sum(run["lists"].get(source.column, 0) // 4 for source in sources))

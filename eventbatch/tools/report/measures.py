"""Measure a spec's dataset. What a dataset does not keep is found by preparing a variant of the spec."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch._dataset_state import resolved_spec_of, store_of
from eventbatch._prepare import prepare
from eventbatch.backend.device_tree import device_arrays
from eventbatch.backend.randomness import order_of, random_words
from eventbatch.dataset import Dataset
from eventbatch.devices import open_backend
from eventbatch.features.base import Sizing
from eventbatch.features.inputs.base import Input
from eventbatch.features.inputs.events import event_inputs
from eventbatch.features.layouts import Padded, Rows
from eventbatch.features.layouts.base import Layout
from eventbatch.join.source_tables import Relations
from eventbatch.load.options import Batching
from eventbatch.load.plan import plan_epoch
from eventbatch.pipeline.open import open_tables
from eventbatch.preview.text import collected_warnings
from eventbatch.read.clock import Clock
from eventbatch.spec import Spec
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.tools.report.rates import ValueCounts, count_values, for_counting

_CAPS = ("limits", "max_events", "max_tokens", "max_event_tokens", "keep_event_tokens", "keep")
"""The options of an input that truncate its histories."""
_MAX_TOKEN_BUDGET = 2**31 - 1


@dataclass(frozen=True)
class Padding:
    """The padding in one epoch, under one choice of layout and loader options."""

    choice: str
    batches: int
    share: float


@dataclass(frozen=True)
class Measures:
    device: str
    clock: Clock
    splits: dict[str | None, np.ndarray]
    """The positions of each split's samples. With no splits, all are under None."""
    lengths: dict[str, np.ndarray]
    """For each input of events, each sample's length."""
    uncapped: dict[str, np.ndarray]
    """The lengths that the inputs with a cap would have without it."""
    padding: dict[str, list[Padding]]
    times: dict[str, np.ndarray]
    """For each table with a time, the times of its rows."""
    cutoffs: np.ndarray | None
    rates: dict[str, dict[str | None, ValueCounts]]
    """By field, and then by split."""
    rows: dict[str, int]
    """The number of rows in each table."""
    left_out: dict[str, dict[str, int]]
    memory: dict[str, int]
    """The bytes on the device, by input or target."""
    warnings: list[str]


def measure(spec: Spec, *, device: str, batch_size: int) -> Measures:
    Batching(batch_size=batch_size)  # This rejects a bad size before the long work.
    with collected_warnings() as warnings, prepare(spec, device=device) as data:
        splits = _positions_by_split(data)
        fit_splits = resolved_spec_of(data).fit_splits or [None]
        fit_positions = np.unique(np.concatenate([splits[name] for name in fit_splits]))
        cutoffs = data.column("cutoff")
        lengths = {}
        padding = {}
        for name, sequences in store_of(data).sequences.items():
            lengths[name] = data.lengths(name)
            fit_lengths = lengths[name][fit_positions]
            padding[name] = list(_padding_by_choice(fit_lengths, sequences.layout, batch_size))
        memory = _memory_by_component(data)

    # The variants' warnings would repeat the spec's own, or be about the variants, so they are dropped.
    with collected_warnings():
        uncapped = _uncapped_lengths(data, list(lengths))
        longest = max((int(input_lengths.max()) for input_lengths in lengths.values()), default=0)
        with prepare(for_counting(spec), device=data.device) as unmasked:
            rates = count_values(unmasked, longest)
        rows, times = _read_tables(resolved_spec_of(data), data.fitted.clock)

    return Measures(
        device=data.device,
        clock=data.fitted.clock,
        splits=splits,
        lengths=lengths,
        uncapped=uncapped,
        padding=padding,
        times=times,
        cutoffs=None if cutoffs.null_count else cutoffs.cast(pa.int64()).to_numpy(),
        rates=rates,
        rows=rows,
        left_out=data.left_out,
        memory=memory,
        warnings=warnings,
    )


def _positions_by_split(data: Dataset) -> dict[str | None, np.ndarray]:
    if not data.splits:
        return {None: np.arange(len(data))}
    split_of_sample = data.column("split").to_numpy()
    return {name: np.flatnonzero(split_of_sample == name) for name, count in data.splits.items() if count}


def _uncapped_lengths(data: Dataset, names: list[str]) -> dict[str, np.ndarray]:
    """Prepare the spec again with no caps, and return the lengths of those of the named inputs that had one."""
    inputs: dict[str, Input] = dict(data.spec.inputs)
    for name, options in event_inputs(data.spec.inputs).items():
        # An input with a stride loses nothing to `max_events`, and its caps decide how many samples there are.
        if options.stride:
            continue
        fields = type(options).model_fields
        defaults = {key: fields[key].get_default(call_default_factory=True) for key in _CAPS if key in fields}
        inputs[name] = options.model_copy(update=defaults)

    capped = []
    for name in names:
        chooses_events = inputs[name].leader or name
        if inputs[chooses_events] != data.spec.inputs[chooses_events]:
            capped.append(name)
    if not capped:
        return {}

    uncapped_spec = data.spec.model_copy(update={"inputs": inputs})
    with prepare(uncapped_spec, fitted=data.fitted, device=data.device) as uncapped:
        return {name: uncapped.lengths(name) for name in capped}


def _padding_by_choice(lengths: np.ndarray, own_layout: Layout, batch_size: int) -> Iterator[Padding]:
    """Plan one shuffled epoch under each layout, with a batch size or a token budget, bucketed or not."""
    layouts: dict[str, Layout] = {"padded": own_layout if isinstance(own_layout, Padded) else Padded()}
    if isinstance(own_layout, Rows):
        layouts["rows"] = own_layout

    shuffled_rows = order_of(random_words(np.uint64(0), len(lengths)))
    for name, layout in layouts.items():
        if layout.longest and lengths.max() > layout.longest:
            continue
        # The budget gives a batch as many real slots as `batch_size` does, and fits the longest sample.
        budget = max(round(batch_size * lengths.mean()), int(layout.slots_alone(lengths).max()), 1)
        for key, size in (("batch_size", batch_size), ("max_tokens", min(budget, _MAX_TOKEN_BUDGET))):
            for bucket in (False, True):
                choice = f"{name}, {key}={size}, bucket=True" if bucket else f"{name}, {key}={size}"
                batching = Batching.model_validate({key: size, "bucket": bucket, "shuffle": True})
                yield _measure_padding(choice, shuffled_rows, lengths, layout, batching)
    yield Padding(f"packed, batch_size={batch_size}", math.ceil(len(lengths) / batch_size), 0)


def _measure_padding(
    choice: str, shuffled_rows: np.ndarray, lengths: np.ndarray, layout: Layout, batching: Batching
) -> Padding:
    plan = plan_epoch(shuffled_rows, Sizing(lengths, layout), batching, 0, open_backend("cpu"))
    slots_per_batch = layout.place(lengths[plan.rows], plan.offsets)[0]
    slots = int(slots_per_batch.sum())
    share = 1 - int(lengths.sum()) / slots if slots else 0
    return Padding(choice, len(plan), share)


def _read_tables(spec: ResolvedSpec, clock: Clock) -> tuple[dict[str, int], dict[str, np.ndarray]]:
    """Return each table's number of rows, and the times of the rows that are not left out."""
    readers = open_tables(spec, {}, None)
    relations = Relations(readers, open_backend("cpu"), clock, spec.counts_ticks, spec.include_cutoff)
    rows = {}
    times = {}
    for name, table in relations.tables.items():
        rows[name or "samples"] = len(table)
        if name and table.times is not None:
            times[name] = table.times[table.kept]
    return rows, times


def _memory_by_component(data: Dataset) -> dict[str, int]:
    """Return the bytes of each input and target. An array that several share counts for the first."""
    feature_store = store_of(data).feature_store
    components = resolved_spec_of(data).components
    stored: list[tuple[str, object]] = list(feature_store.parts.items())
    stored += [(column.batch_key[1], column) for column in feature_store.columns]

    sizes: dict[str, int] = {}
    counted_arrays: set[int] = set()
    for name, feature in stored:
        arrays = [array for array in device_arrays(feature) if id(array) not in counted_arrays]
        counted_arrays.update(id(array) for array in arrays)
        # A component may store further features as `NAME.SUFFIX`. Whatever else there is belongs to the samples.
        owner = name if name in components else name.rpartition(".")[0] or "samples"
        sizes[owner] = sizes.get(owner, 0) + sum(array.nbytes for array in arrays)
    return sizes

"""Test a spec and its data for leaks: take away some samples' future, and see whether their inputs change."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from eventbatch._dataset_state import resolved_spec_of
from eventbatch._prepare import prepare
from eventbatch.batch import Batch, leaves_of
from eventbatch.dataset import Dataset
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError, counted
from eventbatch.fitted import Fitted
from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import naming_files
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.inputs_until import end_of_inputs
from eventbatch.pipeline.open import open_tables
from eventbatch.preview.text import visible
from eventbatch.read.frames import NO_ROWS
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.tools.audit.future_rows import Frames, HostTables
from eventbatch.tools.audit.spec_variants import for_frames, without_labels
from eventbatch.tools.audit.suspects import find_suspects

_NOT_COMPARED = {"source_rows", "max_seqlen"}
"""Row numbers move when rows are deleted, and `max_seqlen` is only an upper bound."""
_MAX_TENSORS_NAMED = 3


@dataclass(repr=False)
class Audit:
    """This is what `audit` found. Print it for a report."""

    samples: int = 0
    """This many samples were tested."""
    hidden_rows: int = 0
    """This many rows were deleted, and scrambled, summed over the cut-offs."""
    leaks: list[str] = field(default_factory=list)
    """Each line names a tensor that changed with rows which its sample cannot know."""
    suspects: list[str] = field(default_factory=list)
    """Each line names something in the spec or the data that looks like a leak, but that the test cannot prove."""

    def __repr__(self) -> str:
        lines = [f"LEAK     {leak}" for leak in self.leaks]
        lines += [f"suspect  {suspect}" for suspect in self.suspects]
        done = f"Rebuilt {counted(self.samples, 'sample')}"
        if self.samples:
            done += f" with {counted(self.hidden_rows, 'future row')} deleted, then scrambled"
        lines.append(f"{done}: {counted(len(self.leaks), 'leak')}, {counted(len(self.suspects), 'suspect')}.")
        return "\n".join(visible(line) for line in lines)


@dataclass(frozen=True)
class _Probe:
    """A sample to test, named in a way that also finds it in a rebuilt dataset.

    Several samples may share an entity and a cut-off, and their random choices depend on their order. This is the
    last of the first `count` such samples.
    """

    entity: pa.Scalar
    cutoff: pa.Scalar
    count: int

    def positions(self, data: Dataset) -> np.ndarray:
        """Return the positions of those first `count` samples, or of as many as the dataset has."""
        keys = data.column("entity_id")
        if keys.type == self.entity.type:
            has_entity = pc.equal(keys, self.entity)
        else:
            # Without the other entities, a CSV file's keys may have been read as integers.
            has_entity = pc.equal(keys.cast("string"), str(self.entity))
        has_cutoff = pc.equal(data.column("cutoff"), self.cutoff)
        return np.flatnonzero(pc.and_(has_entity, has_cutoff).to_numpy())[: self.count]

    def __str__(self) -> str:
        return f"entity {self.entity.as_py()!r} at {self.cutoff.cast('string')}"


def audit(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    *,
    tables: Mapping[str, object] | None = None,
    samples: object | None = None,
    count: int = 20,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Audit:
    """Test for leaks: rebuild some samples without the rows that they cannot know, and see whether an input changes.

    Args:
        spec: Give a YAML or JSON file, a dict, or a `Spec`.
        tables: These frames, by table name, are read in place of the tables' paths.
        samples: This frame is read in place of the samples' path.
        count: This many random samples are tested.
        seed: This chooses the samples, and how their future is scrambled.
        device: The work is done on this device, as in `prepare`.
    """
    if count < 1 or seed < 0:
        raise EventbatchError(f"an audit needs at least one sample and a seed from 0, got {count} and {seed}.")
    spec = Spec.load(spec)
    resolved = resolve(spec)
    rng = np.random.default_rng(seed)

    # The sources are read once. Every dataset below is prepared from these frames.
    readers = open_tables(resolved, {} if tables is None else tables, samples)
    relations = Relations(readers, open_backend("cpu"), None, resolved.counts_ticks, spec.include_cutoff)
    with naming_files(readers):
        host_tables = HostTables(resolved, relations)
        data = _prepare_frames(for_frames(spec), host_tables.frames, None, device)

    cutoffs = data.column("cutoff")
    probes = [] if cutoffs.null_count else _choose_probes(data, count, rng)
    inputs_spec = without_labels(data.spec, [probe.cutoff.as_py() for probe in probes])
    result = Audit(len(probes))
    with _without_warnings():
        input_tables = _tables_read_by(inputs_spec, has_samples_frame=SAMPLES in host_tables.frames)
        earliest_cutoff = pc.min(cutoffs.cast("int64")).as_py()
        result.suspects = find_suspects(data, relations, input_tables, earliest_cutoff)
        data.close()
        if probes:
            original = _prepare_frames(inputs_spec, host_tables.frames, data.fitted, data.device)
            for cutoff in dict.fromkeys(probe.cutoff for probe in probes):
                at_cutoff = [probe for probe in probes if probe.cutoff == cutoff]
                _test_cutoff(original, at_cutoff, host_tables, rng, result)
    return result


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Silence the log. Tables with no future cause warnings that say nothing of the real data."""
    logger = logging.getLogger("eventbatch")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _prepare_frames(spec: Spec, frames: Frames, fitted: Fitted | None, device: str | torch.device) -> Dataset:
    tables = {name: frames.get(name, NO_ROWS) for name in spec.tables}
    return prepare(spec, tables=tables, samples=frames.get(SAMPLES), fitted=fitted, device=device)


def _tables_read_by(spec: Spec, *, has_samples_frame: bool) -> set[str | None]:
    """Open the spec on empty frames, to see which tables it needs."""
    samples = NO_ROWS if has_samples_frame else None
    return set(open_tables(resolve(spec), dict.fromkeys(spec.tables, NO_ROWS), samples))


def _choose_probes(data: Dataset, count: int, rng: np.random.Generator) -> list[_Probe]:
    entities = data.column("entity_id")
    cutoffs = data.column("cutoff")
    has_random_cutoffs = data.spec.samples and data.spec.samples.random
    probes = []
    for position in np.sort(rng.choice(len(data), min(count, len(data)), replace=False)):
        entity, cutoff = entities[position], cutoffs[position]
        if has_random_cutoffs:
            # Such samples are rebuilt from a fixed schedule, which has one for each entity and cut-off.
            ordinal = 1
        else:
            alike = _Probe(entity, cutoff, len(data)).positions(data)
            ordinal = int((alike <= position).sum())
        probes.append(_Probe(entity, cutoff, ordinal))
    return probes


def _test_cutoff(
    original: Dataset, probes: list[_Probe], host_tables: HostTables, rng: np.random.Generator, result: Audit
) -> None:
    """Rebuild the samples of one cut-off without its future, and add the findings to `result`."""
    spec = original.spec
    positions = {probe: probe.positions(original) for probe in probes}
    if spec.samples and spec.samples.is_scheduled:
        sample_rows = np.zeros(0, np.int64)
    else:
        sample_rows = original.column("sample_index").to_numpy()[np.concatenate(list(positions.values()))]

    cutoff = probes[0].cutoff.cast("int64").as_py()
    visible_until = cutoff if spec.include_cutoff else cutoff - 1
    end = end_of_inputs(resolved_spec_of(original), original.fitted.clock, open_backend("cpu"))
    samples = spec.samples
    # The rows that choose the samples are no inputs, and may lie after `inputs_until`.
    if end is not None and samples and not (samples.active or samples.where or samples.is_scheduled):
        visible_until = min(visible_until, end)
    entities = pa.array([probe.entity for probe in positions]).unique()
    tables = host_tables.split_at(visible_until, entities, sample_rows)
    result.hidden_rows += sum(int(table.is_future.sum()) for table in tables.values())

    variants = {
        "deleted": {name: table.with_future_deleted() for name, table in tables.items()},
        "scrambled": {name: table.with_future_scrambled(rng) for name, table in tables.items()},
    }
    for how, frames in variants.items():
        try:
            rebuilt = _prepare_frames(spec, frames, original.fitted, original.device)
        except EventbatchError as error:
            result.suspects.append(f"{probes[0]}: cannot be verified with the future {how}: {error}")
            continue
        for probe, before in positions.items():
            after = probe.positions(rebuilt)
            if len(after) < len(before):
                change = "the sample, which was chosen by what happened later, disappears"
            else:
                change = _describe_change(original[before[-1]], rebuilt[after[-1]])
            if change:
                result.leaks.append(f"{probe}: {change} when the future is {how}.")


def _describe_change(original: Batch, rebuilt: Batch) -> str:
    """Name the input tensors that differ, or return "" if none does."""
    before = _input_bits(original)
    after = _input_bits(rebuilt)
    changed = [name for name in before if before[name] != after[name]]
    if not changed:
        return ""
    if len(changed) == 1:
        return f"{changed[0]} changes"
    names = ", ".join(changed[:_MAX_TENSORS_NAMED])
    if len(changed) > _MAX_TENSORS_NAMED:
        names += f" and {len(changed) - _MAX_TENSORS_NAMED} more"
    return f"{names} change"


def _input_bits(batch: Batch) -> dict[str, object]:
    """Return the inputs' content by name. Padding is left out, as a nested input pads to the widest event of all."""
    leaves, _ = leaves_of(batch)
    bits: dict[str, object] = {}
    for key, leaf in leaves.items():
        if key[0] != "inputs" or _NOT_COMPARED.intersection(key):
            continue
        name = ".".join(key)
        if not isinstance(leaf, torch.Tensor):
            bits[name] = leaf
            continue
        # NumPy does the indexing, because torch's may not support wide unsigned dtypes on CUDA.
        values = leaf.cpu().numpy()
        valid = leaves.get((*key[:-1], "valid"))
        if isinstance(valid, torch.Tensor) and valid.shape == leaf.shape:
            values = values[valid.cpu().numpy()]
        bits[name] = (values.shape, values.tobytes())
    return bits

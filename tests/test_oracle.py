"""Both backends against the naive definition, on seeded random tables and specs."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.helpers import by_sample, plain, whole
from tests.oracle import Oracle, expected_batch
from tests.random_cases import random_case, random_row


def flat(node, address=()):
    if not isinstance(node, dict):
        return {address: node}
    return {key: leaf for name, child in node.items() for key, leaf in flat(child, (*address, name)).items()}


def splits_of(case):
    return sorted({sample.get("split") for sample in case.samples or [{}]})


def real_slots(case, data, **options):
    """Return each sample's outputs without any padding, by its row."""
    found = {}
    for split in splits_of(case):
        for batch in data.loader(split, **{"batch_size": 5, "epoch": 0, **options}):
            rows = batch.metadata["sample_index"].tolist()
            for (name, *key), tensor in flat(batch.inputs | batch.targets).items():
                if key[0] in ("ids", "labels", "values", "present", "table"):
                    layout = batch.inputs.get(case.spec["targets"].get(name, {}).get("input", name), {})
                    values = by_sample(layout, tensor) if "lengths" in layout else tensor.tolist()
                    for row, value in zip(rows, values, strict=True):
                        found.setdefault(row, {})[name, *key] = value
    return found


@pytest.mark.parametrize("seed", range(120))
def test_every_output_is_what_the_oracle_says(seed, device, tmp_path):
    case = random_case(seed)
    oracle = Oracle(case.spec, case.tables, case.samples)
    data = case.prepare(device, form=("arrow", "parquet", "csv")[seed % 3], folder=tmp_path)
    assert len(data) == len(oracle.samples)
    for split in splits_of(case):
        loader = data.loader(split, batch_size=(1, 4, 100, 7)[seed % 4], shuffle=seed % 2 == 1, seed=seed)
        loader.set_epoch(seed % 5)
        seen = []
        for batch in loader:
            rows = batch.metadata["sample_index"].tolist()
            seen += rows
            expected, found = expected_batch(oracle, rows, seed, seed % 5), flat(batch.inputs | batch.targets)
            assert found.keys() == expected.keys()
            for address, value in found.items():
                if getattr(value, "dtype", None) == torch.float32:
                    np.testing.assert_allclose(value.cpu(), expected[address], rtol=1e-6, err_msg=str(address))
                else:
                    assert plain(value) == expected[address], address
        wanted = [row for row, sample in enumerate(oracle.samples) if sample.get("split") == split]
        assert (sorted(seen) if seed % 2 else seen) == wanted


def after(case, cutoff):
    horizon = cutoff + case.spec["samples"]["offset"] - (not case.spec["include_cutoff"])
    return lambda row: row.get("time") is not None and row["time"] > horizon


@pytest.mark.parametrize("seed", range(25))
def test_rows_after_the_cutoff_change_no_bit(seed, device):
    case, rng = random_case(seed, timed_samples=True), random.Random(seed)
    data = case.prepare(device)
    cutoff = rng.choice(case.samples)["time"]
    is_later = after(case, cutoff)

    def rewrite(rows):
        kept = [row for row in rows if not is_later(row) or rng.random() < 0.5]
        kept = [random_row(rng, key=row["key"], time=row["time"]) if is_later(row) else row for row in kept]
        for row in [row for row in rows if is_later(row)][: len(rows) - len(kept)]:
            kept.insert(rng.randint(0, len(kept)), random_row(rng, key=row["key"], time=row["time"] + 1))
        return kept

    changed = replace(case, tables={name: rewrite(rows) for name, rows in case.tables.items()})
    before, now = real_slots(case, data), real_slots(case, changed.prepare(device, fitted=data.fitted))
    for row, sample in enumerate(case.samples):
        if sample["time"] <= cutoff:
            assert now[row] == before[row]


@pytest.mark.parametrize("seed", range(15))
def test_fitting_ignores_what_the_fit_split_cannot_see_and_the_order_of_rows(seed, device):
    case, rng = random_case(seed, timed_samples=True), random.Random(seed)
    oracle = Oracle(case.spec, case.tables, case.samples)

    def rewrite(rows, is_seen):
        own = ("key", "time", "split")
        rows = [row if is_seen(row) else random_row(rng, **{k: row[k] for k in own if k in row}) for row in rows]
        return rng.sample(rows, len(rows))

    def is_visible(row):
        return any(oracle.sees(sample, row) for sample in oracle.fit_samples)

    tables = {name: rewrite(rows, is_visible) for name, rows in case.tables.items()}
    samples = rewrite(case.samples, lambda sample: sample.get("split") != "test")
    assert replace(case, tables=tables, samples=samples).prepare(device).fitted == case.prepare("cpu").fitted


@pytest.mark.parametrize("seed", range(12))
def test_masks_depend_on_no_other_sample_batch_size_layout_or_rank(seed, device):
    case = random_case(seed, timed_samples=True)
    data = case.prepare(device)
    expected = real_slots(case, data)
    assert real_slots(case, data, batch_size=2, shuffle=True, layouts={"first": "packed"}) == expected
    assert real_slots(case, data, rank=0, world_size=2) | real_slots(case, data, rank=1, world_size=2) == expected

    rows = [row for row, sample in enumerate(case.samples) if sample["key"] == case.samples[-1]["key"]]
    alone = replace(case, samples=[case.samples[row] for row in rows])
    found = real_slots(alone, alone.prepare(device, fitted=data.fitted))
    assert [found[number] for number in range(len(rows))] == [expected[row] for row in rows]


@pytest.mark.parametrize("seed", range(20))
def test_backends_agree_on_every_bit_dtype_and_fingerprint(seed, gpu, tmp_path):
    case = random_case(1000 + seed)
    datasets = case.prepare("cpu"), case.prepare(gpu, form="parquet", folder=tmp_path)
    ours, theirs = (whole(data, splits_of(case)[0], seed=seed) for data in datasets)
    assert ours.metadata["fingerprints"] == theirs.metadata["fingerprints"]
    for one, other in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        torch.testing.assert_close(one, other.cpu(), rtol=0, atol=0)

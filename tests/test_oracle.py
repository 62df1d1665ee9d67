"""Both backends against the naive definition, on seeded random tables and specs.

`ORACLE_SEEDS=500 pytest tests/test_oracle.py -k oracle_says` tries more of them.
"""

import os
import random
import re
import typing
from dataclasses import replace
from functools import cache

import pytest

import eventbatch as eb
from eventbatch.options import Options, walk
from tests.support.backend_agreement import assert_backends_agree, flat, splits_of
from tests.support.manual import PAGES
from tests.support.oracle.comparing import check_epoch, samples_of
from tests.support.random_cases import random_case, random_row
from tests.support.random_cases.sampling import sampling_case
from tests.support.small_datasets import plain

SEEDS = range(int(os.environ.get("ORACLE_SEEDS", "24")))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_output_is_what_the_oracle_says(seed, device, tmp_path):
    case = random_case(seed)
    data = case.prepare(device, form=("arrow", "parquet", "csv")[seed % 3], folder=tmp_path)
    assert len(data) == len(case.oracle.samples)
    for split in splits_of(case):
        options = {"batch_size": (2, 4, 100, 7)[seed % 4], "shuffle": seed % 2 == 1}
        seen = check_epoch(case, data, split, seed=seed, epoch=seed % 5, **options)
        wanted = [(sample["#"], sample["tile"]) for sample in case.oracle.samples if sample.get("split") == split]
        assert (sorted(seen) if seed % 2 else seen) == wanted
    for field in case.oracle.fields:
        if field.gives_ids and field.use in ("tokens", "values") and field.name != "tuple":
            name = f"{field.tables[0]}.{field.name}" if len(field.tables) == 1 and field.tables[0] else field.name
            if field.use == "tokens" or field.name not in [
                each.name for each in case.oracle.own(field.owner, "tokens")
            ]:
                first = case.oracle.first_id(field)
                assert data.id_range(field.owner, name) == range(first, first + case.oracle.encoder(field.key).size)


@pytest.mark.parametrize("seed", range(100, 102))
def test_no_output_depends_on_the_batch_its_layout_or_its_rank(seed, device):
    case = random_case(seed)
    data, split = case.prepare(device), splits_of(case)[-1]
    for rank in (0, 1):
        options = {"max_tokens": 600, "length_input": "first", "bucket": True, "shuffle": True, "world_size": 2}
        check_epoch(case, data, split, seed=seed, epoch=1, rank=rank, **options)
    layout = {"kind": "packed"} if seed % 2 else {"kind": "padded", "side": "left"}
    layouts = {name: layout for name in case.spec["inputs"] if name != "profile"}
    inputs = {name: part | {"layout": layout} for name, part in case.spec["inputs"].items()}
    check_epoch(
        replace(case, spec=case.spec | {"inputs": inputs}),
        data,
        split,
        seed=seed,
        epoch=1,
        batch_size=3,
        layouts=layouts,
    )


def test_histories_with_limits_can_be_listed_a_few_at_a_time(device, monkeypatch):
    monkeypatch.setattr("eventbatch.features.histories.slices._LISTED_AT_ONCE", 16)
    case = next(
        case for case in map(random_case, SEEDS) if len(case.tables) > 2 and "limits" in case.spec["inputs"]["first"]
    )
    check_epoch(case, case.prepare(device), splits_of(case)[-1], seed=0, epoch=0, batch_size=9)


def each_alone(case, data):
    """Return each sample's outputs, less the width that a nested input takes from the dataset's longest event."""
    found = {}
    for split in splits_of(case):
        for batch in data.loader(split, batch_size=1, epoch=0):
            tensors, outputs = flat(batch.inputs | batch.targets), {}
            for (name, *keys), value in tensors.items():
                home = (name, *keys[:-1]) if name in ("nested", "views") else ("nested",) * (name == "of_nested")
                if (*home, "events", "lengths") in tensors and keys[-1] != "lengths":
                    valid = tensors.get((*home, "valid"), slice(None))
                    value = None if keys[-1] == "max_seqlen" else value[valid]
                outputs[name, *keys] = plain(value)
            found[samples_of(batch)[0]] = outputs
    return found


@pytest.mark.parametrize("seed", range(200, 204))
def test_later_rows_and_other_samples_change_no_bit(seed, device):
    case, rng = random_case(seed, timed_samples=True), random.Random(seed)
    data, chosen = case.prepare(device), rng.choice(case.samples)
    horizon = case.oracle.cutoff(chosen) - (not case.spec["include_cutoff"])

    def is_later(row):
        return row.get("time") is not None and row["time"] > horizon

    def rewrite(rows):
        # Rows that are seen keep their numbers, since `source_rows` shows those.
        def later(row):
            return random_row(
                rng, key=rng.choice([row["key"], chosen["key"]]), time=rng.choice([row["time"], horizon + 1])
            )

        added = [later(row) for row in rows if is_later(row) and rng.random() < 0.5]
        return [later(row) | rng.choice([{}, {"key": None}]) if is_later(row) else row for row in rows] + added

    rows = [row for row, sample in enumerate(case.samples) if sample["time"] <= chosen["time"]]
    rows = [row for row in rows if case.samples[row]["key"] == chosen["key"] or seed % 2]
    tables = {name: rewrite(own) for name, own in case.tables.items()}
    changed = replace(case, tables=tables, samples=[case.samples[row] for row in rows])
    before, now = each_alone(case, data), each_alone(changed, changed.prepare(device, fitted=data.fitted))
    assert {(rows[row], tile) for row, tile in now} == {key for key in before if key[0] in rows}
    for (row, tile), outputs in now.items():
        for address, value in outputs.items():
            is_row_number = address[-1] == "source_rows" and "sample" in case.spec["inputs"]["facts"]
            assert is_row_number or value == before[rows[row], tile][address], address


@pytest.mark.parametrize("seed", range(300, 303))
def test_fitting_ignores_what_the_fit_split_cannot_see_and_the_order_of_rows(seed, device):
    case, rng = random_case(seed, timed_samples=True), random.Random(seed)

    def rewrite(rows, is_seen):
        own = ("key", "time", "split")
        rows = [row if is_seen(row) else random_row(rng, **{k: row[k] for k in own if k in row}) for row in rows]
        # Rows that share a time keep their order, which decides the events that ages are fitted on.
        places = {(row["key"], row.get("time")): rng.random() for row in rows}
        return sorted(rows, key=lambda row: places[row["key"], row.get("time")])

    def is_visible(row):
        return any(case.oracle.sees(sample, row) for sample in case.oracle.fit_samples)

    tables = {name: rewrite(rows, is_visible) for name, rows in case.tables.items()}
    samples = rewrite(case.samples, lambda sample: sample.get("split") != "test")
    assert replace(case, tables=tables, samples=samples).prepare(device).fitted == case.prepare("cpu").fitted


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_backends_agree_on_every_bit_dtype_and_fingerprint(seed, gpu, tmp_path):
    assert_backends_agree(random_case(seed), gpu, tmp_path)


@cache
def loaded_specs():
    cases = [*map(random_case, SEEDS), *map(sampling_case, SEEDS[:10])]
    return [eb.Spec.load(case.spec) for case in cases]


@pytest.mark.parametrize("name", ["spec.yaml", "spec.json"])
def test_every_option_survives_saving(name, tmp_path):
    for spec in loaded_specs()[:: 4 if name == "spec.yaml" else 1]:
        spec.save(tmp_path / name)
        again = eb.Spec.load(tmp_path / name)
        assert (again, again.fingerprint) == (spec, spec.fingerprint)


def literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return {value for argument in typing.get_args(annotation) for value in literals(argument)}


def option(kind, key, value):
    """Name an option by the class that declares it. `...` stands for any value but the default."""
    return next(base for base in kind.__mro__ if key in vars(base).get("__annotations__", ())).__name__, key, value


CLASSES = [
    ("Vocabulary", "Hash", "Text", "Buckets", "Threshold", "ZScore", "Raw", "Named", "Age", "Gap", "Calendar"),
    ("Tokens", "Nested", "Composite", "Columns", "Markers", "SharedIds", "Ties", "Padded", "Packed", "Rows"),
    ("Masked", "NextToken", "NextEvent", "Aligned", "Views", "Label", "Structured", "MatchingGroup"),
    ("GapToken", "LabelNegatives"),
]
TESTED_ELSEWHERE = {
    ("Buckets", "medians"),
    ("Vocabulary", "cover_labels"),
    ("Encoding", "gap"),
    ("Encoding", "window"),
    ("Encoding", "unit"),
    ("SampleTarget", "table"),
    ("SampleTarget", "window"),
    ("SampleTarget", "gap"),
    ("SampleTarget", "known_at"),
    ("Label", "unit"),
}
"""The first two are drawn in `test_oracle_catalogues_and_rows.py`. The others are keys of aggregates and computed
labels, which are spelled like others on these pages."""


def test_the_random_cases_use_every_option_of_encodings_inputs_and_targets():
    manual = "".join(page.read_text() for page in PAGES if page.stem in ("encodings", "inputs", "targets"))
    described = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    used = set()
    for spec in loaded_specs():
        for _, options in walk(spec):
            for key, value in options if isinstance(options, Options) else ():
                kind = type(options)
                is_set = value != kind.model_fields[key].get_default(call_default_factory=True)
                values = [each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, str)]
                used |= {option(kind, key, each) for each in values + [...] * is_set}
    wanted = {
        option(kind, key, value)
        for kind in (getattr(eb.spec, name) for names in CLASSES for name in names)
        for key, field in kind.model_fields.items()
        for value in literals(field.annotation) | set(getattr(kind, f"possible_{key}", ())) or [...]
        if key in described and value in {..., *described}
    }
    assert len(wanted) > 100
    assert {each for each in wanted - used if each[:2] not in TESTED_ELSEWHERE} == set()

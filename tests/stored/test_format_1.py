"""Whatever the first release wrote still opens, and gives the batches and fingerprints that it gave then."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import torch

import eventbatch as eb
from tests.stored import cases, make_release_1, text_shards
from tests.stored.cases import CASES, FOLDER
from tests.stored.recording import record_batch, record_batches, record_fingerprints, record_scoring, record_two_epochs

EXPECTED = json.loads((FOLDER / "expected.json").read_text())

NEVER_STORED = {"Encoder", "GroupedEncoder", "IdEncoder", "Layout"}
"""These are abstract base classes, so only their subclasses have objects to store."""


def assert_same_batches(found, expected):
    assert [batch["digests"] for batch in found] == [batch["digests"] for batch in expected]
    for found_batch, expected_batch in zip(found, expected, strict=True):
        # Backends agree on logarithms and sines to within 1e-6, and the record rounds them to 1e-7.
        assert found_batch["inexact"] == pytest.approx(expected_batch["inexact"], rel=1.1e-6, abs=1.1e-6)


def epochs_in_released_order(name, data):
    """The release did not mix shards. A loader that resumes its state needs no option for that."""
    case = CASES[name]
    return record_two_epochs(replace(case, loader_options=case.loader_options | {"mix_shards": False}).loader(data))


def assert_same_but_for_fingerprints(name, data):
    def without_fingerprints(batches):
        return [batch | {"digests": batch["digests"] | {"metadata.fingerprints": None}} for batch in batches]

    found = epochs_in_released_order(name, data)
    assert_same_batches(without_fingerprints(found), without_fingerprints(EXPECTED["cases"][name]["epochs"]))


def assert_resumes(loader, expected):
    loader.load_state_dict(expected["state"])
    state = loader.state_dict()
    # The release saved no fingerprint of which samples each shard has.
    for own_state in state.get("loaders", [state]):
        own_state["fingerprints"].pop("shards", None)
    assert state == expected["state"]
    assert_same_batches(record_batches(loader), expected["rest"])


def assert_as_recorded(name, data):
    expected = EXPECTED["cases"][name]
    assert record_fingerprints(data) == expected["fingerprints"]
    assert_same_batches(epochs_in_released_order(name, data), expected["epochs"])
    assert_resumes(CASES[name].loader(data), expected["resuming"])


def cache_that_only_loads(name, tmp_path):
    """Use a copy, since a cache writes lock files beside its entries."""
    return eb.Cache(folder=shutil.copytree(FOLDER / name, tmp_path / name), build=False)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_dataset_gives_the_recorded_batches_and_resumes(name, device):
    assert_as_recorded(name, eb.Dataset.load(FOLDER / name / "dataset", device=device))


@pytest.mark.parametrize("name", CASES)
def test_preparing_afresh_gives_the_recorded_batches_and_resumes(name, device, tmp_path):
    assert_as_recorded(name, CASES[name].prepare(device=device, cache=tmp_path))


def test_shards_that_a_later_release_prepares_resume_the_recorded_state(tmp_path, monkeypatch):
    for module in ("eventbatch._prepare", "eventbatch.pipeline.sharded.task_store"):
        monkeypatch.setattr(f"{module}.__version__", "99.0")
    monkeypatch.setattr("eventbatch.pipeline.sharded.task_store.FORMAT", 2)
    assert_as_recorded("shards", CASES["shards"].prepare(device="cpu", cache=tmp_path))


@pytest.mark.parametrize("name", text_shards.FILES)
def test_a_text_file_of_many_blocks_gives_the_recorded_shards(name, tmp_path):
    expected = json.loads(text_shards.RECORD.read_text())[name]
    assert_resumes(text_shards.loader(name, tmp_path), expected)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_state_gives_the_recorded_batches(name, device, tmp_path):
    case, expected = CASES[name], EXPECTED["cases"][name]
    fitted = eb.Fitted.load(FOLDER / name / "fitted")
    assert fitted.fingerprints == expected["fingerprints"]["fitted"]
    assert fitted.spec.fingerprint == expected["fingerprints"]["spec"]

    data = case.prepare(device=device, cache=tmp_path, spec=fitted.spec, fitted=fitted)
    assert_same_but_for_fingerprints(name, data)


@pytest.mark.parametrize("name", CASES)
def test_a_pinned_spec_gives_the_recorded_state_and_batches(name, device, tmp_path):
    case, expected = CASES[name], EXPECTED["cases"][name]
    spec = eb.Spec.load(FOLDER / name / "pinned.yaml")
    assert spec.fingerprint == expected["pinned_spec"]

    data = case.prepare(device=device, cache=tmp_path, spec=spec)
    assert data.fitted.fingerprints == expected["fingerprints"]["fitted"] | {"spec": expected["pinned_spec"]}
    assert_same_but_for_fingerprints(name, data)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_state_gives_the_same_pinned_spec(name):
    fitted = eb.Fitted.load(FOLDER / name / "fitted")
    assert fitted.pinned_spec().fingerprint == EXPECTED["cases"][name]["pinned_spec"]


@pytest.mark.parametrize("name", CASES)
def test_a_saved_dataset_can_be_saved_again(name, tmp_path):
    eb.Dataset.load(FOLDER / name / "dataset", device="cpu").save(tmp_path / "again")
    assert_as_recorded(name, eb.Dataset.load(tmp_path / "again", device="cpu"))


def test_a_saved_catalogue_has_the_recorded_items(device):
    catalogue = eb.Dataset.load(FOLDER / "ranking" / "dataset", device=device).catalogue("every")
    assert catalogue["ids"] == ["tea", "jam", "oil", "rye", "egg"]
    assert record_batch({"inputs": {"every": catalogue}}) == EXPECTED["cases"]["ranking"]["catalogue"]


def test_a_filtered_dataset_for_inference_is_as_recorded(device):
    assert record_scoring(eb.Dataset.load(FOLDER / "scoring", device=device)) == EXPECTED["scoring"]
    assert record_scoring(cases.prepare_for_scoring(device)) == EXPECTED["scoring"]


@pytest.mark.parametrize("inputs_only", [False, True])
def test_weights_open_with_their_own_state_only(inputs_only):
    path = FOLDER / "weights.safetensors"
    weights = eb.Fitted.load(FOLDER / "tokens" / "fitted").load_weights(path, inputs_only=inputs_only)
    assert {name: tensor.tolist() for name, tensor in weights.items()} == {"table": [[0.5, -1], [2, 4]], "steps": 7}
    assert weights["table"].dtype == torch.bfloat16

    with pytest.raises(eb.EventbatchError, match="another fitted state"):
        eb.Fitted.load(FOLDER / "graph" / "fitted").load_weights(path, inputs_only=inputs_only)


@pytest.mark.parametrize("combine", cases.COMBINATIONS)
def test_a_configured_loader_resumes(combine, device):
    assert_resumes(cases.configured_loader(combine, device), EXPECTED["configured"][combine])


def test_a_trace_gives_the_recorded_rows_and_resumes():
    trace = cases.open_trace()
    assert list(trace) == EXPECTED["trace"]["rows"]
    trace.load_state_dict(EXPECTED["trace"]["state"])
    assert list(trace) == EXPECTED["trace"]["rest"]


def test_a_trace_loader_resumes(device):
    assert_resumes(cases.trace_loader(device), EXPECTED["trace"]["loader"])


def test_a_cached_trace_is_found_and_gives_the_recorded_rows(tmp_path):
    assert list(cases.open_trace(cache_that_only_loads("trace_cache", tmp_path))) == EXPECTED["trace"]["rows"]


def test_a_generated_dataset_opens_from_its_folder_and_from_its_cache(tmp_path):
    saved = cases.Squares.load(FOLDER / "generated")
    cached = cases.Squares.from_config(cases.SQUARES, cache=cache_that_only_loads("generated_cache", tmp_path))
    assert (saved.data, cached.data) == ({"square": [4, 9, 16]}, {"square": [4, 9, 16, 25]})
    assert saved.data_hash == cached.filter_by.first(3).data_hash == EXPECTED["generated"]


def test_the_files_hold_every_class_that_can_be_stored():
    listed = set(json.loads((FOLDER.parent / "format_1.json").read_text())["classes"])
    held = set()
    for path in FOLDER.rglob("tree.json"):
        held.update(re.findall(r'"@": "(\w+)"', path.read_text()))
    assert listed - held == NEVER_STORED


def test_the_script_refuses_to_write_the_files_again():
    with pytest.raises(SystemExit, match="never written again"):
        make_release_1.main()

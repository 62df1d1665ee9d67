"""A fitted state: saved, looked into, reused in part, exported, and tied to weights."""

import dataclasses
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
import torch

import eventbatch as eb
from eventbatch import storage
from eventbatch._dataset_state import store_of
from eventbatch.pipeline.serialize import pack, unpack
from tests.support.random_cases import random_case
from tests.support.small_datasets import by_sample, plain, prepare_column, refused, whole
from tests.support.small_shop import BUYS, SAMPLES, batches, shop, spec_with

ITEM, PRICE, AGE = (
    "inputs.history.events.buys.item",
    "inputs.history.events.buys.price",
    "inputs.profile.entity.people.age",
)
TIER = "targets.tier.column"
OTHER_BUYS = BUYS | {"item": list("wwwvvux"), "price": [10, 20, 30, 40, 50, 60, 70]}
OTHER_SAMPLES = SAMPLES | {"tier": ["new", "old", "old", "old", "new", "new"]}


@pytest.fixture(scope="module")
def state():
    return shop().fitted


def test_a_state_moved_to_a_new_process_and_the_other_backend_gives_the_same_batches(gpu, tmp_path):
    made = {"cpu": shop("cpu"), gpu: shop(gpu)}
    for name, data in made.items():
        data.fitted.save(tmp_path / "state")
        (tmp_path / "state").rename(tmp_path / name)
    code = f"""
import json, eventbatch as eb
from tests.support.small_shop import batches, shop
for saved_on, device in [("cpu", "{gpu}"), ("{gpu}", "cpu")]:
    print(json.dumps(batches(shop(device, fitted=eb.Fitted.load(f"{tmp_path}/{{saved_on}}")))))
"""
    lines = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout.splitlines()
    assert list(map(json.loads, lines)) == json.loads(json.dumps(list(map(batches, made.values()))))


def test_a_saved_state_holds_no_rows_paths_or_credentials(tmp_path):
    place = {"key": "key", "path": "s3://private/people.csv", "storage_options": {"secret": "hunter2"}}
    buys = BUYS | {"item": ["u", "u", "u", "v", "v", "rare-item", "x"]}
    data = shop(spec=spec_with(("tables.people", place)), buys=buys)
    data.fitted.save(tmp_path / "state")
    data.save(tmp_path / "data")
    content = {name: b"".join(path.read_bytes() for path in (tmp_path / name).iterdir()) for name in ("state", "data")}
    assert not any(word in content["state"] for word in (b"private", b"hunter2", b"rare-item"))
    assert b"hunter2" not in content["data"]


def test_the_manifest_has_fingerprints_and_a_summary(state, tmp_path):
    state.save(tmp_path / "state")
    manifest = json.loads((tmp_path / "state" / "manifest.json").read_text())
    assert list(manifest["fingerprints"]) == ["schema", "spec", "state", "inputs"]
    assert manifest["fingerprints"]["state"] == state.fingerprint
    assert manifest["summary"]["encoders"][ITEM] == {"kind": "vocabulary", "type": "text", "size": 2}


def resaved(state, folder, change):
    state.save(folder)
    saved = storage.load(folder, "fitted state")
    change(saved.tree)
    storage.save(folder, saved)
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree: tree["state"]["encoders"][AGE].update(mean=31.0), "write back .* fingerprints.state"),
        (
            lambda tree: tree["spec"].update(include_cutoff=False),
            "write back .* spec.include_cutoff: False against absent",
        ),
        (lambda tree: tree["state"]["encoders"][AGE].update(skew=1.0), "its ZScoreEncoder has other fields .*skew"),
        (
            lambda tree: tree["state"]["encoders"][AGE].update({"@": "Popen"}),
            "holds a Popen, which this release does not",
        ),
    ],
)
def test_a_state_that_does_not_write_back_is_refused_by_what_differs(state, change, message, tmp_path):
    with refused(message):
        eb.Fitted.load(resaved(state, tmp_path / "state", change))


def test_a_field_that_an_earlier_release_lacked_takes_its_default():
    samples = pack(store_of(shop()).samples)
    del samples["kept"]
    assert unpack(samples).kept is None


def test_each_encoder_has_a_read_only_view(state):
    views = state.encoders
    assert list(views) == [ITEM, PRICE, AGE, TIER]
    assert (views[ITEM].values, views[ITEM].type, views[ITEM].cuts) == (("u", "v"), pa.large_string(), None)
    assert (views[PRICE].cuts, views[PRICE].size, views[AGE].mean) == ((4,), 2, 30)
    assert (state.vocab_size("history"), state.decode("history", [5])[0].value) == (8, "v")
    with pytest.raises(dataclasses.FrozenInstanceError):
        views[AGE].mean = 0
    with pytest.raises(TypeError):
        views[AGE] = None
    with refused(f"there is no encoder .* Did you mean '{ITEM}'"):
        views[ITEM + "s"]
    assert "x" not in views


def test_a_view_shows_each_groups_fit():
    spec = spec_with(
        ("inputs.history.events.buys.price", {"kind": "buckets", "bins": 2, "by": "item", "min_group_rows": 2})
    )
    view = shop(spec=spec).fitted.encoders[PRICE]
    assert (view.cuts, {group: own.cuts for group, own in view.groups.items()}) == ((4,), {"u": (2,), "v": (5,)})


def test_the_inputs_half_keeps_its_ids_while_new_labels_are_fitted(state, device):
    tuned = shop(device, buys=OTHER_BUYS, samples=OTHER_SAMPLES, fitted=state.inputs_only()).fitted
    assert (tuned.encoders[ITEM].values, tuned.encoders[TIER].values) == (("u", "v"), ("old", "new"))
    assert tuned.fingerprints["inputs"] == state.fingerprints["inputs"]
    assert tuned != state


def test_a_shared_id_space_never_grows_for_new_labels():
    edits = [("id_spaces", {"all": {}}), ("inputs.history.id_space", "all"), ("targets.tier.id_space", "all")]
    state = shop(spec=spec_with(*edits)).fitted
    again = shop(spec=spec_with(*edits), samples=OTHER_SAMPLES, fitted=state.inputs_only())
    assert (again.fitted, whole(again, "train").targets["tier"]["present"].tolist()) == (state, [False] * 3)
    with refused("id_spaces.all: the fitted ids have no place for targets.tier.column, and never grow"):
        shop(spec=spec_with(*edits, ("targets.tier.column", "weight")), fitted=state.inputs_only())


def test_a_pinned_encoder_stays_while_the_others_are_fitted(state, device):
    spec = spec_with(("inputs.history.events.buys.time", "vocabulary"), ("targets", {}))
    data = shop(device, spec=spec, buys=OTHER_BUYS, fitted=state.pin(ITEM))
    history = whole(data, "train").inputs["history"]
    assert (data.fitted.encoders[ITEM].values, data.fitted.encoders[PRICE].cuts) == (("u", "v"), (40,))
    assert by_sample(history, history["ids"])[2] == [4, 7, 8]


def test_a_pinned_input_allows_new_inputs_beside_it(state):
    spec = spec_with(("inputs.own", {"kind": "columns", "sample": {"weight": "zscore"}}))
    tuned = shop(spec=spec, buys=OTHER_BUYS, fitted=state.pin("inputs.history")).fitted
    assert (tuned.encoders[PRICE].cuts, tuned.encoders["inputs.own.sample.weight"].mean) == ((4,), 1.5)
    with refused("inputs.own.sample.weight: differs from the spec that the state was fitted with"):
        shop(spec=spec, fitted=state)


def test_what_is_pinned_must_be_there_and_mean_the_same(state):
    with refused("there is no input, target or encoder 'item'"):
        state.pin("item")
    with refused(f"{ITEM}: its encoder .* was fitted with other options"):
        shop(spec=spec_with((ITEM, "vocabulary")), fitted=state.pin(ITEM))
    with refused("is pinned, and this spec does not use it"):
        shop(spec=spec_with(("targets", {})), fitted=state.pin(TIER))
    with refused("fit_split: no sample is in the split 'train'"):
        shop(samples=SAMPLES | {"split": ["test"] * 6}, fitted=state.inputs_only())
    with refused(r"For new labels, pass `inputs_only\(\)`"):
        shop(spec=spec_with(("targets.tier.encoding", {"kind": "hash", "size": 4})), fitted=state)


def test_an_exported_spec_gives_the_fitted_ids_on_other_data(state, tmp_path):
    state.pinned_spec().save(tmp_path / "pinned.yaml")
    assert "values: [u, v]" in (tmp_path / "pinned.yaml").read_text()
    other = {"buys": OTHER_BUYS, "samples": OTHER_SAMPLES}
    assert plain(whole(shop(spec=tmp_path / "pinned.yaml", **other), "train")) == plain(
        whole(shop(fitted=state, **other), "train")
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_exported_spec_gives_the_same_ids_with_half_of_the_rows(seed, tmp_path):
    case = random_case(seed)
    state = case.prepare("cpu").fitted
    state.pinned_spec().save(tmp_path / "pinned.yaml")
    case = dataclasses.replace(case, tables={name: rows[::2] for name, rows in case.tables.items()})
    found, expected = (
        dataclasses.replace(case, spec=tmp_path / "pinned.yaml").prepare("cpu"),
        case.prepare("cpu", fitted=state),
    )
    assert [tensors for tensors, _ in batches(found)] == [tensors for tensors, _ in batches(expected)]


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        ([datetime(2025, 1, 2, 3), datetime(2024, 1, 1), datetime(2024, 1, 1)], "vocabulary"),
        ([float("inf"), 0.1, 0.1, 2.0], "vocabulary"),
        ([b"a", b"b", b"b"], "vocabulary"),
        (np.array([0.1, np.nextafter(np.float32(0.1), 1), 0, 5], np.float32), "threshold"),
        ([1, 2, 3, 4], {"kind": "threshold", "inclusive": True}),
        ([1.0, 50.0, -3.0], {"kind": "zscore", "log": True, "clip": 1}),
        (["ab ab", "ab", "cd"], {"kind": "text", "vocabulary_size": 300}),
    ],
)
def test_an_exported_encoding_ignores_the_data_that_it_meets(values, encoding):
    data = prepare_column(values, encoding, "cpu")
    pinned = data.fitted.pinned_spec().to_dict()["inputs"]["own"]["sample"]["x"]
    few = prepare_column(values[:1], pinned, "cpu").fitted
    assert plain(whole(prepare_column(values, pinned, "cpu", fitted=few))) == plain(whole(data))


def test_an_exported_spec_keeps_shared_encoders_and_tuples():
    fields = {"item": {"encoder": "item"}, "price": "vocabulary"}
    edits = ("encoders", {"item": "vocabulary"}), ("inputs.history", {"kind": "composite", "events": {"buys": fields}})
    state = shop(spec=spec_with(*edits)).fitted
    assert state.pinned_spec().inputs["history"].vocabulary["buys"][:2] == (("u", 1), ("u", 2))
    assert shop(spec=state.pinned_spec(), buys=OTHER_BUYS).fitted == state


def test_what_no_key_can_hold_is_pinned_whole_and_tied_to_its_options():
    state = shop(spec=spec_with((PRICE, {"kind": "buckets", "bins": 2, "by": "item", "min_group_rows": 2}))).fitted
    spec = state.pinned_spec().to_dict()
    assert (list(spec["pinned"]), shop(spec=spec, buys=OTHER_BUYS).fitted) == ([PRICE], state)
    spec["inputs"]["history"]["events"]["buys"]["price"]["bins"] = 3
    with refused(f"pinned.{PRICE}: was edited, or its field's options were"):
        shop(spec=spec)


def test_weights_load_only_beside_their_own_state(state, tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(8, 2), torch.nn.Linear(2, 8)).bfloat16()
    model[1].weight = model[0].weight
    state.save_weights(model, path := tmp_path / "model.safetensors")
    assert plain(shop().fitted.load_weights(path)) == plain(dict(model.state_dict()))
    with refused("model.safetensors: these weights were trained with another fitted state"):
        shop(buys=OTHER_BUYS).fitted.load_weights(path, inputs_only=True)
    tuned = shop(samples=OTHER_SAMPLES, fitted=state.inputs_only()).fitted
    with refused("Only the labels differ"):
        tuned.load_weights(path)
    model.load_state_dict(tuned.load_weights(path, inputs_only=True))


def test_a_bucket_for_zero_is_in_the_fingerprint():
    encodings = ({"kind": "buckets", "boundaries": [1], "separate_zero": apart} for apart in (False, True))
    assert len({prepare_column([0, 2], encoding, "cpu").fitted for encoding in encodings}) == 2


@pytest.mark.parametrize("damage", [lambda content: content[:-1], lambda content: content[:-1] + b"\xff"])
def test_damaged_weights_are_refused(state, damage, tmp_path):
    state.save_weights({"bias": torch.zeros(3)}, path := tmp_path / "model.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with refused("model.safetensors (cannot be read|is damaged)"):
        state.load_weights(path)

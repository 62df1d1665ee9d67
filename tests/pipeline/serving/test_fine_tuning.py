"""Weights load beside a state with other inputs, as long as the inputs that both have keep their ids."""

import pytest
import torch

from eventbatch.pipeline.serving import weights
from tests.support.small_datasets import plain, refused
from tests.support.small_shop import BUYS, SPEC, shop, spec_with

OTHER_BUYS = BUYS | {"item": list("wwwxxuv")}
NEW_INPUT = ("inputs.own", {"kind": "columns", "sample": {"weight": "zscore"}})
WEIGHTS = {"table": torch.arange(8.0)}


@pytest.fixture
def state(tmp_path):
    state = shop().fitted
    state.save_weights(WEIGHTS, tmp_path / "model")
    return state


def test_a_new_input_is_fitted_and_the_weights_of_the_others_load(state, tmp_path):
    for kept in (state.inputs_only(), state.pin("inputs.history")):
        tuned = shop(spec=spec_with(NEW_INPUT), buys=OTHER_BUYS, fitted=kept).fitted
        assert tuned.encoders["inputs.history.events.buys.item"].values == ("u", "v")
        assert tuned.encoders["inputs.own.sample.weight"].mean == 1.5
        assert plain(tuned.load_weights(tmp_path / "model", inputs_only=True)) == plain(WEIGHTS)
        with refused("pass inputs_only=True"):
            tuned.load_weights(tmp_path / "model")


def test_an_input_may_be_left_out(state, tmp_path):
    spec = spec_with(("inputs", {"history": SPEC["inputs"]["history"]}))
    tuned = shop(spec=spec, buys=OTHER_BUYS, fitted=state.inputs_only()).fitted
    assert plain(tuned.load_weights(tmp_path / "model", inputs_only=True)) == plain(WEIGHTS)


def test_an_input_with_other_ids_is_named(state, tmp_path):
    tuned = shop(spec=spec_with(NEW_INPUT), buys=OTHER_BUYS, fitted=state.pin("inputs.profile")).fitted
    with refused("keep the ids of inputs.history with"):
        tuned.load_weights(tmp_path / "model", inputs_only=True)


def test_a_renamed_input_is_not_silently_fitted_anew(state, tmp_path, caplog):
    history, profile = SPEC["inputs"].values()
    shop(
        spec=spec_with(("inputs", {"story": history, "profile": profile}), ("targets", {})), fitted=state.inputs_only()
    )
    assert "inputs.story: is fitted anew. If it is the state's 'history'" in caplog.text

    alone = spec_with(("inputs", {"story": history}), ("targets", {}))
    with refused(r"inputs.story: the state has none of this spec's inputs \(there are: history, profile\)"):
        shop(spec=alone, fitted=state.inputs_only())
    with refused("They have none of these inputs"):
        shop(spec=alone).fitted.load_weights(tmp_path / "model", inputs_only=True)


def test_weights_with_one_hash_of_all_inputs_allow_a_new_input_too(state, tmp_path, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(weights, "_EACH_INPUT", "never read")
        state.save_weights(WEIGHTS, tmp_path / "old")
    tuned = shop(spec=spec_with(NEW_INPUT), buys=OTHER_BUYS, fitted=state.inputs_only()).fitted
    assert plain(tuned.load_weights(tmp_path / "old", inputs_only=True)) == plain(WEIGHTS)
    with refused("The inputs differ"):
        shop(spec=spec_with(NEW_INPUT), buys=OTHER_BUYS).fitted.load_weights(tmp_path / "old", inputs_only=True)

"""A model that takes a `Batch` gives the same scores from a saved program, and under ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

import eventbatch as eb
from tests.support.small_datasets import refused
from tests.support.small_shop import BUYS, PEOPLE, shop, spec_with

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

CUSTOMERS = [["a"], ["b"], ["c"], ["new"], ["new", "new"], ["b", "new", "a", "d"]]
"""With 6, 4, 2 and 0 tokens, and then together."""


class Scorer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.drop, self.head = torch.nn.Embedding(8, 4), torch.nn.Dropout(0.5), torch.nn.Linear(5, 1)

    def forward(self, batch):
        history, age = batch.inputs["history"], batch.inputs["profile"]["values"]["age"]
        total = (self.tokens(history["ids"]) * history["valid"].unsqueeze(-1)).sum(1)
        mean = total / history["lengths"].clamp(min=1).unsqueeze(-1)
        return {"score": self.head(self.drop(torch.cat([mean, age.unsqueeze(-1)], 1))).squeeze(-1)}


class PackedScorer(torch.nn.Module):
    def forward(self, batch):
        history = batch.inputs["history"]
        return history["lengths"] * 100 + history["max_seqlen"] + history["ids"].float().sum()


def encoded(state, keys):
    return state.encode(tables={"buys": BUYS, "people": PEOPLE}, samples=[{"key": key, "time": 9} for key in keys])


@pytest.fixture(scope="module")
def state():
    return shop().fitted


def test_a_saved_program_scores_in_a_process_that_has_only_the_state(state, tmp_path):
    model, example = Scorer().eval(), encoded(state, ["a", "b"])
    shapes = torch.export.AdditionalInputs()
    shapes.add((example,))
    shapes.add((encoded(state, ["b", "c", "d"]),))
    program = torch.export.export(model, (example,), dynamic_shapes=shapes)
    assert "batch_inputs_history_ids" in program.graph_signature.user_inputs
    torch.export.save(program, tmp_path / "model.pt2")
    state.save(tmp_path / "state")

    script = f"""
import torch
from eventbatch import Batch, Fitted
model, state = torch.export.load("model.pt2").module(), Fitted.load("state")
for keys in {CUSTOMERS}:
    samples = [dict(key=key, time=9) for key in keys]
    print(model(state.encode(tables=dict(buys={BUYS}, people={PEOPLE}), samples=samples))["score"].tolist())
"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    expected = [str(model(encoded(state, keys))["score"].tolist()) for keys in CUSTOMERS]
    assert finished.stdout.splitlines() == expected, finished.stderr
    assert "weights_only" not in finished.stderr


def test_onnx_runtime_gives_the_scores_of_torch(state, tmp_path):
    model = Scorer()
    eb.export_onnx(model, next(iter(shop().loader("train", batch_size=3))), tmp_path / "model.onnx")
    assert model.drop.training

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = {"history.ids", "history.valid", "history.lengths", "profile.values.age", "profile.present.age"}
    assert {each.name for each in session.get_inputs()} == names
    for keys in CUSTOMERS:
        batch = encoded(state, keys)
        (scores,) = session.run(["score"], eb.to_onnx_inputs(batch))
        np.testing.assert_allclose(scores, model.eval()(batch)["score"].detach().numpy(), atol=1e-6, strict=True)


def test_the_example_s_longest_length_is_not_built_in(tmp_path):
    state = shop(spec=spec_with(("inputs.history.layout", "packed"))).fitted
    eb.export_onnx(PackedScorer(), encoded(state, ["a", "b"]), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for keys, expected in [(["c"], [210]), (["new"], [0])]:
        assert session.run(["output"], eb.to_onnx_inputs(encoded(state, keys)))[0].tolist() == expected


@pytest.mark.parametrize(("keys", "name"), [(["a"], "samples"), (["new", "new"], "history.ids|history.valid")])
def test_an_example_that_would_fix_a_size_is_refused(state, tmp_path, keys, name):
    with refused(f"batch: ({name}) has an axis of size"):
        eb.export_onnx(Scorer(), encoded(state, keys), tmp_path / "model.onnx")


def test_a_model_that_reads_a_target_is_refused(tmp_path):
    class Loss(torch.nn.Module):
        def forward(self, batch):
            return batch.targets["tier"]["values"]

    with refused("the model reads 'tier', which is not under `batch.inputs`"):
        eb.export_onnx(Loss(), next(iter(shop().loader("train", batch_size=3))), tmp_path / "model.onnx")

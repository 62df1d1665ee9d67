"""Real training jobs, in two processes on loopback, and the trainers' own conventions."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from statistics import mean

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_leaves

import eventbatch as eb
from tests.support.paths import ROOT
from tests.support.small_datasets import IGNORE, masked, plain, prepare_lengths, whole
from tests.support.trainer_jobs import EPOCHS, SAMPLES, train_with
from tests.support.training_job import train

SLOW_IMPORTS = ["eventbatch.dataset", "lightning", "transformers.trainer", "transformers.models.gpt2.modeling_gpt2"]


def as_rank(rank, port, job, arguments):
    """Set what torchrun would."""
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "test"}
    os.environ.update({name: str(value) for name, value in (ranks | meeting).items()})
    job(*arguments)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(module, *arguments):
    loopback = ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, "-m", module]
    subprocess.run([*command, *arguments], cwd=ROOT, check=True, timeout=300)


def on_two_ranks(job, *arguments):
    """Ranks are forked from one server, since importing takes far longer than these jobs."""
    multiprocessing.set_forkserver_preload(SLOW_IMPORTS)
    ranks = torch.multiprocessing.start_processes(
        as_rank, (free_port(), job, arguments), nprocs=2, join=False, daemon=True, start_method="forkserver"
    )
    # A join returns as soon as one rank has ended.
    assert ranks.join(timeout=300) or ranks.join(timeout=60), "a rank hangs"


def test_a_killed_job_resumes_to_the_weights_of_an_uninterrupted_one(tmp_path):
    folders = [tmp_path / name for name in ("uninterrupted", "killed")]
    for folder in folders:
        folder.mkdir()
    with pytest.raises(torch.multiprocessing.ProcessExitedException, match="SIGKILL"):
        on_two_ranks(train, folders[1], 10)
    state = torch.load(folders[1] / "checkpoint.pt")["loader"]
    assert state["epoch"] == 1
    assert state["cursor"] > 0
    on_two_ranks(train, folders[0])
    torchrun("tests.support.training_job", folders[1])

    straight, resumed = ([torch.load(folder / f"rank{rank}.pt") for rank in range(2)] for folder in folders)
    assert sorted(resumed[0]["seen"] + resumed[1]["seen"]) == list(range(120))
    assert resumed[0]["step"] == resumed[1]["step"] == straight[0]["step"]
    torch.testing.assert_close(resumed[0]["weights"], straight[0]["weights"], rtol=0, atol=0)


@pytest.mark.parametrize("trainer", ["lightning", "hugging_face"])
def test_a_trainer_learns_from_each_sample_once_an_epoch(tmp_path, trainer):
    on_two_ranks(train_with, trainer, tmp_path)
    steps = [step for rank in range(2) for step in json.loads((tmp_path / f"rank{rank}.json").read_text())]
    epochs = [[step for step in steps if step["epoch"] == epoch] for epoch in range(EPOCHS)]
    for epoch in epochs:
        assert sorted(row for step in epoch for row in step["rows"]) == list(range(SAMPLES))
    assert mean(step["loss"] for step in epochs[-1]) < 0.85 * mean(step["loss"] for step in epochs[0])


def test_lightning_and_accelerate_move_a_batch():
    from accelerate.utils import send_to_device
    from lightning.pytorch.utilities import move_data_to_device

    batch = whole(prepare_lengths([2, 3], "cpu", target=masked(), layout="packed"))
    for move in (send_to_device, move_data_to_device):
        assert {tensor.device.type for tensor in tree_leaves(move(batch, torch.device("meta")))} == {"meta"}


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_causal_model_shifts_the_adapters_labels_into_ours(side):
    from transformers import GPT2Config, GPT2LMHeadModel

    data = prepare_lengths([5, 2, 1, 0], "cpu", target={"kind": "next_token"}, layout={"kind": "padded", "side": side})
    batch, model = whole(data), GPT2LMHeadModel(GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1)).eval()
    history, labels = batch.inputs["history"], batch.targets["loss"]["labels"]
    logits = model(input_ids=history["ids"], attention_mask=history["valid"].long()).logits
    ours = cross_entropy(logits.flatten(0, 1), labels.flatten())
    torch.testing.assert_close(model(**eb.to_hugging_face(data, "loss")(batch)).loss, ours)


def test_the_adapter_passes_masked_labels_on(device):
    data = prepare_lengths([1, 0], device, target=masked())
    convert = eb.to_hugging_face(data, "loss")
    assert plain(convert(whole(data))) == {
        "input_ids": [[3], [0]],
        "attention_mask": [[1], [0]],
        "labels": [[4], [IGNORE]],
    }

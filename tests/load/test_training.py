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
import torch.distributed.checkpoint as dcp
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_leaves

import eventbatch as eb
from tests.support import evaluation_jobs
from tests.support.paths import ROOT
from tests.support.small_datasets import IGNORE, by_sample, masked, plain, prepare_lengths, refused, whole
from tests.support.trainer_jobs import EPOCHS, SAMPLES, train_with
from tests.support.training_job import train

SLOW_IMPORTS = [
    "eventbatch.dataset",
    "lightning",
    "transformers.trainer",
    "transformers.models.gpt2.modeling_gpt2",
    "transformers.models.llama.modeling_llama",
]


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


def written_by_ranks(folder):
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def test_hugging_face_evaluates_each_label_once_on_two_ranks(tmp_path):
    data = evaluation_jobs.next_token_data()
    batch = whole(data)
    labels = by_sample(batch.inputs["history"], batch.targets["loss"]["labels"])
    loss = evaluation_jobs.llama()(**eb.to_hugging_face(data, "loss")(batch)).loss.item()
    assert len(data.loader(batch_size=3)) % 2 == 1

    on_two_ranks(evaluation_jobs.evaluate, tmp_path)
    for results in written_by_ranks(tmp_path):
        for name in ("padded", "packed", "unshared", "uneven"):
            assert results[f"eval_{name}_loss"] == pytest.approx(loss, rel=1e-5)
            assert results[f"eval_{name}_labels"] == sum(map(len, labels))
        assert results["labels"] == labels
        assert results["rows_of_logits"] == len(data)


def test_hugging_face_evaluates_alike_each_time_and_refuses_what_it_cannot_do(tmp_path):
    data = prepare_lengths([9] * 5, "cpu", target=masked(token_rate=0.6))
    loader = data.loader(batch_size=2, finalizer=eb.to_hugging_face(data, "loss"))
    trainer = evaluation_jobs.trainer_of(tmp_path, loader)
    assert trainer.evaluate()["eval_loss"] == trainer.evaluate()["eval_loss"]
    with refused("Give the loader a `finalizer`"):
        trainer.evaluate(data.loader(batch_size=2))
    with refused("the loader is for 2 ranks, and the Trainer has 1"):
        trainer.evaluate(data.loader(batch_size=2, rank=0, world_size=2))
    assert trainer.evaluate([{"input_ids": [4, 5], "labels": [4, 5]}])["eval_labels"] == 2
    trainer.args.batch_eval_metrics = True
    with refused("`batch_eval_metrics`"):
        trainer.evaluate()


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_goes_on_with_one_rank_then_two_then_three(tmp_path):
    expected = [plain(batch) for batch in evaluation_jobs.checkpointed_loader()]
    alone = evaluation_jobs.checkpointed_loader()
    seen = [plain(next(iter(alone)))]
    dcp.save({"loader": alone}, checkpoint_id=tmp_path / "first")

    on_two_ranks(evaluation_jobs.go_on_from_checkpoint, tmp_path)
    seen += [batch for step in zip(*written_by_ranks(tmp_path), strict=True) for batch in step]

    three = [evaluation_jobs.checkpointed_loader(rank=rank, world_size=3) for rank in range(3)]
    for loader in three:
        dcp.load({"loader": loader}, checkpoint_id=tmp_path / "second")
    batches = [batch for step in zip(*three, strict=True) for batch in step]
    assert seen + [plain(batch) for batch in batches if not batch.metadata["is_filler"].any()] == expected
    with refused("saved with seed=0"):
        dcp.load({"loader": evaluation_jobs.checkpointed_loader(seed=1)}, checkpoint_id=tmp_path / "second")


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("key", ["filters", "evaluate", "even_ranks"])
def test_a_distributed_checkpoint_is_refused_by_a_loader_that_lacks_one_of_its_options(tmp_path, key):
    """torch loads only the keys that the new loader's own state has."""
    data = prepare_lengths(range(20), "cpu")
    options = {"evaluate": {"evaluate": True}, "even_ranks": {"even_ranks": 2}}.get(key, {})
    saved = (data.filter_by.first(15) if key == "filters" else data).loader(batch_size=2, bucket=True, **options)
    dcp.save({"loader": saved}, checkpoint_id=tmp_path)
    dcp.load({"loader": saved}, checkpoint_id=tmp_path)
    with refused(f"saved with `{key}` "):
        dcp.load({"loader": data.loader(batch_size=2, bucket=True)}, checkpoint_id=tmp_path)


def test_the_pytorch_kind_is_shared_among_real_ranks_only_if_it_is_asked_to(tmp_path):
    on_two_ranks(evaluation_jobs.share_rows, tmp_path)
    assert written_by_ranks(tmp_path) == [[[0, 2], [0, 1, 2, 3]], [[1, 3], [0, 1, 2, 3]]]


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

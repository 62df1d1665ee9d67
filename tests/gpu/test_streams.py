"""Batches are made on the caller's stream, whichever that is."""

from contextlib import nullcontext

import pytest
import torch

from eventbatch.gpu.emulator import torch_cuda
from eventbatch.gpu.emulator.machine import EmulatorError
from tests.helpers import masked, prepare_lengths, refused, varied_lengths


def prepare(device):
    return prepare_lengths(varied_lengths(2000), device, target=masked(token_rate=0.2, event_rate=0.1), fields=4)


def checksum(batch):
    ids, labels = batch.inputs["history"]["ids"], batch.targets["loss"]["labels"]
    return ((ids * 3 + labels).cumsum(1) * batch.metadata["sample_index"][:, None]).sum()


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("from_host", [False, True])
def test_each_batch_is_ready_on_the_stream_that_asked_for_it(gpu, prefetch, from_host):
    cuda, watch = (torch.cuda, nullcontext) if gpu == "cuda" else (torch_cuda.cuda, torch_cuda.watch)
    options = {"batch_size": 100, "shuffle": True, "bucket": True}
    streams, sums = [cuda.Stream(), cuda.Stream(), cuda.default_stream(0)], []
    with cuda.stream(streams[1]):
        loader = prepare("cpu" if from_host else gpu).loader(**options, prefetch=prefetch, device=gpu)
    batches = iter(loader)
    for step in range(len(loader)):
        with cuda.stream(streams[step % 3]):
            if gpu == "cuda":
                # With the stream held up, work on any other would come too early or too late.
                torch.cuda._sleep(5_000_000)
            batch = next(batches)
            with watch():
                sums.append(checksum(batch))
    batches.close()
    cuda.synchronize(0)
    assert list(map(int, sums)) == [int(checksum(batch)) for batch in prepare("cpu").loader(**options)]


def test_the_emulator_would_notice_a_missing_event(monkeypatch):
    monkeypatch.setattr(torch_cuda.Stream, "wait_event", lambda stream, event: None)
    batch = next(iter(prepare("emulated").loader(batch_size=100, prefetch=1)))
    with torch_cuda.watch(), pytest.raises(EmulatorError, match="no event between them"):
        checksum(batch)


def test_a_forked_process_gets_a_clear_refusal(gpu, monkeypatch):
    loader = prepare(gpu).loader(batch_size=100)
    monkeypatch.setattr("os.getpid", lambda: -1)
    for use in (lambda: next(iter(loader)), lambda: prepare(gpu)):
        with refused("CUDA does not survive fork"):
            use()

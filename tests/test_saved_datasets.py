"""A saved dataset gives the batches that it gave before."""

import pytest

import eventbatch as eb
from tests.random_cases import random_case
from tests.shop import batches


@pytest.mark.parametrize("seed", range(3))
def test_a_dataset_saved_on_the_cpu_gives_the_same_batches_on_any_backend(seed, device, tmp_path):
    data = random_case(seed).prepare("cpu")
    data.save(tmp_path / "data")
    loaded = eb.Dataset.load((tmp_path / "data").rename(tmp_path / "moved"), device=device)
    assert batches(loaded) == batches(data)
    assert (loaded.fitted, loaded.left_out, loaded.nbytes) == (data.fitted, data.left_out, data.nbytes)


@pytest.mark.parametrize("seed", range(6, 9))
def test_a_dataset_saved_on_a_gpu_gives_the_same_batches_on_the_cpu(seed, gpu, tmp_path):
    data = random_case(seed).prepare(gpu)
    data.save(tmp_path / "data")
    assert batches(eb.Dataset.load(tmp_path / "data", device="cpu")) == batches(data)

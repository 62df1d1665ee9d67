"""A loader's sizes that cannot fit in memory are refused, with the size and the option to change."""

import pyarrow as pa
import pytest
import torch

import eventbatch as eb
from eventbatch.load import sampling
from eventbatch.read import memory
from tests.support.sharding import events, samples, spec_of
from tests.support.small_datasets import refused
from tests.support.trace_cases import requests, word_level

WEIGHTS = [1] * 30


@pytest.fixture(autouse=True)
def _one_gib(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)


def prepare(**options):
    spec = spec_of(targets={"odd": {"kind": "label", "column": "odd"}})
    return eb.prepare(spec, tables={"events": events()}, samples=samples(odd=[0, 1] * 15), device="cpu", **options)


def open_trace(lengths):
    return eb.traces.open(pa.Table.from_pylist(requests(lengths)), tokenizer=word_level(30))


@pytest.mark.parametrize("kind", ["memory", "shards", "trace"])
def test_too_many_draws_are_refused(tmp_path, kind):
    options = {"cache": tmp_path, "memory_limit": "40KB"} if kind == "shards" else {}
    data = open_trace([3] * 30) if kind == "trace" else prepare(**options)
    with refused("max_samples: .* 2,147,483,647 draws needs about 48 GiB .* 1 GiB is free. Lower `max_samples`"):
        data.loader(batch_size=10, weights=WEIGHTS, max_samples=2**31 - 1)
    with refused("9,223,372,036,854,775,807 draws"):
        data.loader(batch_size=10, weights=WEIGHTS, max_samples=2**63 - 1)
    assert len(list(data.loader(batch_size=1, weights=WEIGHTS, max_samples=40))) == 40


def test_balancing_draws_too_and_without_either_a_huge_limit_is_no_limit():
    with refused("2,147,483,647 draws"):
        prepare().loader(batch_size=10, balance="odd", max_samples=2**31 - 1)
    assert len(prepare().loader(batch_size=10, max_samples=2**31 - 1)) == 3


def test_memory_that_runs_out_in_planning_names_the_option(monkeypatch):
    def run_out(*_):
        raise MemoryError("Unable to allocate 1.0 GiB")

    monkeypatch.setattr(sampling, "choose", run_out)
    with refused(r"while an epoch was planned \(Unable to allocate 1.0 GiB\).*`max_samples`"):
        next(iter(prepare().loader(batch_size=10)))


def test_a_huge_batch_of_prompts_is_refused():
    loader = torch.utils.data.DataLoader(open_trace([2**24] * 100), batch_size=100)
    with refused("100 prompts of 1,677,721,600 tokens in all needs about 37.5 GiB.* Lower `batch_size`"):
        next(iter(loader))


def test_a_huge_number_of_workers_is_refused():
    with refused("num_workers: should be less than or equal to 1024"):
        eb.loaders.create({"kind": "pytorch", "num_workers": 2**31 - 1}, [[1]])

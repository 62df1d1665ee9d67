"""Both backends against the naive definition, with the options of sampling, evaluation and generation.

`ORACLE_SEEDS=300 pytest tests/test_oracle_sampling.py` tries more cases.
"""

import os

import pytest

import eventbatch as eb
from tests.support.backend_agreement import splits_of
from tests.support.oracle.comparing import check_epoch
from tests.support.random_cases.sampling import sampling_case
from tests.support.sharding import compared
from tests.support.small_datasets import plain, whole

SEEDS = range(int(os.environ.get("ORACLE_SEEDS", "10")))


def frames_of(case):
    tables = {name: case.arrow(rows) for name, rows in case.tables.items()}
    return {"tables": tables, "samples": None if case.samples is None else case.arrow(case.samples)}


@pytest.mark.parametrize("seed", SEEDS)
def test_training_and_evaluation_are_what_the_oracle_says(seed, device, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("eventbatch.features.histories.slices._LISTED_AT_ONCE", 64)
        monkeypatch.setattr("eventbatch.features.ranking.id_pools._FEW_RUNS", 1)
        monkeypatch.setattr("eventbatch.features.ranking.id_pools._RUNS_FOR_A_PLACE", 1)
    case = sampling_case(seed)
    data = case.prepare(device)
    options = {"seed": seed, "epoch": seed % 5, "batch_size": (2, 4, 100, 7)[seed % 4], "shuffle": seed % 2 == 1}
    for evaluate in (False, True):
        assert check_epoch(case, data, splits_of(case)[-1], evaluate=evaluate, **options)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_evaluation_has_the_inputs_of_inference(seed):
    case = sampling_case(seed)
    data, split = case.prepare("cpu"), splits_of(case)[0]
    inferred = eb.prepare(case.spec, **frames_of(case), fitted=data.fitted, inference=True, device="cpu")
    assert repr(plain(whole(data, split, evaluate=True).inputs)) == repr(plain(whole(inferred, split).inputs))


@pytest.mark.parametrize("seed", SEEDS[4::10])
def test_shards_and_saved_datasets_give_the_same_batches(seed, tmp_path):
    case = sampling_case(seed)
    compared(case.spec, tmp_path / "cache", least_shards=1, **frames_of(case)).save(tmp_path / "saved")
    data = eb.Dataset.load(tmp_path / "saved", device="cpu")
    assert check_epoch(case, data, splits_of(case)[-1], seed=1, epoch=1, batch_size=3, in_order=False, evaluate=True)

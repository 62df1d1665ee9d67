"""Every rank makes the same number of steps, through one global sequence of batches."""

import pytest
import torch

from tests.support.small_datasets import IGNORE, masked, plain, prepare_lengths, rows_of, varied_lengths


def ranks(data, world_size, **options):
    return [data.loader(rank=rank, world_size=world_size, **options) for rank in range(world_size)]


@pytest.mark.parametrize(("samples", "drop_last", "steps"), [(9, False, 3), (9, True, 2), (1, False, 1), (5, True, 1)])
def test_ranks_make_equal_steps(device, samples, drop_last, steps):
    for loader in ranks(prepare_lengths([2] * samples, device), 2, batch_size=2, drop_last=drop_last):
        assert len(loader) == len(list(loader)) == steps


def test_rank_r_takes_every_wth_batch_from_r_on(device):
    loaders = ranks(prepare_lengths([1] * 9, device), 2, batch_size=2)
    assert [rows_of(loader) for loader in loaders] == [[[0, 1], [4, 5], [8]], [[2, 3], [6, 7], [0, 1]]]


def test_fillers_keep_their_labels_and_are_flagged(device):
    targets = {"score": {"kind": "label", "column": "score"}, "loss": {"input": "history", **masked()}}
    data = prepare_lengths([2] * 3, device, columns={"score": [9.0, 0.0, 0.0]}, targets=targets)
    batches = [batch for loader in ranks(data, 2, batch_size=1) for batch in loader]
    scores = torch.cat([batch.targets["score"]["values"] for batch in batches])
    is_filler = torch.cat([batch.metadata["is_filler"] for batch in batches])
    assert is_filler.tolist() == [False, False, False, True]
    assert scores[~is_filler].mean() == 3
    assert (batches[-1].targets["loss"]["labels"] != IGNORE).any()


@pytest.mark.parametrize("world_size", [2, 3, 8, 100])
def test_the_global_sequence_does_not_depend_on_the_world_size(device, world_size):
    data = prepare_lengths(varied_lengths(150), device, target=masked())
    options = {"max_tokens": 80, "bucket": True, "shuffle": True}
    steps = zip(*ranks(data, world_size, **options), strict=True)
    real = [plain(batch) for step in steps for batch in step if not batch.metadata["is_filler"].any()]
    assert real == [plain(batch) for batch in data.loader(**options)]

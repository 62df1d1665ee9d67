import importlib
from pathlib import Path

import pytest

import eventbatch as eb
from examples import any_spec, training
from tests.support.random_cases import random_case
from tests.support.small_datasets import whole

NAMES = sorted(path.stem for path in Path(training.__file__).parent.glob("*.yaml"))


def test_there_are_five_examples():
    assert len(NAMES) == 5


@pytest.mark.parametrize("name", NAMES)
def test_each_example_beats_guessing_on_every_task(name):
    shares = training.train(training.prepare(name, "cpu"), importlib.import_module(f"examples.{name}").Model)
    assert shares
    assert max(shares.values()) < 0.8, shares


@pytest.mark.parametrize("seed", range(3))
def test_one_example_embeds_the_fields_of_any_spec(seed):
    data = random_case(seed).prepare("cpu")
    description = eb.describe(data.fitted)
    batch = whole(data, next(iter(data.splits), None))
    by_axes = any_spec.FieldEmbeddings(description)(batch)
    for path, info in description.items():
        if info.path[0] == "inputs" and (info.path[-1] == "ids" or info.path[-2] == "present"):
            assert by_axes[info.axes].shape == (*info.of(batch).shape, training.WIDTH), path

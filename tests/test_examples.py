import importlib
from pathlib import Path

import pytest

from examples import training

NAMES = sorted(path.stem for path in Path(training.__file__).parent.glob("*.yaml"))


def test_there_are_four_examples():
    assert len(NAMES) == 4


@pytest.mark.parametrize("name", NAMES)
def test_each_example_beats_guessing_on_every_task(name):
    shares = training.train(training.prepare(name, "cpu"), importlib.import_module(f"examples.{name}").Model)
    assert shares
    assert max(shares.values()) < 0.8, shares

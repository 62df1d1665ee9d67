"""Train an example on the demo bank, and score it on customers that it has not seen."""

import shutil
import tempfile
from collections.abc import Callable
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from eventbatch.demo.bank import write_bank
from torch import nn
from torch.nn.functional import cross_entropy

import eventbatch as eb

WIDTH = 32

Predictions = dict[str, tuple[torch.Tensor, torch.Tensor]]
"""What a model returns: for each of its tasks, logits and classes. The class -100 has no loss."""


def prepare(name: str, device: str = "auto") -> eb.Dataset:
    with tempfile.TemporaryDirectory() as scratch:
        write_bank(Path(scratch))
        return eb.prepare(shutil.copy(Path(__file__).with_name(f"{name}.yaml"), scratch), device=device)


def _loss(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    return cross_entropy(logits.flatten(0, -2), classes.flatten())


def _best_guess(classes: torch.Tensor) -> float:
    """The least loss of any model that does not look at its input."""
    counts = classes[classes >= 0].bincount()
    return float(torch.special.entr(counts / counts.sum()).sum())


def train(data: eb.Dataset, make_model: Callable[[eb.Dataset], nn.Module], steps: int = 80) -> dict[str, float]:
    """Return each task's loss on the validation split, as a share of the best guess's."""
    torch.manual_seed(0)
    (validation,) = data.loader("valid", batch_size=len(data), evaluate=False)
    model = make_model(data).to(validation.metadata["sample_index"].device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    loader = data.loader("train", batch_size=64, shuffle=True, drop_last=True)
    for batch in islice(chain.from_iterable(repeat(loader)), steps):
        optimizer.zero_grad()
        sum(_loss(*task) for task in model(batch).values()).backward()
        optimizer.step()
    with torch.no_grad():
        return {name: float(_loss(*task)) / _best_guess(task[1]) for name, task in model(validation).items()}


def main(file: str, make_model: Callable[[eb.Dataset], nn.Module]) -> None:
    for task, share in train(prepare(Path(file).stem), make_model).items():
        print(f"{task}: the loss is {share:.0%} of the best guess's")

"""CoLES (Babaev and others, 2022): embeddings of customers, learned from their payments with no labels."""

from functools import partial
from typing import Any

import torch
from eventbatch.demo.bank import write_bank
from torch import nn
from torch.nn.functional import normalize

import eventbatch as eb
from examples.papers.training import WIDTH, prepare, train

MARGIN = 0.5


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.merchants = nn.Embedding(data.vocab_size("history", "merchant"), WIDTH - 1)
        self.reader = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def embed(self, view: dict[str, Any]) -> torch.Tensor:
        events = torch.cat([self.merchants(view["values"]["merchant"]), view["values"]["amount"][..., None]], -1)
        states, _ = self.reader(events)
        return normalize((states * view["valid"][..., None]).sum(1))

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        """Pull one customer's views together, and push the five nearest of other customers beyond the margin."""
        views = batch.targets["views"].values()
        embeddings = torch.cat([self.embed(view) for view in views])
        customers = batch.metadata["sample_index"].repeat(len(views))
        is_same = customers[:, None] == customers
        distances = (2 - 2 * embeddings @ embeddings.T).clamp(min=1e-6).sqrt()
        nearest_others = distances.masked_fill(is_same, torch.inf).topk(5, largest=False).values
        return distances[is_same].square().mean() + (MARGIN - nearest_others).relu().square().mean()


def run(data: eb.Dataset, epochs: int = 3) -> dict[str, float]:
    """Say how often a new customer's view is nearer to another of their own than to some other customer's."""
    (batch,) = data.loader("test", batch_size=len(data), evaluate=True)
    model = train(data, Model, epochs, rate=0.01)
    with torch.no_grad():
        similarities = model.embed(batch.targets["views"]["first"]) @ model.embed(batch.targets["views"]["second"]).T
    return {"own view is nearer": (similarities.diag()[:, None] > similarities).float().mean().item(), "by chance": 0.5}


if __name__ == "__main__":
    print(run(prepare("coles", partial(write_bank, users=400))))

"""BERT4Rec (Sun and others, 2019). `movielens.py` runs it on the real ratings."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import eventbatch as eb
from examples.papers import made_up
from examples.papers.ranking import by_popularity, hit_rate
from examples.papers.training import Transformer, prepare, train


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.reader = Transformer(data.vocab_size("history"), 30, is_causal=False, dropout=0.1)

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        labels = batch.targets["cloze"]["labels"]
        is_masked = labels >= 0
        states = self.reader(batch.inputs["history"]["ids"])[is_masked]
        return cross_entropy(self.reader.logits(states), labels[is_masked])

    def score(self, batch: eb.Batch) -> torch.Tensor:
        """In evaluation, the last slot is the appended mask."""
        return self.reader.logits(self.reader(batch.inputs["history"]["ids"])[:, -1])


def run(data: eb.Dataset, epochs: int = 40) -> dict[str, float]:
    model = train(data, Model, epochs, rate=0.005)
    return {"HR@10": hit_rate(data, model.score), "popularity's HR@10": hit_rate(data, by_popularity(data))}


if __name__ == "__main__":
    print(run(prepare("bert4rec", made_up.write_ratings)))

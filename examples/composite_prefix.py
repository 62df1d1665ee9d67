"""Predict each payment from the profile and the payments before it, and tell groups apart by payments alone."""

import torch
from torch import nn

import eventbatch as eb
from examples.training import WIDTH, Predictions, main


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.profile = nn.EmbeddingBag(data.vocab_size("profile"), WIDTH)
        self.payments = nn.Embedding(data.vocab_size("history"), WIDTH, padding_idx=0)
        self.reader = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, data.vocab_size("next"))
        self.groups = nn.Linear(WIDTH, data.vocab_size("peers"))

    def forward(self, batch: eb.Batch) -> Predictions:
        history, peers = batch.inputs["history"], batch.targets["peers"]
        prefix, payments = self.profile(batch.inputs["profile"]["ids"]), self.payments(history["ids"])
        states, _ = self.reader(torch.cat([prefix[:, None], payments], 1))
        habits = payments.sum(1) / history["lengths"].clamp(min=1)[:, None]
        return {
            "next payment": (self.head(states), batch.targets["next"]["labels"]),
            "group": (self.groups(habits), peers["values"].where(peers["present"], -100)),
        }


if __name__ == "__main__":
    main(__file__, Model)

"""A small causal model of the stream."""

from torch import nn

import eventbatch as eb
from examples.training import WIDTH, Predictions, main


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.tokens = nn.Embedding(data.vocab_size("history"), WIDTH)
        self.reader = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, data.vocab_size("next"))

    def forward(self, batch: eb.Batch) -> Predictions:
        states, _ = self.reader(self.tokens(batch.inputs["history"]["ids"]))
        return {"next token": (self.head(states), batch.targets["next"]["labels"])}


if __name__ == "__main__":
    main(__file__, Model)

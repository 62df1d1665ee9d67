"""Read typed columns in order, and predict what each payment withholds and where the next one is made."""

from torch import nn

import eventbatch as eb
from examples.training import WIDTH, Predictions, main

TASKS = (("withheld", "category"), ("withheld", "is_large"), ("next", "merchant"))


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.merchants = nn.Embedding(data.vocab_size("recent", "merchant"), WIDTH)
        self.gaps = nn.Linear(1, WIDTH)
        self.reader = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.heads = nn.ModuleList(nn.Linear(WIDTH, data.vocab_size(*task)) for task in TASKS)

    def forward(self, batch: eb.Batch) -> Predictions:
        values = batch.inputs["recent"]["values"]
        states, _ = self.reader(self.merchants(values["merchant"]) + self.gaps(values["gap"][..., None]))
        return {
            f"{target} {field}": (head(states), batch.targets[target]["values"][field])
            for head, (target, field) in zip(self.heads, TASKS, strict=True)
        }


if __name__ == "__main__":
    main(__file__, Model)

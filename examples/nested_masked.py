"""Pool tokens into events and events into histories, then fill in the masked tokens with a head for each field."""

import torch
from torch import nn

import eventbatch as eb
from examples.training import WIDTH, Predictions, main


def _means(states: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    return nn.functional.embedding_bag(torch.arange(len(states)).to(offsets), states, offsets, include_last_offset=True)


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.ranges = {field: data.id_range("history", field) for field in ("merchant", "category", "amount", "page")}
        self.words = nn.Embedding(data.vocab_size("history"), WIDTH)
        self.times = nn.Linear(5, WIDTH)
        self.mix = nn.Sequential(nn.Linear(2 * WIDTH, 2 * WIDTH), nn.GELU())
        self.heads = nn.ModuleDict({field: nn.Linear(2 * WIDTH, len(ids)) for field, ids in self.ranges.items()})

    def forward(self, batch: eb.Batch) -> Predictions:
        tokens, labels = batch.inputs["history"], batch.targets["mlm"]["labels"]
        events = tokens["events"]
        times = torch.stack([times / (100 if name == "age" else 1) for name, times in events["values"].items()], 1)
        of_events = _means(self.words(tokens["ids"]) + self.words(tokens["field_ids"]), tokens["offsets"])
        of_histories = _means(of_events, events["offsets"])
        context = torch.cat([of_events + self.times(times), of_histories[events["owner"]]], 1)
        states = self.mix(context).repeat_interleave(tokens["lengths"], 0, output_size=len(labels))
        chosen = {field: (labels >= ids.start) & (labels < ids.stop) for field, ids in self.ranges.items()}
        return {
            field: (self.heads[field](states[mine]), labels[mine] - self.ranges[field].start)
            for field, mine in chosen.items()
        }


if __name__ == "__main__":
    main(__file__, Model)

"""A generative model of hospital stays, in the shape of ETHOS (Renc and others, 2024)."""

import pyarrow as pa
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import eventbatch as eb
from examples.papers import made_up
from examples.papers.training import Transformer, prepare, train

LONGEST = 48


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.reader = Transformer(data.vocab_size("stream"), LONGEST, is_causal=True)

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        logits = self.reader.logits(self.reader(batch.inputs["stream"]["ids"]))
        return cross_entropy(logits.flatten(0, 1), batch.targets["next"]["labels"].flatten())

    @torch.no_grad()
    def continued(self, ids: torch.Tensor, steps: int) -> torch.Tensor:
        for _ in range(steps):
            chances = self.reader.logits(self.reader(ids)[:, -1]).softmax(-1)
            ids = torch.cat([ids, torch.multinomial(chances, 1)], 1)
        return ids


def simulate(data: eb.Dataset, epochs: int = 10) -> pa.Table:
    """Train, and then continue the first three rows of each test patient's stream."""
    model = train(data, Model, epochs, rate=0.005)
    (batch,) = data.loader("test", batch_size=len(data), evaluate=True)
    prompts = batch.inputs["stream"]["ids"][:, :6]
    return data.fitted.to_rows("stream", model.continued(prompts, steps=24), start=batch.metadata["cutoff"])


if __name__ == "__main__":
    rows = simulate(prepare("health", made_up.write_hospital))
    print(*rows.slice(0, 12).to_pylist(), sep="\n")
    print(f"{rows['problem'].null_count / len(rows):.0%} of {len(rows):,} rows are well formed")

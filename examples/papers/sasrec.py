"""SASRec (Kang and McAuley, 2018), trained with a sampled softmax. `movielens.py` runs it on the real ratings."""

import torch
from torch import nn

import eventbatch as eb
from examples.papers import made_up
from examples.papers.ranking import by_popularity, hit_rate
from examples.papers.training import Transformer, prepare, train


class Model(nn.Module):
    def __init__(self, data: eb.Dataset) -> None:
        super().__init__()
        self.reader = Transformer(data.vocab_size("history"), 50, is_causal=True, dropout=0.3)

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        target = batch.targets["next"]
        has_label = target["labels"] >= 0
        states = self.reader(batch.inputs["history"]["ids"])[has_label]  # [labels, WIDTH]
        ids = torch.cat([target["labels"][..., None], target["negatives"]], -1)[has_label]  # [labels, 129]
        log_q = torch.cat([target["label_log_q"][..., None], target["log_q"]], -1)[has_label]
        # With so few films, one product for all is quickest. With millions, look up the embeddings of `ids` alone.
        logits = self.reader.logits(states).gather(1, ids) - log_q
        return -logits.log_softmax(-1)[:, 0].mean()

    def score(self, batch: eb.Batch) -> torch.Tensor:
        return self.reader.logits(self.reader(batch.inputs["history"]["ids"])[:, -1])


def run(data: eb.Dataset, epochs: int = 12) -> dict[str, float]:
    model = train(data, Model, epochs, rate=0.005)
    return {"HR@10": hit_rate(data, model.score), "popularity's HR@10": hit_rate(data, by_popularity(data))}


if __name__ == "__main__":
    print(run(prepare("sasrec", made_up.write_ratings)))

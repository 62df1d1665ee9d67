"""Score a recommender by its hit rate on the whole catalogue, beside the most popular films."""

from collections.abc import Callable

import torch

import eventbatch as eb

Scorer = Callable[[eb.Batch], torch.Tensor]
"""Returns a score [samples, ids] for each id of the id space `films`."""


@torch.no_grad()
def hit_rate(data: eb.Dataset, score: Scorer, split: str = "test") -> float:
    """Return the share of users whose held-out film is among the ten best that they have not seen."""
    film_ids = data.catalogue("films")["values"]["film"]
    hits = []
    for batch in data.loader(split, batch_size=256, evaluate=True):
        scores, seen = score(batch)[:, film_ids], batch.inputs["films"]["seen"]
        scores[seen["sample"], seen["index"]] = -torch.inf
        hits.append((scores.topk(10).indices == batch.targets["held_out"]["values"][:, None]).any(1))
    return torch.cat(hits).float().mean().item()


def by_popularity(data: eb.Dataset) -> Scorer:
    """A vocabulary goes by falling count in the training rows, so the lowest ids are the most popular."""

    def score(batch: eb.Batch) -> torch.Tensor:
        ids = batch.inputs["history"]["ids"]
        return -torch.arange(data.vocab_size("history"), device=ids.device).float().expand(len(ids), -1)

    return score

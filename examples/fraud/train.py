"""Train a small model on the first three months, and score the payments of the fourth."""

import shutil
import tempfile
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import eventbatch as eb
from examples.fraud.raw_files import write_payments

WIDTH = 32
SHOP_FIELDS = ("last_day", "last_month", "fraud_rate", "visits")


class Model(nn.Module):
    """`sees_history` and `sees_shop` turn an input off, to show what it is worth."""

    def __init__(self, *, sees_history: bool = True, sees_shop: bool = True) -> None:
        super().__init__()
        self.sees_history, self.sees_shop = sees_history, sees_shop
        self.layers = nn.Sequential(nn.Linear(2 + len(SHOP_FIELDS), WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, batch: eb.Batch) -> torch.Tensor:
        amount = batch.inputs["payment"]["values"]["amount"]  # [B]
        history = batch.inputs["history"]
        excess = (amount[:, None] - history["values"]["amount"]) * history["valid"]  # [B, events]
        mean_excess = excess.sum(1) / history["lengths"].clamp(min=1)
        shop = [batch.inputs["shop"]["values"][name] * self.sees_shop for name in SHOP_FIELDS]
        logits: torch.Tensor = self.layers(torch.stack([amount, mean_excess * self.sees_history, *shop], 1))
        return logits[:, 0]


def prepare(device: str = "auto") -> eb.Dataset:
    with tempfile.TemporaryDirectory() as scratch:
        write_payments(Path(scratch))
        data = eb.prepare(shutil.copy(Path(__file__).with_name("fraud.yaml"), scratch), device=device)
    # The last payments of March were reviewed in April, so training may not know how they turned out.
    labelled: eb.Dataset = data.filter_by.labelled("fraud")
    return labelled


def area_under_curve(scores: torch.Tensor, is_fraud: torch.Tensor) -> float:
    """Return the chance that a fraud scores above an honest payment."""
    return float((scores[is_fraud, None] > scores[None, ~is_fraud]).float().mean())


def train(data: eb.Dataset, *, steps: int = 200, **inputs: bool) -> float:
    """Return the area under the ROC curve on the validation split."""
    torch.manual_seed(0)
    model = Model(**inputs).to(data.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    loader = data.loader("train", batch_size=256, shuffle=True)
    for batch in islice(chain.from_iterable(repeat(loader)), steps):
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(model(batch), batch.targets["fraud"]["values"].float()).backward()
        optimizer.step()
    (validation,) = data.loader("valid", batch_size=len(data))
    with torch.no_grad():
        return area_under_curve(model(validation), validation.targets["fraud"]["values"] == 1)


def main() -> None:
    data = prepare()
    print(f"AUC with the history and the shop: {train(data):.2f}")
    print(f"AUC without the shop:              {train(data, sees_shop=False):.2f}")
    print(f"AUC without the history:           {train(data, sees_history=False):.2f}")


if __name__ == "__main__":
    main()

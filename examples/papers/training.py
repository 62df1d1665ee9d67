"""What the four examples share: their data, a small transformer, and the training loop."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

import eventbatch as eb

WIDTH = 64


def prepare(name: str, write_data: Callable[[Path], object], device: str = "auto") -> eb.Dataset:
    """Prepare an example's spec beside the files that `write_data` puts in a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch))
        return eb.prepare(shutil.copy(Path(__file__).with_name(f"{name}.yaml"), scratch), device=device)


class Transformer(nn.Module):
    """Two layers over ids and learned positions. Its `tokens` also score the ids, as tied weights."""

    def __init__(self, id_count: int, longest: int, *, is_causal: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.tokens = nn.Embedding(id_count, WIDTH)
        self.positions = nn.Parameter(torch.randn(longest, WIDTH) * 0.02)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.embedded = nn.Sequential(nn.LayerNorm(WIDTH), nn.Dropout(dropout))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.0, "gelu", batch_first=True) for _ in range(2)
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """Return a state [samples, length, WIDTH] for each id. The id 0 is padding."""
        length = ids.shape[1]
        is_self = torch.eye(length, dtype=torch.bool, device=ids.device)
        sees = (ids != 0)[:, None, :] | is_self  # [samples, length, length]
        if self.is_causal:
            sees = sees.tril()
        hidden = ~sees.repeat_interleave(2, dim=0)  # One mask for each head.
        states = self.embedded(self.tokens(ids) + self.positions[:length])
        for layer in self.layers:
            states = layer(states, hidden)
        return states

    def logits(self, states: torch.Tensor) -> torch.Tensor:
        return states @ self.tokens.weight.T


def train(data: eb.Dataset, make_model: Callable[[eb.Dataset], nn.Module], epochs: int, rate: float) -> nn.Module:
    """Train a model whose `forward` takes a batch and returns its loss. The learning rate rises and then falls."""
    torch.manual_seed(0)
    model = make_model(data).to(data[0].metadata["sample_index"].device)
    loader = data.loader("train", batch_size=32, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * len(loader), pct_start=0.1)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
            schedule.step()
    return model.eval()

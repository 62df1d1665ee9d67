"""The demo's steps, and what it shows of each."""

from collections.abc import Iterable
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eventbatch._prepare import prepare
from eventbatch.batch import Batch
from eventbatch.dataset import Dataset
from eventbatch.encode.encodings.id_space import Token
from eventbatch.progress import bars_on
from eventbatch.tools.demo.bank import write_bank
from eventbatch.tools.demo.model import SmallTransformer

_EPOCHS = 8
_TOKENS_SHOWN = 14
_POSITIONS = 64


def run_demo(folder: Path, device: str, console: Console) -> None:
    with console.status("Writing a made-up bank"):
        spec = write_bank(folder)
    with console.status("Preparing it"):
        data = prepare(spec, device=device)
    with data:
        console.print(f"Prepared {len(data):,} samples on {data.device}, with {data.vocab_size('history')} token ids.")
        console.print(_sample_table(data))
        before, after = _train(data, console)
    result = f"The masked loss on held-out customers fell from {before:.2f} to "
    console.print(Text.assemble(result, (f"{after:.2f}", "bold"), "."))


def _value(token: Token) -> str:
    return "{:g} to {:g}".format(*token.value) if isinstance(token.value, tuple) else str(token.value)


def _sample_table(data: Dataset) -> Table:
    batch = next(iter(data.loader("train", batch_size=1)))
    ids, labels = batch.inputs["history"]["ids"][0], batch.targets["mlm"]["labels"][0]
    title = f"The last tokens of customer {batch.metadata['entity_id'][0]}"
    table = Table("id", "table", "field", "value", title=title)
    tokens = zip(ids.tolist(), data.decode("history", ids), data.decode("mlm", labels), strict=True)
    for number, seen, label in list(tokens)[-_TOKENS_SHOWN:]:
        if seen.role == "mask":
            hidden = f"masked; the label is {_value(label)}"
            table.add_row(str(number), label.table, label.field, hidden, style="yellow")
        else:
            table.add_row(str(number), seen.table, seen.field, _value(seen))
    return table


@torch.no_grad()
def _mean_loss(model: SmallTransformer, batches: Iterable[Batch]) -> float:
    return torch.stack([model(batch) for batch in batches]).mean().item()


def _train(data: Dataset, console: Console) -> tuple[float, float]:
    """Return the held-out loss before and after."""
    train = data.loader("train", batch_size=48, shuffle=True, drop_last=True)
    valid = data.loader("valid", batch_size=512, epoch=0, evaluate=False)
    torch.manual_seed(0)
    model = SmallTransformer(data.vocab_size("history"), _POSITIONS)
    model.to(next(iter(valid)).metadata["sample_index"].device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=4e-3)
    before = _mean_loss(model, valid)
    with bars_on(console) as progress:
        task = progress.add_task("Training", total=_EPOCHS * len(train))
        for _ in range(_EPOCHS):
            for batch in train:
                loss = model(batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                progress.update(task, advance=1, description=f"Training, loss {loss.item():.2f}")
    return before, _mean_loss(model, valid)

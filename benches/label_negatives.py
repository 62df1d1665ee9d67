"""Negatives for each position, against `torch.multinomial`: `python -m benches.label_negatives`."""

from functools import partial
from itertools import islice

import numpy as np
import torch

import eventbatch as eb
from benches.timing import drain, median_seconds
from eventbatch.gpu.emulator import torch_cuda

USERS, EVENTS, BATCH_SIZE, NEGATIVES = 1024, 1000, 64, 128


def prepare(item_count: int, device: str, *, draws: bool) -> tuple[eb.Dataset, torch.Tensor]:
    """Return histories of items whose popularity falls as 1 / rank, and each id's weight."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, item_count + 1)
    items = rng.choice(item_count, USERS * EVENTS, p=chances / chances.sum())
    rows = {"user": np.arange(USERS).repeat(EVENTS), "time": np.arange(len(items)), "item": items}
    vocabulary = {"kind": "vocabulary", "values": list(range(item_count))}
    negatives = {"count": NEGATIVES, "by": "popularity"} if draws else None
    spec = {
        "tables": {"events": {"entity": "user", "time": "time", "time_unit": "ticks"}},
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"item": vocabulary}}, "max_events": 51}},
        "targets": {"next": {"kind": "next_token", "input": "history", "negatives": negatives}},
    }
    weights = np.append(np.zeros(4), np.maximum(np.bincount(items, minlength=item_count), 1))
    return eb.prepare(spec, tables={"events": rows}, device=device), torch.from_numpy(weights).float()


def by_multinomial(loader: eb.Loader, weights: torch.Tensor, *, with_log_q: bool) -> None:
    """What a training loop does without the option. Unlike the option, it may draw a position's own label."""
    log_chances = (weights / weights.sum()).log()
    for batch in loader:
        labels = batch.targets["next"]["labels"]
        negatives = torch.multinomial(weights, labels.numel() * NEGATIVES, replacement=True)
        if with_log_q:
            log_chances.index_select(0, negatives)


def main() -> None:
    torch.set_num_threads(1)
    for item_count in (2_000, 20_000, 150_000):
        sampled, _ = prepare(item_count, "cpu", draws=True)
        plain, weights = prepare(item_count, "cpu", draws=False)
        baseline = partial(by_multinomial, plain.loader(batch_size=BATCH_SIZE), weights)
        seconds = median_seconds(
            {
                "eventbatch": partial(drain, sampled.loader(batch_size=BATCH_SIZE)),
                "ids alone": partial(baseline, with_log_q=False),
                "with log_q": partial(baseline, with_log_q=True),
            }
        )
        own = seconds.pop("eventbatch")
        ratios = ", ".join(f"{name}: {theirs / own:.2f}x" for name, theirs in seconds.items())
        nanoseconds = own / (USERS * 50 * NEGATIVES) * 1e9
        print(f"{item_count:,} items: {nanoseconds:.1f} ns a negative. Speed over torch, {ratios}")

    batches = iter(prepare(2_000, "emulated", draws=True)[0].loader(batch_size=8))
    next(batches)
    with torch_cuda.watch() as counts:
        drain(islice(batches, 32))
    print(f"32 batches on the emulator: {counts}")


if __name__ == "__main__":
    main()

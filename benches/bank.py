"""The NumPy backend on the `bank` workload, beside hand-written baselines.

python -m benches.bank [--scale 1]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from rich.console import Console
from rich.table import Table
from torch.utils._pytree import tree_leaves

import eventbatch as eb
from benches import baselines, shapes
from benches.host_time import stubbed
from benches.timing import drain, median_seconds
from benches.workload import TABLE_SHARES, write_workload
from eventbatch._dataset_state import store_of
from eventbatch.features.base import Sizing
from eventbatch.load.even_epochs import EvenEpochs, split_into
from eventbatch.load.options import Batching
from eventbatch.load.plan import Plan, plan_epoch
from eventbatch.load.sampling import choose
from eventbatch.tools.demo.model import SmallTransformer

Figure = tuple[str, str, str, str]
"""What was measured, the result, the goal, and the time over the floor: that of writing the output's bytes once."""

BUDGET = 65_536
ROWS = {"history": eb.spec.Rows(width=1024)}


def floor_of(sizes: Iterable[int]) -> Callable[[], None]:
    sizes = list(sizes)
    return lambda: drain(np.full(size, 1, np.uint8) for size in sizes)


def bytes_of(batches: Iterable[object]) -> Iterator[int]:
    return (sum(tensor.nbytes for tensor in tree_leaves(batch)) for batch in batches)


def preparing(folder: Path, data: eb.Dataset) -> Iterator[Figure]:
    contenders = {
        "ours": lambda: eb.prepare(folder / "bank.yaml", device="cpu"),
        "polars": lambda: baselines.prepare_with_polars(folder),
        "floor": floor_of([data.nbytes]),
    }
    seconds = median_seconds(contenders, rounds=3)
    result = f"{seconds['ours'] / seconds['polars']:.2f}x ({seconds['ours']:.2f} s)"
    yield "prepare, time over prepare_with_polars", result, "at most 0.6x", f"{seconds['ours'] / seconds['floor']:.0f}x"
    # The store leaves out users who have no sample, so it is measured against the events that it holds.
    sampled = pq.read_table(folder / "samples.parquet")["user_id"]
    events = sum(np.isin(pq.read_table(folder / f"{name}.parquet")["user_id"], sampled).sum() for name in TABLE_SHARES)
    yield "store, bytes an event", f"{data.nbytes / events:.1f}", "at most 32", ""


def loading(folder: Path, data: eb.Dataset) -> Iterator[Figure]:
    windows = baselines.prepare_with_polars(folder)
    tokens = int((windows.stop - windows.start).sum())
    options = {"batch_size": baselines.BATCH_SIZE, "shuffle": True}
    loaders = {name: data.loader(**options, layouts={"history": name}) for name in ("padded", "packed")}
    if sum(int(batch.inputs["history"]["lengths"].sum()) for batch in loaders["packed"]) != tokens:
        raise SystemExit("eventbatch and the baselines disagree on the number of tokens")
    theirs = (baselines.per_sample, baselines.whole_batch, baselines.fused_numba)
    contenders = {make.__name__: lambda make=make: drain(make(windows)) for make in theirs}
    contenders |= {
        name: partial(drain, it) for name, it in (loaders | {"host": stubbed(data).loader(**options)}).items()
    }
    floors = {f"{name} floor": floor_of(bytes_of(loader)) for name, loader in loaders.items()}
    seconds = median_seconds(contenders | floors, rounds=7)
    rivals = {"padded": ("whole_batch", "at least 1.5x"), "packed": ("fused_numba", "at least 1.0x")}
    for name in list(contenders)[:-1]:
        (rival, goal), took = rivals.get(name, ("whole_batch", "")), seconds[name]
        result = f"{seconds[rival] / took:.2f}x ({tokens / took / 1e6:.0f}M tokens/s)"
        floor = seconds["packed floor" if name == "packed" else "padded floor"]
        yield f"{name}, speed over {rival}", result, goal, f"{took / floor:.1f}x"
    result = (
        f"{seconds['host'] / seconds['fused_numba']:.2f}x ({seconds['host'] / len(loaders['padded']) * 1e6:.0f} µs)"
    )
    yield "GPU backend's host time, no launches, over fused_numba's", result, "at most 0.1x", ""


def small_batches(data: eb.Dataset) -> Iterator[Figure]:
    """Both epochs have the same tokens, so the ratio of their times is that of a token's."""
    loaders = {size: data.loader(batch_size=size, shuffle=True, layouts={"history": "packed"}) for size in (32, 2048)}
    contenders = {"small": partial(drain, loaders[32]), "large": partial(drain, loaders[2048])}
    seconds = median_seconds(contenders | {"floor": floor_of(bytes_of(loaders[32]))}, rounds=7)
    result = f"{seconds['small'] / seconds['large']:.2f}x"
    over_the_floor = f"{seconds['small'] / seconds['floor']:.1f}x"
    yield "packed, time a token at batch 32 over batch 2,048", result, "at most 1.3x", over_the_floor


def other_shapes(folder: Path) -> Iterator[Figure]:
    """Each shape takes turns with the plain one. A `columns` event counts as its four fields."""
    options = {"batch_size": baselines.BATCH_SIZE, "shuffle": True, "epoch": 0}
    specs, windows = shapes.variants(folder), baselines.prepare_with_polars(folder, with_times=True)
    plain, plain_tokens = (
        eb.prepare(specs.pop("plain"), device="cpu").loader(**options),
        (windows.stop - windows.start).sum(),
    )
    for name, spec in specs.items():
        loader = eb.prepare(spec, device="cpu").loader(**options)
        tokens = sum(int(batch.inputs["history"]["lengths"].sum()) for batch in loader) * (
            4 if name == "columns" else 1
        )
        contenders = {
            "ours": partial(drain, loader),
            "plain": partial(drain, plain),
            "floor": floor_of(bytes_of(loader)),
        }
        seconds = median_seconds(contenders, rounds=3)
        took, goal = seconds["ours"], "at most 3x" if "limit" in name else ""
        result = f"{took / tokens / (seconds['plain'] / plain_tokens):.2f}x ({tokens / took / 1e6:.0f}M tokens/s)"
        yield f"{name}, time a token over packed", result, goal, f"{took / seconds['floor']:.1f}x"
        if name == "nested":
            began = time.process_time()
            theirs = sum(len(batch["ids"]) for batch in islice(baselines.nested_per_sample(windows), 100))
            rate = theirs / (time.process_time() - began)
            yield "nested, speed over a per-sample Dataset", f"{tokens / took / rate:.1f}x", "at least 8x", ""


def padding(data: eb.Dataset) -> Iterator[Figure]:
    for name, options, goal in [
        ("batch_size=256", {"batch_size": 256}, ""),
        (f"max_tokens={BUDGET}, bucket=True", {"max_tokens": BUDGET, "bucket": True}, "at most 3%"),
        ("rows of 1,024 slots", {"max_tokens": BUDGET, "layouts": ROWS}, "at most 2%"),
    ]:
        flags = [batch.inputs["history"]["valid"] for batch in data.loader(shuffle=True, **options)]
        share = 1 - sum(int(valid.sum()) for valid in flags) / sum(valid.numel() for valid in flags)
        yield f"padding, {name}", f"{share:.2%}", goal, ""


def planning(data: eb.Dataset, count: int) -> Iterator[Figure]:
    """Shuffle, order and cut `count` samples whose lengths are drawn from the workload's."""
    rng, contents = np.random.default_rng(0), store_of(data)
    lengths, rows = rng.choice(contents.sequences["history"].lengths, count), np.arange(count)
    keys, numbers = rng.integers(2**64, size=count, dtype=np.uint64), rng.random(count)

    def plan(layout: eb.spec.Padded | eb.spec.Rows, *, bucket: bool) -> None:
        options = Batching(max_tokens=BUDGET, shuffle=True, bucket=bucket)
        sizing, backend = Sizing(lengths, layout), contents.backend

        def draw(epoch: int) -> Plan:
            return plan_epoch(choose(rows, keys, None, options, epoch), sizing, options, epoch, backend)

        EvenEpochs(draw, split_into).plan(0)

    seconds = median_seconds(
        {
            "argsort": lambda: np.argsort(numbers),
            "floor": floor_of([rows.nbytes]),
            "bucketed": lambda: plan(eb.spec.Padded(), bucket=True),
            "unbucketed": lambda: plan(eb.spec.Padded(), bucket=False),
            "rows": lambda: plan(ROWS["history"], bucket=False),
        },
        rounds=3,
    )
    for name, took in list(seconds.items())[2:]:
        result = f"{took / seconds['argsort']:.2f}x ({took:.2f} s)"
        yield (
            f"planning {count:,} samples, {name}, time over np.argsort",
            result,
            "at most 5x",
            f"{took / seconds['floor']:.0f}x",
        )


def training(folder: Path, steps: int) -> Iterator[Figure]:
    """Train one model on each loader in turn, with the same most slots in a batch.

    Vocabularies are capped, which changes no length. A softmax over all 61,000 ids would be most of so small a
    model's work, and that work is the same for each real token however a batch is padded.
    """
    spec = eb.Spec.load(folder / "bank.yaml").to_dict()
    for fields in spec["inputs"]["history"]["events"].values():
        fields["c20k"]["max_size"] = 300
    data = eb.prepare(spec, device="cpu")
    torch.manual_seed(0)
    model = SmallTransformer(data.vocab_size("history"), positions=1024, width=32, layers=1)
    optimizer = torch.optim.AdamW(model.parameters())

    def tokens_a_second(loader: eb.Loader) -> float:
        tokens, began = 0, time.process_time()
        for batch in islice(loader, steps):
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
            tokens += int(batch.inputs["history"]["lengths"].sum())
        return tokens / (time.process_time() - began)

    padded = tokens_a_second(data.loader(batch_size=BUDGET // 1024, shuffle=True))
    bucketed = tokens_a_second(data.loader(max_tokens=BUDGET, bucket=True, shuffle=True))
    result = f"{bucketed / padded:.1f}x ({bucketed:,.0f} tokens/s)"
    yield "training, bucketed over shuffled and padded", result, "at least 3x", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    torch.set_num_threads(1)
    console, table = Console(width=140), Table("bank, in CPU time", "result", "goal", "over the floor")
    with tempfile.TemporaryDirectory() as scratch, console.status("Writing the workload") as status:
        folder = Path(scratch)
        write_workload(folder, scale=scale)
        data = eb.prepare(folder / "bank.yaml", device="cpu")
        for figures in (
            preparing(folder, data),
            loading(folder, data),
            small_batches(data),
            other_shapes(folder),
            padding(data),
            planning(data, round(10_000_000 * scale)),
            training(folder, steps=max(1, round(20 * scale))),
        ):
            status.update(f"Measuring {figures.__name__}")
            for figure in figures:
                table.add_row(*figure)
    console.print(table)


if __name__ == "__main__":
    main()

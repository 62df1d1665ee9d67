"""The GPU backend on the `bank` workload, beside eager torch, the CPU backend and a plain copy."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

import eventbatch as eb
from benches.timing import drain, median_seconds
from benches.workload import write_workload
from eventbatch.backend.protocol import Backend
from eventbatch.read.source import Source


def eager_batches(data: eb.Dataset, batch_size: int) -> Iterator[tuple[torch.Tensor, ...]]:
    """The same padded, masked batches from torch's own operations on the same store, with no synchronisation."""
    store = data._contents.sequences["history"]
    stored, starts = store.tokens.ids, store.picks.starts * store.laid[0].track.pieces.width
    order = torch.randperm(len(data))
    host_lengths = torch.from_numpy(store.lengths)
    widths = [int(host_lengths[rows].max()) for rows in order.split(batch_size)]
    device = stored.device
    lengths, places = host_lengths.to(device), torch.arange(max(widths), device=device)
    for rows, width in zip(order.to(device).split(batch_size), widths, strict=True):
        valid = places[:width] < lengths[rows, None]
        ids = stored[(starts[rows, None] + places[:width]) * valid].long() * valid
        hidden = (torch.rand(ids.shape, device=device) < 0.15) & valid
        yield ids.masked_fill(hidden, 3), ids.masked_fill(~hidden, -100), valid


def columns_kept_on_their_device() -> AbstractContextManager[object]:
    """Read each table once for each backend, in the round that warms up."""
    read, kept = Source.read, {}

    def read_once(source: Source, backend: Backend) -> dict[str, object]:
        if (key := (source.place, backend.name)) not in kept:
            kept[key] = read(source, backend)
        return dict(kept[key])

    return mock.patch.object(Source, "read", read_once)


def check_agreement(data: eb.Dataset, on_cpu: eb.Dataset) -> None:
    """CuPy sorts, scans and counts large arrays with other code than the tests' small ones."""
    assert data.fitted == on_cpu.fitted, "the fitted states differ"
    for pair in zip(*(each.loader(batch_size=16_384, shuffle=True) for each in (data, on_cpu)), strict=True):
        torch.testing.assert_close(*((each.inputs, each.targets) for each in pair), rtol=0, atol=0, check_device=False)


def measure(device: str, scale: float) -> dict[str, float]:
    """Time whole epochs by the wall clock, planning included."""

    def clock() -> float:
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    with tempfile.TemporaryDirectory() as scratch:
        write_workload(Path(scratch), scale=scale)
        spec = Path(scratch, "bank.yaml")
        prepares = {name: lambda name=name: eb.prepare(spec, device=name) for name in ("cpu", device)}
        preparing = median_seconds(prepares, rounds=3, clock=clock)
        with columns_kept_on_their_device():
            from_columns = median_seconds(prepares, rounds=3, clock=clock)
        data = eb.prepare(spec, device=device)
        check_agreement(data, eb.prepare(spec, device="cpu"))

    loaders = {
        "padded": data.loader(batch_size=256, shuffle=True),
        "packed": data.loader(batch_size=256, shuffle=True, layouts={"history": "packed"}),
        "large": data.loader(batch_size=16_384, shuffle=True, epoch=0),
    }
    tokens = sum(int(batch.inputs["history"]["lengths"].sum()) for batch in loaders["large"])
    written = sum(tensor.nbytes for batch in loaders["large"] for tensor in tree_leaves(batch))
    source = torch.zeros(written, dtype=torch.uint8, device="cuda" if device == "cuda" else "cpu")
    contenders = {name: lambda loader=loader: drain(loader) for name, loader in loaders.items()}
    seconds = median_seconds(
        contenders | {"eager": lambda: drain(eager_batches(data, 256)), "copy": source.clone}, clock=clock
    )
    return {
        "prepare from Parquet, seconds": preparing[device],
        "prepare from Parquet, speed over the CPU backend": preparing["cpu"] / preparing[device],
        "prepare from columns on the device, speed over the CPU backend": from_columns["cpu"] / from_columns[device],
        "padded, batch 256, real tokens a second": tokens / seconds["padded"],
        "packed, batch 256, real tokens a second": tokens / seconds["packed"],
        "padded, batch 256, speed over eager torch": seconds["eager"] / seconds["padded"],
        # A copy reads and writes each byte. A batch writes its outputs, and reads four bytes for each token.
        "padded, batch 16384, share of copy bandwidth": (written + 4 * tokens)
        / seconds["large"]
        / (2 * written / seconds["copy"]),
    }

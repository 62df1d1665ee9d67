"""`prepare` on the device: beside the CPU backend, and as the first thing that a process does."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from unittest import mock

import eventbatch as eb
from benches.figures.bench import BATCH_SIZE, Bench, Figure, Twins
from eventbatch.backend.protocol import Backend
from eventbatch.read.source import Source


def columns_kept_on_their_device() -> AbstractContextManager[object]:
    """Read each table once for each backend, in the round that warms up."""
    read, kept = Source.read, {}

    def read_once(source: Source, backend: Backend) -> dict[str, object]:
        key = source.place, backend.name
        if key not in kept:
            kept[key] = read(source, backend), source.file_sizes
        columns, source.file_sizes = kept[key]
        return dict(columns)

    return mock.patch.object(Source, "read", read_once)


def compared(bench: Bench, label: str) -> Iterator[Figure]:
    prepares = {device: partial(eb.prepare, bench.spec, device=device) for device in ("cpu", bench.device)}
    seconds = bench.median_seconds(prepares, rounds=3)
    Twins(prepares[bench.device](), bench.bank.on_cpu).checked_loader(batch_size=BATCH_SIZE)
    yield f"prepare {label}, seconds", seconds[bench.device]
    yield f"prepare {label}, speed over the CPU backend", seconds["cpu"] / seconds[bench.device]


def over_the_cpu(bench: Bench) -> Iterator[Figure]:
    yield from compared(bench, "from Parquet")
    with columns_kept_on_their_device():
        yield from compared(bench, "from columns on the device")


def first_batch(bench: Bench, cache: str) -> Iterator[Figure]:
    """This needs a new process. It counts starting CUDA and importing CuPy, and not importing torch or eventbatch."""
    spec, prepare = bench.spec, eb.prepare
    # The bench's own clock would start CUDA.
    began = time.perf_counter()
    data = prepare(spec, device=bench.device)
    prepared = bench.clock()
    next(iter(data.loader(batch_size=BATCH_SIZE, shuffle=True)))
    loaded = bench.clock()
    Twins(data, prepare(spec, device="cpu")).checked_loader(batch_size=BATCH_SIZE)
    yield f"first prepare of a process, with {cache}, seconds", prepared - began
    yield f"first batch of a process, with {cache}, seconds", loaded - prepared

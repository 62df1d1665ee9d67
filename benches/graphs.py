"""The graph sampler's speed, beside a hand-written sampler of the same neighbourhoods in Python and in Numba.

python -m benches.graphs [--scale 1.0] [--device cpu]
"""

import argparse
import time
from functools import partial

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from rich.console import Console
from rich.table import Table

import eventbatch as eb
from benches.timing import drain, median_seconds

USERS, SHOPS, PAYMENTS, SAMPLES, TICKS = 50_000, 5_000, 2_000_000, 8_192, 10**7
BATCH, OF_A_USER, OF_A_SHOP = 256, 16, 8
MOST_NODES = OF_A_USER * (1 + OF_A_SHOP) + 1
NO_COUNTING = {"_nrt": False}
"""Numba would otherwise spend most of its time counting references to arrays."""
TIMED = {"time": "time", "time_unit": "ticks"}


def make_tables(scale: float) -> tuple[dict[str, dict[str, np.ndarray]], dict[str, np.ndarray]]:
    """Users' activity is log-normal, and shops' popularity follows Zipf's law."""
    rng = np.random.default_rng(0)
    users, shops, payments, samples = (max(int(size * scale), 1) for size in (USERS, SHOPS, PAYMENTS, SAMPLES))
    activity, popularity = rng.lognormal(0, 1, users), 1 / np.arange(1, shops + 1)
    paid = {
        "user": rng.choice(users, payments, p=activity / activity.sum()),
        "shop": rng.choice(shops, payments, p=popularity / popularity.sum()),
        "time": np.sort(rng.integers(TICKS, size=payments)),
    }
    tables = {"users": {"user": np.arange(users)}, "shops": {"shop": np.arange(shops)}, "payments": paid}
    for table, size in zip(tables.values(), (users, shops, payments), strict=True):
        table["x"] = rng.random(size, np.float32)
    return tables, {"user": rng.integers(users, size=samples), "time": rng.integers(TICKS // 2, TICKS, size=samples)}


def spec_of(pick: str) -> dict:
    hops = [
        {"reverse": {"payments.user": OF_A_USER}},
        {"follow": ["payments.shop"]},
        {"reverse": {"payments.shop": OF_A_SHOP}},
        {"follow": ["payments.user"]},
    ]
    nodes = {name: {"x": "raw"} for name in ("users", "shops", "payments")}
    payments = {"links": {"user": "users", "shop": "shops"}, **TIMED}
    return {
        "tables": {"users": {"key": "user"}, "shops": {"key": "shop"}, "payments": payments},
        "samples": {"entity": "user", **TIMED},
        "inputs": {"graph": {"kind": "graph", "root": "users", "nodes": nodes, "hops": hops, "pick": pick}},
    }


@register_jitable(**NO_COUNTING)
def add(nodes, table, row, sample):
    """Return the row's place among the table's nodes, adding it if this sample does not have it yet."""
    places, rows, owners, counts = nodes
    place = places[table, row]
    if not (0 <= place < counts[table] and rows[table, place] == row and owners[table, place] == sample):
        place = places[table, row] = counts[table]
        rows[table, place], owners[table, place] = row, sample
        counts[table] += 1
    return place


@register_jitable(**NO_COUNTING)
def latest(neighbours, node, cutoff, fan_out):
    edges, _, times = neighbours
    start = edges[node]
    stop = start + np.searchsorted(times[start : edges[node + 1]], cutoff)
    return range(max(start, stop - fan_out), stop)


def sample_batch(roots, cutoffs, by_user, by_shop, user_of, shop_of, places, rows, owners, counts, ends):
    """Fill `rows`, `owners` and `counts` for users, shops and payments, and `ends` with each payment's edges."""
    nodes = places, rows, owners, counts
    for sample in range(len(roots)):
        first_shop, first_payment = counts[1], counts[2]
        add(nodes, 0, roots[sample], sample)
        for at in latest(by_user, roots[sample], cutoffs[sample], OF_A_USER):
            payment = by_user[1][at]
            add(nodes, 2, payment, sample)
            add(nodes, 1, shop_of[payment], sample)
        for place in range(first_shop, counts[1]):
            for at in latest(by_shop, rows[1, place], cutoffs[sample], OF_A_SHOP):
                add(nodes, 2, by_shop[1][at], sample)
        for place in range(first_payment, counts[2]):
            ends[0, place] = add(nodes, 0, user_of[rows[2, place]], sample)
            ends[1, place] = add(nodes, 1, shop_of[rows[2, place]], sample)


class HandWritten:
    def __init__(self, tables, samples, sampler):
        self._tables, self._samples, self._sampler, paid = tables, samples, sampler, tables["payments"]

        def neighbours(link, count):
            order = np.argsort(paid[link], kind="stable")
            return paid[link][order].searchsorted(np.arange(count + 1)), order, paid["time"][order]

        lists = [neighbours(link, len(tables[f"{link}s"]["x"])) for link in ("user", "shop")]
        self._graph = *lists, paid["user"], paid["shop"], np.full((3, len(paid["x"])), -1)

    def __iter__(self):
        for first in range(0, len(self._samples["user"]), BATCH):
            roots, cutoffs = (self._samples[name][first : first + BATCH] for name in ("user", "time"))
            (rows, owners, ends), counts = np.empty((3, 3, BATCH * MOST_NODES), np.int64), np.zeros(3, np.int64)
            self._sampler(roots, cutoffs, *self._graph, rows, owners, counts, ends)
            x = [table["x"].take(rows[n, : counts[n]]) for n, table in enumerate(self._tables.values())]
            edges = [np.stack([np.arange(counts[2]), end[: counts[2]]]) for end in ends[:2]]
            yield [torch.from_numpy(array) for array in (*x, *edges, *(owners[n, : counts[n]] for n in range(3)))]


def check_same_nodes(batches, by_hand) -> int:
    """Return the number of nodes in an epoch."""
    total = 0
    for batch, theirs in zip(batches, by_hand, strict=True):
        graph = batch.to("cpu").inputs["graph"]
        for nodes, x in zip(graph["nodes"].values(), theirs, strict=False):
            assert torch.equal(nodes["values"]["x"].sort().values, x.sort().values)
            total += len(x)
        assert [edges.shape for edges in graph["edges"].values()] == [edges.shape for edges in theirs[3:5]]
    return total


def measure(scale: float, device: str, *, rounds: int = 5) -> tuple[dict[str, float], float]:
    """Return each contender's seconds for a batch, and the nodes in a batch."""
    tables, samples = make_tables(scale)
    few = {name: column[:BATCH] for name, column in samples.items()}
    loaders = {
        f"eventbatch, {pick}": eb.prepare(spec_of(pick), tables=tables, samples=samples, device=device).loader(
            batch_size=BATCH
        )
        for pick in ("recent", "uniform")
    }
    compiled, steps = (
        HandWritten(tables, samples, numba.njit(sample_batch, **NO_COUNTING)),
        len(loaders["eventbatch, recent"]),
    )
    nodes = check_same_nodes(loaders["eventbatch, recent"], compiled)

    def run(batches):
        drain(batches)
        if device.startswith("cuda"):
            torch.cuda.synchronize()

    epochs = loaders | {"Numba, recent": compiled, "Python, recent": HandWritten(tables, few, sample_batch)}
    clock = time.perf_counter if device.startswith("cuda") else time.process_time
    seconds = median_seconds({name: partial(run, own) for name, own in epochs.items()}, rounds=rounds, clock=clock)
    return {name: own / (1 if name.startswith("Python") else steps) for name, own in seconds.items()}, nodes / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)
    seconds, nodes = measure(options.scale, options.device)
    table = Table("Sampler", "ms a batch", "Speed against Python", title=f"{BATCH} samples, {nodes:,.0f} nodes a batch")
    for name, own in seconds.items():
        table.add_row(name, f"{own * 1e3:.2f}", f"{seconds['Python, recent'] / own:.1f}x")
    Console().print(table)


if __name__ == "__main__":
    main()

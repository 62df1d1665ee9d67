"""Prompts for the three real traces: their speed beside the usual method, and how exact they are.

python -m benches.traces FOLDER [--tokenizer NAME]... [--verify]
"""

import argparse
import json
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from faker import Faker
from rich.console import Console
from rich.table import Table
from tokenizers import Tokenizer

from benches.timing import drain, median_seconds
from eventbatch import traces

TOKENIZERS = ("openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small")
USUAL_TOKENS = 100_000
"""The usual method is timed on the first requests only, as a whole trace would take it minutes."""
CHARACTERS_A_TOKEN = 6
MOONCAKE_BLOCK = 512
BATCH_TOKENS = 2**15


def usual_prompts(counts: Iterable[int], tokenizer: Tokenizer) -> Iterator[str]:
    """Faker text, encoded, cut and decoded. It asks for little more text than it needs, and never checks the result."""
    faker = Faker()
    faker.seed_instance(0)
    for count in counts:
        ids: list[int] = []
        while len(ids) < count:
            text = faker.text(max((count - len(ids)) * CHARACTERS_A_TOKEN, 20))
            ids += tokenizer.encode(text, add_special_tokens=False).ids
        yield tokenizer.decode(ids[:count])


def packed_ids(trace: traces.Trace) -> Iterator[np.ndarray]:
    """Each request's ids, from the NumPy backend's packed batches."""
    budget = max(trace.summary().prompt_tokens.most, BATCH_TOKENS)
    for batch in trace.loader(device="cpu", max_tokens=budget, layout="packed"):
        tokens = batch.inputs["prompt"]
        yield from np.split(tokens["ids"].numpy(), tokens["offsets"][1:-1].numpy())


def speeds(trace: traces.Trace, tokenizer: Tokenizer) -> list[str]:
    counts = np.array([row["prompt_tokens_count"] for row in trace])
    first = counts[: counts.cumsum().searchsorted(USUAL_TOKENS) + 1].tolist()
    shuffled = np.random.default_rng(0).permutation(len(trace)).tolist()
    contenders = {
        "usual": lambda: drain(usual_prompts(first, tokenizer)),
        "iterating": partial(drain, trace),
        "by index": lambda: drain(trace[index] for index in range(len(trace))),
        "at random": lambda: drain(trace[index] for index in shuffled),
        "ids": lambda: drain(packed_ids(trace)),
    }
    seconds = median_seconds(contenders, rounds=3)
    usual = sum(first) / seconds.pop("usual")
    rates = [counts.sum() / spent for spent in seconds.values()]
    return [f"{usual / 1e6:.2f}", *(f"{rate / 1e6:.1f} ({rate / usual:.0f}x)" for rate in rates)]


def longest_shared(sequences: list[np.ndarray]) -> list[int]:
    """For each sequence, measure the longest start that it shares with an earlier one."""
    order = sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
    ranks = np.argsort(order)
    shared = []
    for index, sequence in enumerate(sequences):
        # The best match is a neighbour in sorted order, among those that came earlier.
        earlier = ranks[:index]
        nearest = (
            earlier[earlier < ranks[index]].max(initial=-1),
            earlier[earlier > ranks[index]].min(initial=len(order)),
        )
        others = [sequences[order[rank]] for rank in nearest if 0 <= rank < len(order)]
        shared.append(max((_common_start(sequence, other) for other in others), default=0))
    return shared


def _common_start(first: np.ndarray, second: np.ndarray) -> int:
    size = min(len(first), len(second))
    return int(np.append(first[:size] != second[:size], True).argmax())


def recorded_reuse(path: Path, requests: int) -> list[int]:
    """Work out from the file alone how many of each request's tokens were seen before. Only Mooncake records any."""
    if path.suffix != ".jsonl":
        return [0] * requests
    rows = sorted(map(json.loads, path.read_text().splitlines()), key=lambda row: row["timestamp"])
    labels = [np.array(row["hash_ids"], np.int32).repeat(MOONCAKE_BLOCK)[: row["input_length"]] for row in rows]
    return longest_shared(labels)


def exactness(path: Path, trace: traces.Trace, tokenizer: Tokenizer) -> list[str]:
    """Tokenise every prompt."""
    ids, exact = [], 0
    for row in trace:
        ids.append(np.array(tokenizer.encode_batch_fast([row["prompt"]], add_special_tokens=False)[0].ids, np.int32))
        exact += len(ids[-1]) == row["prompt_tokens_count"]
    as_recorded = np.equal(longest_shared(ids), recorded_reuse(path, len(trace))).sum()
    as_batched = sum(np.array_equal(*pair) for pair in zip(ids, packed_ids(trace), strict=True))
    return [f"{count}/{len(trace)}" for count in (exact, as_recorded, as_batched)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Holds Mooncake's trace as .jsonl, and the others as .csv.")
    parser.add_argument("--tokenizer", action="append", help="By default gpt2, BERT and T5.")
    parser.add_argument("--verify", action="store_true", help="Tokenise every prompt, in place of timing.")
    arguments = parser.parse_args()
    checks = "exact length", "recorded reuse", "same ids"
    contenders = "usual", "iterating", "by index", "at random", "ids"
    figures = checks if arguments.verify else contenders
    title = "Requests" if arguments.verify else "Million tokens a CPU second (goal: 50x the usual method)"
    table = Table("trace", "tokenizer", "open, s", *figures, title=title)
    for name in arguments.tokenizer or TOKENIZERS:
        tokenizer = Tokenizer.from_pretrained(name)
        # Given a name, `open` loads a tokenizer of its own, so the one that judges it has had no part in the prompts.
        given = name if arguments.verify else tokenizer
        for path in sorted([*arguments.folder.glob("*.jsonl"), *arguments.folder.glob("*.csv")]):
            began = time.process_time()
            trace = traces.open(path, tokenizer=given)
            opening = time.process_time() - began
            results = exactness(path, trace, tokenizer) if arguments.verify else speeds(trace, tokenizer)
            table.add_row(trace.format, name.split("/")[-1], f"{opening:.2f}", *results)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()

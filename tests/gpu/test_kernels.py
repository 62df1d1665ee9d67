"""Every kernel runs here, over several blocks, so that the sanitizers of `benches.gpu_check` see them all.

These cases need no library that a GPU machine may lack.
"""

import string
from functools import partial

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

import eventbatch as eb
from eventbatch.gpu.emulator import emulated_runtime
from eventbatch.gpu.runtime import cuda_runtime
from tests.support.small_datasets import TICKS, masked, plain
from tests.support.trace_cases import Bytes, random_requests, write_lines

SAMPLES, EVENTS, ITEMS = 300, 1000, 40
WORDS = [first + second for first in string.ascii_lowercase for second in "aeiou"]
ITEM_FIELDS = {"price": "zscore", "tags": "vocabulary"}
AGE = {"kind": "buckets", "bins": 4, "time": "age"}
PAGES = {"kind": "tokens", "events": {"visits": {"pages": "vocabulary"}}, "markers": {"before": "bos"}}
SPEC = {
    "tables": {
        "users": {"key": "key"},
        "items": {"key": "item"},
        "events": {**TICKS, "recorded": "recorded", "links": {"key": "users", "item": "items"}},
        "visits": TICKS,
    },
    "samples": TICKS,
    "inputs": {
        "history": {"kind": "tokens", "events": {"events": {"item": "vocabulary"}}, "max_events": 8},
        "merged": {
            "kind": "tokens",
            "events": {"events": {"item": "vocabulary"}, "visits": {"pages": "vocabulary", "age": AGE}},
            "limits": {"events": 5, "visits": 3},
        },
        **dict.fromkeys(("plain", "shifted", "masked", "mixed"), PAGES),
        "thinned": {**PAGES, "events": {"visits": {"age": AGE}}, "dropout": 0.3, "gap_token": {"min_gap": 3}},
        "slate": {
            "kind": "candidates",
            "items": {"items": ITEM_FIELDS},
            "negatives": {"count": 5, "by": "popularity", "exclude": "history", "interactions": {"events": "item"}},
        },
        "graph": {
            "kind": "graph",
            "root": "users",
            "nodes": {"users": {}, "items": ITEM_FIELDS, "events": {}},
            "hops": [{"reverse": {"events.key": 3}}, {"follow": ["events.item"]}, {"reverse": {"events.item": 2}}],
            "pick": "uniform",
        },
    },
    "targets": {
        "loss": {"input": "history", **masked(token_rate=0.2, random_share=0.1)},
        "next_page": {"kind": "next_token", "input": "shifted", "negatives": {"count": 40, "by": "popularity"}},
        "next_age": {"kind": "next_token", "input": "thinned", "negatives": {"count": 3, "per": "batch"}},
        "masked_page": {"input": "masked", **masked()},
        "mixed_page": {"input": "mixed", **masked(random_share=0.1)},
        "next": {"kind": "item", "input": "slate", "column": "next"},
    },
}


def table_loaders(device):
    draw = partial(np.random.default_rng(0).integers, 0)
    tags, times = [list(range(item % 4)) for item in range(ITEMS)], draw(100, EVENTS)
    events = {"key": draw(50, EVENTS), "item": draw(ITEMS, EVENTS), "time": times, "recorded": times + draw(9, EVENTS)}
    items = {"item": np.arange(ITEMS), "price": draw(99, ITEMS), "tags": tags}
    visits = {"key": draw(50, EVENTS), "time": draw(100, EVENTS), "pages": [list(range(n)) for n in draw(4, EVENTS)]}
    tables = {"users": {"key": np.arange(50)}, "items": items, "events": events, "visits": visits}
    samples = {"key": draw(55, SAMPLES), "time": draw(100, SAMPLES), "next": draw(ITEMS + 1, SAMPLES)}
    data = eb.prepare(SPEC, tables=tables, samples=samples, device=device)
    for layout in ("padded", "packed"):
        yield data.loader(batch_size=SAMPLES - 1, shuffle=True, layouts={"history": layout, "slate": layout})


def prompt_loaders(device, folder):
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(["[UNK]", *WORDS])}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    path = write_lines(folder, random_requests(0, 40, 16))
    for tokenizer in (words, Bytes()):
        yield eb.traces.open(path, tokenizer=tokenizer, block_size=16).loader(device=device, batch_size=39)


def test_every_kernel_is_launched_and_gives_what_the_cpu_does(gpu, tmp_path, monkeypatch):
    kernels, launched = (cuda_runtime(None) if gpu == "cuda" else emulated_runtime()).kernels, set()

    def launch(name, kernel, *arguments):
        launched.add(name)
        kernel(*arguments)

    def batches(device):
        loaders = *table_loaders(device), *prompt_loaders(device, tmp_path)
        return [plain(batch) for loader in loaders for batch in loader]

    for name, kernel in kernels.items():
        monkeypatch.setitem(kernels, name, partial(launch, name, kernel))
    monkeypatch.setattr("eventbatch.traces.vocabulary._faker_words", lambda: WORDS)
    assert batches(gpu) == batches("cpu")
    assert launched == kernels.keys()

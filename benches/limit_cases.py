"""Seeded specs and data for `benches.limits`. Each case adds some kinds of field, input or label to a plain history."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Spec = dict[str, Any]

EVENTS_OF_A_USER, ITEMS, WORDS, SPAN = 200, 5000, 3000, 10**6
TIMED = {"entity": "user", "time": "time", "time_unit": "s"}


def _sentences(rng: np.random.Generator, count: int, length: int) -> pa.Array:
    words = np.array(["".join(letters) for letters in rng.choice(list("etaoinshrdlu"), (WORDS, 5))])
    return pa.array([" ".join(row) for row in words[rng.integers(WORDS, size=(count, length))]])


def _lists(values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, values.size + 1, values.shape[1], dtype=np.int32), values.ravel())


def write_tables(folder: Path, events: int) -> None:
    """Write the tables that all cases read. Only the events and the samples grow."""
    rng, users = np.random.default_rng(0), events // EVENTS_OF_A_USER
    times = rng.integers(SPAN, size=events)
    tables = {
        "events": {
            "user": rng.integers(users, size=events),
            "time": times,
            "recorded": times + rng.integers(SPAN // 12, size=events),
            "item": rng.integers(ITEMS, size=events),
            "shop": pa.array([f"shop {number}" for number in range(300)]).take(rng.integers(300, size=events)),
            "amount": rng.lognormal(size=events),
            "basket": times // 5000,
            "tags": _lists(rng.integers(500, size=(events, 8), dtype=np.int32)),
            "note": _sentences(rng, 2000, 6).take(rng.integers(2000, size=events)),
        },
        "samples": {
            "user": rng.integers(users, size=events // 20),
            "time": rng.integers(SPAN // 4, SPAN * 3 // 4, size=events // 20),
            "item": rng.integers(ITEMS, size=events // 20),
            "clicked": rng.integers(2, size=events // 20),
        },
        "items": {
            "item": np.arange(ITEMS),
            "vector": pa.FixedSizeListArray.from_arrays(rng.random(ITEMS * 128, np.float32), 128),
            "title": _sentences(rng, ITEMS, 30),
            "labels": _lists(rng.integers(500, size=(ITEMS, 30))),
        },
        "prices": {
            "item": np.arange(8 * ITEMS) % ITEMS,
            "time": rng.permutation(8 * ITEMS) * (SPAN // (8 * ITEMS)),
            "price": rng.lognormal(size=8 * ITEMS),
        },
        "users": {"user": np.arange(users), "age": rng.integers(90, size=users)},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=50_000)


def plain_spec(folder: Path) -> Spec:
    prices = {"table": "prices", "columns": "item"}
    links = {"item": "items", "now": prices | {"as_of": "cutoff"}, "past": prices | {"many": "item"}}
    tables = {
        "events": TIMED | {"links": links},
        "items": {"key": "item"},
        "prices": {"key": "item", "time": "time", "time_unit": "s"},
        "users": {"key": "user"},
    }
    return {
        "tables": {name: table | {"path": str(folder / f"{name}.parquet")} for name, table in tables.items()},
        "samples": TIMED | {"path": str(folder / "samples.parquet"), "links": {"item": "items"}},
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"item": "vocabulary"}}, "max_events": 256}},
        "targets": {},
    }


def _input(name: str, kind: str, fields: dict[str, Any], **options: object) -> Callable[[Spec], None]:
    own = {"kind": kind, "events": {"events": fields}, "max_events": 256, **options}
    return lambda spec: spec["inputs"].update({name: own})


def _target(name: str, **options: object) -> Callable[[Spec], None]:
    def add(spec: Spec) -> None:
        _input(f"for_{name}", "tokens", {"shop": "vocabulary", "amount": "buckets"})(spec)
        spec["targets"][name] = {"input": f"for_{name}", **options}

    return add


def _update(*path: str, **options: object) -> Callable[[Spec], None]:
    def change(spec: Spec) -> None:
        for key in path:
            spec = spec[key]
        spec.update(options)

    return change


def _sample_for_each_event(spec: Spec) -> None:
    spec["samples"] = {"table": "events", "every": "event"}
    spec["inputs"].pop("item", None)


_WINDOWS = {
    f"{aggregate}_{window}": {"kind": "zscore", "column": "amount", "aggregate": aggregate, "window": f"{window}s"}
    for aggregate in ("sum", "mean", "max", "last")
    for window in (10_000, 200_000)
}
_ENCODINGS = {
    "shop": {"kind": "hash", "size": 1000},
    "amount": "raw",
    "score": {"kind": "zscore", "column": "amount", "log": True},
    "large": {"kind": "threshold", "column": "amount"},
    "by_shop": {"kind": "buckets", "column": "amount", "by": "shop"},
    "hour": {"kind": "vocabulary", "time": "hour"},
}
_TIME_DELTAS = {"age": {"kind": "buckets", "time": "age"}, "gap": {"kind": "zscore", "time": "gap"}}

KINDS: dict[str, Callable[[Spec], None]] = {
    "plain": lambda spec: None,
    "encodings": _input("encodings", "columns", _ENCODINGS),
    "time_deltas": _input("time_deltas", "columns", _TIME_DELTAS),
    "lists": _input("lists", "tokens", {"tags": "vocabulary"}, extras=["value_positions", "field_ids"]),
    "text": _input("text", "tokens", {"note": {"kind": "text", "vocabulary_size": 500}}),
    "nested": _input("nested", "nested", {"shop": "vocabulary", "tags": "vocabulary"}),
    "composite": _input("composite", "composite", {"shop": "vocabulary", "amount": "buckets"}, top_k=5000),
    "linked_vector": _input("linked_vector", "columns", {"item.vector": "raw"}),
    "linked_text": _input("linked_text", "columns", {"item.title": "text"}),
    "linked_words": _input("linked_words", "tokens", {"item.title": "text"}),
    "linked_lists": _input("linked_lists", "columns", {"item.labels": "vocabulary"}),
    "linked_tokens": _input("linked_tokens", "tokens", {"item.labels": "vocabulary"}),
    "many": _input("many", "columns", {"past.price": "zscore"}),
    "versions": _input("versions", "columns", {"now.price": "zscore"}),
    "sample_vector": _update("inputs", item={"kind": "columns", "sample": {"item.vector": "raw"}}),
    "profile": _update("inputs", profile={"kind": "columns", "entity": {"users": {"age": "buckets"}}}),
    "aggregates": _update("inputs", totals={"kind": "columns", "entity": {"events": _WINDOWS}}),
    "late_rows": _update("tables", "events", recorded="recorded"),
    "shuffled_ties": _update("tables", "events", ties="shuffle"),
    "max_tokens": _input("max_tokens", "tokens", {"tags": "vocabulary"}, max_tokens=500),
    "stride": _input("stride", "tokens", {"shop": "vocabulary"}, max_events=16, stride=2),
    "every_event": _sample_for_each_event,
    "masked": _target("masked", kind="masked"),
    "next_token": _target("next_token", kind="next_token"),
    "views": _target("views", kind="views"),
    "label": _update("targets", spent={"kind": "label", "table": "events", "window": "1d", "aggregate": "count"}),
}


def _window_label(aggregate: str, column: str, **options: object) -> Callable[[Spec], None]:
    label = {"kind": "label", "table": "events", "aggregate": aggregate, "column": column}
    return _update("targets", **{aggregate: label | options})


NAMED_KINDS: dict[str, Callable[[Spec], None]] = {
    "set": _window_label("set", "item", window="3d", encoding="vocabulary"),
    "distinct_tags": _window_label("distinct", "tags", window="3d"),
    "next_basket": _window_label("next_basket", "item.labels", encoding="vocabulary"),
}
"""Only `--kinds` gives these, so that each seed keeps its spec."""


def random_kinds(seed: int) -> list[str]:
    """Draw three kinds. The seeds below `len(KINDS)` have every kind between them."""
    names = list(KINDS)
    drawn = {names[seed % len(names)], *np.random.default_rng(seed).choice(names, 2).tolist()}
    return [name for name in names if name in drawn]


def spec_with(kinds: list[str], folder: Path) -> Spec:
    spec = plain_spec(folder)
    for kind in kinds:
        (KINDS | NAMED_KINDS)[kind](spec)
    return spec

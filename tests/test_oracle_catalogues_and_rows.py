"""Both backends against naive definitions of dated negatives, of covered labels, and of tokens turned back to rows.

These options need tables that the other random cases lack. `ORACLE_SEEDS=300` tries more cases.
"""

import math
import os
import random
import statistics
from collections import Counter
from itertools import accumulate, pairwise

import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.oracle.encoders import most_frequent, quantile_cuts
from tests.support.small_datasets import FIRST, IGNORE, TICKS, by_sample, whole

SEEDS = range(int(os.environ.get("ORACLE_SEEDS", "8")))
USERS, ITEMS, SPAN = 5, 7, 30
ITEM = {"encoder": "item"}


def random_events(rng):
    items = rng.choices(range(ITEMS), [1 / (rank + 1) ** 2 for rank in range(ITEMS)], k=60)
    return [
        {"key": rng.randrange(USERS), "time": rng.randrange(SPAN), "item": item, "amount": rng.randrange(-5, 40)}
        for item in items
    ]


def events_of(user, events):
    return sorted((row for row in events if row["key"] == user), key=lambda row: row["time"])


@pytest.mark.parametrize("seed", SEEDS)
def test_negatives_are_the_items_that_existed_with_their_true_chances(seed, device):
    rng = random.Random(seed)
    events = random_events(rng)
    versions = [{"item": rng.randrange(ITEMS), "time": time} for time in rng.sample(range(-5, SPAN), 9)]
    cutoffs = [rng.randrange(SPAN // 2, SPAN) for _ in range(USERS)]
    per, by = ("position", "batch")[seed % 2], ("uniform", "popularity")[seed // 2 % 2]
    include_cutoff = rng.random() < 0.5
    spec = {
        "tables": {"events": TICKS, "items": {"key": "item", "time": "time", "time_unit": "ticks"}},
        "samples": TICKS,
        "include_cutoff": include_cutoff,
        "encoders": {"item": {"kind": "vocabulary", "values": list(range(ITEMS))}},
        "inputs": {
            "history": {"kind": "tokens", "events": {"events": {"item": ITEM}}},
            "items": {"kind": "catalogue", "items": {"items": {"item": ITEM}}},
        },
        "targets": {
            "next": {"kind": "next_token", "input": "history", "negatives": {"count": 900, "per": per, "by": by}}
        },
    }
    tables = {"events": pa.Table.from_pylist(events), "items": pa.Table.from_pylist(versions)}
    batch = whole(eb.prepare(spec, tables=tables, samples={"key": list(range(USERS)), "time": cutoffs}, device=device))
    target = {name: tensor.tolist() for name, tensor in batch.targets["next"].items()}

    def seen_at(time, rows):
        return [row for row in rows if row["time"] < time + include_cutoff]

    def existing_at(time):
        return {row["item"] + FIRST for row in seen_at(time, versions)}

    histories = [seen_at(cutoff, events_of(user, events)) for user, cutoff in enumerate(cutoffs)]
    counts = Counter(row["item"] + FIRST for history in histories for row in history if by == "popularity")

    def log_chance(drawn, pool):
        return math.log((counts[drawn] or 1) / sum(counts[each] or 1 for each in pool))

    def check_draws(negatives, log_q, pool):
        assert set(negatives) == (pool or {0})
        chances = {drawn: log_chance(drawn, pool) if pool else 0 for drawn in set(negatives)}
        assert all(
            math.isclose(found, chances[drawn], abs_tol=1e-5)
            for drawn, found in set(zip(negatives, log_q, strict=True))
        )

    if per == "batch":
        check_draws(target["negatives"], target["log_q"], existing_at(min(cutoffs)))
    assert sum(len(history) > 1 for history in histories) > 1
    for user, history in enumerate(histories):
        for position, row in enumerate(history[1:]):
            label, existing = row["item"] + FIRST, existing_at(row["time"])
            assert target["labels"][user][position] == label
            if per == "batch":
                hits = [drawn == label or drawn not in existing for drawn in target["negatives"]]
                assert target["accidental_hits"][user][position] == hits
                continue
            check_draws(target["negatives"][user][position], target["log_q"][user][position], existing - {label})
            expected = log_chance(label, existing | {label})
            assert target["label_log_q"][user][position] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_vocabulary_that_covers_labels_counts_each_training_row_once(seed, device):
    rng = random.Random(seed)
    events = random_events(rng)
    covers, min_count = seed % 4 > 0, rng.choice([1, 1, 3])
    spec = {
        "tables": {"events": TICKS},
        "samples": {"table": "events", "earlier_ties": True, "split": {"kind": "last", "counts": {"test": 2}}},
        "fit_split": "train",
        "encoders": {"item": {"kind": "vocabulary", "cover_labels": covers, "min_count": min_count}},
        "id_spaces": {"items": {}},
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"item": ITEM}}, "id_space": "items"}},
        "targets": {"next": {"kind": "label", "column": "item", "encoding": ITEM, "id_space": "items"}},
    }
    data = eb.prepare(spec, tables={"events": pa.Table.from_pylist(events)}, device=device)

    # A user's last training row is a label, and is in no training history.
    counted = [row["item"] for user in range(USERS) for row in events_of(user, events)[: -2 if covers else -3]]
    vocabulary = most_frequent(counted, min_count)
    assert list(data.fitted.encoders["encoders.item"].values) == vocabulary
    for split in ("train", "test"):
        batch = whole(data, split)
        items = [events[row]["item"] for row in batch.metadata["sample_index"].tolist()]
        labels = [vocabulary.index(item) + FIRST if item in vocabulary else IGNORE for item in items]
        assert batch.targets["next"]["values"].tolist() == labels


def median_of_bucket(value, values, bins):
    cuts = quantile_cuts(values, bins)

    def bucket(number):
        return sum(number >= cut for cut in cuts)

    return statistics.median_low(each for each in values if bucket(each) == bucket(value))


@pytest.mark.parametrize("seed", SEEDS)
def test_tokens_come_back_as_rows_with_the_medians_of_their_buckets(seed, device):
    rng = random.Random(seed)
    events = random_events(rng)
    bins, gap_bins, min_gap, by_item = rng.choice([1, 3, 8]), rng.choice([1, 2, 5]), rng.choice([1, 3]), seed % 2
    amount = {"kind": "buckets", "bins": bins, "medians": True} | (
        {"by": "item", "min_group_rows": 6} if by_item else {}
    )
    stream = {
        "kind": "tokens",
        "events": {"events": {"item": "vocabulary", "amount": amount}},
        "gap_token": {"min_gap": min_gap, "bins": gap_bins},
        "markers": rng.choice([{}, {"before": "bos", "after": "eos"}, {"between": "sep"}]),
    }
    spec = {"tables": {"events": TICKS}, "inputs": {"stream": stream}}
    data = eb.prepare(spec, tables={"events": pa.Table.from_pylist(events)}, device=device)
    batch = whole(data)
    rows = data.fitted.to_rows("stream", by_sample(batch.inputs["stream"], batch.inputs["stream"]["ids"]), start=100)

    histories = [events_of(user, events) for user in batch.metadata["entity_id"]]
    gaps = [[later["time"] - earlier["time"] for earlier, later in pairwise(history)] for history in histories]
    long_gaps = [gap for own in gaps for gap in own if gap >= min_gap]

    def typical_amount(row):
        of_item = [each["amount"] for each in events if each["item"] == row["item"]]
        fitted_on = of_item if by_item and len(of_item) >= 6 else [each["amount"] for each in events]
        return median_of_bucket(row["amount"], fitted_on, bins)

    expected = []
    for sequence, (history, own_gaps) in enumerate(zip(histories, gaps, strict=True)):
        steps = [median_of_bucket(gap, long_gaps, gap_bins) if gap >= min_gap else 0 for gap in own_gaps]
        for row, time in zip(history, accumulate(steps, initial=100), strict=True):
            expected.append((sequence, time, row["item"], typical_amount(row), None))
    found = rows.select(["sequence", "time", "item", "amount", "problem"]).to_pylist()
    assert [tuple(row.values()) for row in found] == expected

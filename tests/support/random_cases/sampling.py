"""Add the options of sampling and generation to a random case: dropout, even windows, gap tokens, views, negatives."""

import random
from itertools import pairwise

from tests.support.random_cases import Case, random_case, settled
from tests.support.random_cases.fields import some


def _gap_token(rng, case):
    ticks = case.spec["tables"]["t0"].get("time_unit") == "ticks"
    times = sorted({row["time"] for rows in case.tables.values() for row in rows if row.get("time") is not None})
    step = min((later - earlier for earlier, later in pairwise(times)), default=10**6)

    def duration(steps):
        return steps if ticks else f"{steps * step // 10**6}s"

    buckets = rng.choice([{}, {"bins": 3}, {"boundaries": [duration(3), duration(5)]}])
    return buckets | some(rng, 0.6, min_gap=duration(2))


def _can_have_gap_tokens(case, name):
    part, oracle = case.spec["inputs"][name], case.oracle
    return "id_space" not in part and not any(field.time_delta == "gap" for field in oracle.own(name, "tokens"))


def _has_empty_events(case, name):
    return any(not event.tokens for sample in case.oracle.samples for event in case.oracle.every_event(name, sample))


def _input(rng, case, name):
    part = dict(case.spec["inputs"][name])
    if "width" in part.get("layout", {}):
        part["layout"] = part["layout"] | {"width": None}
    if "follows" in part or name == "profile":
        return part
    if "stride" not in part and ("max_events" in part or "max_tokens" in part):
        part |= some(rng, keep="even")

    is_stream = part["kind"] in ("tokens", "composite") and "events" in part
    if is_stream and part.get("order") != "descending":
        part |= some(rng, 0.7, gap_token=_gap_token(rng, case)) if _can_have_gap_tokens(case, name) else {}
        is_shifted = any(t["kind"] == "next_token" and t["input"] == name for t in case.spec["targets"].values())
        keeps_newest = "stride" not in part and part.get("keep") != "first"
        if keeps_newest and not is_shifted and rng.random() < 0.7:
            part |= {"append_mask": True} | {key: part[key] + 3 for key in ("max_events", "max_tokens") if key in part}
    if not ("gap_token" in part and _has_empty_events(case, name)):
        part |= some(rng, 0.5, dropout=rng.choice([0.2, 0.5, 0.9]))
    return part


def _negatives(rng):
    options = some(rng, 0.7, by=rng.choice(["uniform", *["popularity"] * 3]), per=rng.choice(["position", "batch"]))
    count = rng.choice([1, 3, 5])
    return options | {"count": count} if options else count


def _views(rng, name):
    lengths = some(rng, 0.5, min_events=rng.choice([1, 2]), max_events=rng.choice([2, 5]))
    return {"kind": "views", "input": name, **lengths, **some(rng, 0.6, count=rng.choice([1, 3]), dropout=0.4)}


def _predicts_ids(case, target):
    fields = case.oracle.own(target["input"], "values")
    return any(field.gives_ids and field.name in target.get("only", [field.name]) for field in fields)


def sampling_case(seed, *, timed_samples=False):
    case, rng = random_case(seed, timed_samples=timed_samples), random.Random(-seed)
    inputs = {name: _input(rng, case, name) for name in case.spec["inputs"]}
    targets = {}
    for name, target in case.spec["targets"].items():
        has_ids = target["kind"] in ("masked", "next_token") or (
            target["kind"] == "next_event" and _predicts_ids(case, target)
        )
        targets[name] = target | (some(rng, 0.8, negatives=_negatives(rng)) if has_ids else {})
    targets["more_views"] = _views(rng, rng.choice([targets["views"]["input"], "first"]))
    return settled(Case(case.spec | {"inputs": inputs, "targets": targets}, case.tables, case.samples, case.types))

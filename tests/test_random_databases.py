"""Links, filters, late rows, windows and limits agree with SQL, and let nothing of the future through."""

from itertools import pairwise

import numpy as np
import pytest

import eventbatch as eb
from tests.fuzzing import SCALE
from tests.helpers import by_sample, plain, whole
from tests.random_databases import EVENT_TABLES, random_database, with_other_future
from tests.sql_oracle import Oracle

FIELDS = {
    "orders": ["row", "card.row", "shop.row", "shop.city.row"],
    "lines": ["row", "order.row", "order.shop.city.row"],
    "clicks": ["row"],
}
SEEDS = range(5 * SCALE)


def selection(seed):
    rng = np.random.default_rng(seed + 1000)
    limits = {table: int(rng.integers(1, 5)) for table in EVENT_TABLES if rng.random() < 0.4}
    some = {"window": int(rng.integers(2, 9)), "max_events": int(rng.integers(2, 9)), "keep": "first"}
    some |= {"order": "descending"}
    return {"limits": limits} | {key: value for key, value in some.items() if rng.random() < 0.35}


def raw(names):
    return dict.fromkeys(names, "raw")


def with_gaps(values, present):
    return [value if there else None for value, there in zip(values, present, strict=True)]


def slots(x, name):
    return list(map(with_gaps, by_sample(x, x["values"][name]), by_sample(x, x["present"][name])))


def lists(x, name):
    items = with_gaps(x["values"][name].tolist(), x["present"][name].tolist())
    edges = x["value_offsets"][name].tolist()
    valid = x["valid"].flatten().tolist() if "valid" in x else [True] * len(edges)
    return [items[start:stop] for (start, stop), real in zip(pairwise(edges), valid, strict=False) if real]


def selected(by_table, horizon, options):
    """Apply the window, the limits and `max_events` to the events that SQL found."""

    def kept(events, most):
        return events if most is None else events[:most] if options.get("keep") == "first" else events[-most:]

    merged = []
    for (table, names), events in zip(FIELDS.items(), by_table, strict=True):
        recent = [event for event in events if event[0] > horizon - options.get("window", 99)]
        merged += [dict(zip(["at", *names], e, strict=True)) for e in kept(recent, options["limits"].get(table))]
    merged = kept(sorted(merged, key=lambda event: event["at"]), options.get("max_events"))
    return merged[::-1] if options.get("order") else merged


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_database_gives_what_sql_does(seed, device):
    database, options = random_database(seed), selection(seed)
    oracle, own = Oracle(database), ["shop.row", "shop.city.row"]
    inputs = {
        "history": {"kind": "columns", "events": {table: raw(names) for table, names in FIELDS.items()}, **options},
        "baskets": {"kind": "columns", "events": {"orders": raw(["lines.row"])}},
        "own": {"kind": "columns", "sample": raw([*own, "orders.shop.row"]), "entity": {"users": raw(["city.row"])}},
    }
    got = whole(database.prepare(inputs, device)).inputs

    found = oracle.for_each_sample(*(oracle.events(table, names) for table, names in FIELDS.items()))
    expected = [selected(events, database.horizon(sample), options) for sample, events in enumerate(found)]
    for name in got["history"]["values"]:
        assert slots(got["history"], name) == [[event.get(name) for event in events] for events in expected], name
    baskets = oracle.for_each_sample(oracle.events("orders", ["lines.row"]))
    assert lists(got["baskets"], "lines.row") == [lines for (events,) in baskets for _, lines in events]

    city = oracle.value("users", "u", "city.row", "s.horizon")
    user = f'(select {city} from users u where u.id = s."user" and {oracle.visible("users", "u", "s.horizon")})'
    rows = oracle.for_each_sample(*(oracle.value(None, "s", n, "s.horizon") for n in [*own, "orders.shop.row"]), user)
    *singles, shops, cities = map(list, zip(*rows, strict=True))
    assert lists(got["own"], "orders.shop.row") == shops
    for name, values in zip([*own, "city.row"], [*singles, cities], strict=True):
        assert with_gaps(got["own"]["values"][name].tolist(), got["own"]["present"][name].tolist()) == values, name


def everything(seed):
    """Inputs that would show a hidden row through a gap, an age, a count, a mask or the order of ties."""
    gap, age = ({"kind": "raw", "time": kind} for kind in ("gap", "age"))
    values = {table: [name.replace("row", "value") for name in names] for table, names in FIELDS.items()}
    tokens = {table: dict.fromkeys(names, "vocabulary") for table, names in values.items()}
    timed = {table: raw(names) | {"gap": gap, "age": age} for table, names in FIELDS.items()}
    counts = {table: {table: {"kind": "raw", "aggregate": "count", "window": 5}} for table in EVENT_TABLES}
    return {
        "tokens": {"kind": "tokens", "events": tokens, "max_tokens": 14, **selection(seed + 1)},
        "history": {"kind": "columns", "events": timed, **selection(seed)},
        "baskets": {"kind": "columns", "events": {"orders": raw(["lines.row"])}},
        "own": {"kind": "columns", "sample": raw(["shop.city.row", "orders.row"])},
        "profile": {"kind": "columns", "entity": counts | {"users": {"city.value": "zscore"}}},
    }


def alone(data, sample):
    return plain(next(batch for n, batch in enumerate(data.loader(batch_size=1, seed=3)) if n == sample))


@pytest.mark.parametrize("seed", SEEDS)
def test_another_future_changes_nothing_that_a_sample_sees(seed, device):
    database, inputs = random_database(seed + 100), everything(seed)
    if seed % 2:
        database.options["orders"]["ties"] = "shuffle"
        del inputs["baskets"]
    targets = {"mlm": {"kind": "masked", "input": "tokens", "token_rate": 0.3}}
    data = database.prepare(inputs, device, targets=targets)
    sample = int(np.argsort(database.samples["at"].to_numpy())[4])
    other = with_other_future(database, database.horizon(sample), seed)
    assert other.tables != database.tables
    assert alone(other.prepare(inputs, device, data.fitted, targets=targets), sample) == alone(data, sample)


def test_linked_inputs_are_the_same_when_saved_or_served(tmp_path):
    database, inputs = random_database(3), everything(3)
    data = database.prepare(inputs, "cpu")
    data.save(tmp_path / "saved")
    frames = {"tables": database.tables, "samples": database.samples}
    served = eb.prepare(data.spec, **frames, fitted=data.fitted, inference=True, device="cpu")
    loaded = eb.Dataset.load(tmp_path / "saved", device="cpu")
    assert plain(whole(served)) == plain(whole(loaded)) == plain(whole(data))
    assert loaded.left_out == data.left_out

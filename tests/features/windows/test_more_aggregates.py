"""The mode, a look-back that ends early, a filter of one's own, a count for each id, and aggregates of items."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from eventbatch.encode.encodings.registry import CUSTOM_KINDS
from tests.support.aggregates import aggregated, labelled, one_entity, or_none
from tests.support.payments import CLOCK, connect, random_payments, random_samples
from tests.support.small_datasets import TICKS, plain, refused, whole

EVENTS = one_entity([1, 2, 3, 4, 5, 6], x=["b", "a", "b", None, "a", "a"], size=[1, 5, 9, 2, 7, 3])


def test_the_mode_is_the_commonest_value_and_of_several_the_least(device):
    events = one_entity([1, 2, 3, 4, 5, 6], x=[8, 3, 8, None, 3, 3])
    assert aggregated(events, [1, 2, 3, 4, 6, 7], device, aggregate="mode") == [None, 8, 3, 8, 3, 3]
    assert aggregated(events, [4, 5, 6], device, aggregate="mode", window=1, if_empty=0) == [8, 0, 3]
    assert labelled(events, [1, 2], device, aggregate="mode", column="x", window=3) == [8, 3]


def test_a_gap_ends_the_window_before_the_cutoff(device):
    options = {"aggregate": "sum", "column": "size", "gap": 2}
    assert aggregated(EVENTS, [3, 4, 7], device, **options) == [0, 1, 17]
    assert aggregated(EVENTS, [7], device, window=2, **options) == [11]
    assert aggregated(EVENTS, [7], device, window=2, spec={"include_cutoff": True}, **options) == [9]


def test_a_row_that_is_late_by_less_than_the_gap_is_in_the_window(device):
    events = one_entity([1, 2], seen=[4, 9])
    assert aggregated(events, [5, 10], device, aggregate="count", gap=2, table={"recorded": "seen"}) == [1, 2]


def test_an_aggregate_and_a_label_have_a_filter_of_their_own(device):
    assert aggregated(EVENTS, [4, 7], device, aggregate="count", where=["size", ">", 4]) == [2, 3]
    assert labelled(EVENTS, [3, 6], device, aggregate="time_to_next", where=["x", "=", "a"]) == [2, 0]
    assert labelled(EVENTS, [4], device, aggregate="next_basket", column="size", where=["x", "=", "a"]) == [[7]]


def test_filters_of_one_window_stay_apart(device):
    fields = {x: {"kind": "raw", "aggregate": "count", "where": ["x", "=", x]} for x in "ab"}
    fields["all"] = {"kind": "raw", "aggregate": "count"}
    assert own_values(fields, [7], device) == {"a": [3], "b": [2], "all": [6]}


@mock.patch.dict(CUSTOM_KINDS)
def test_an_encoding_of_ones_own_keeps_its_option_named_gap():
    @eb.encodings.register
    class Shifted(eb.encodings.CustomEncoding):
        kind: str = "shifted"
        version: int = 1
        gap: float = 0.5

        def encode(self, values, state, xp):
            return values + self.gap

    fields = {"a": {"kind": "shifted", "aggregate": "count"}, "b": {"kind": "shifted", "aggregate": "count", "gap": 3}}
    assert own_values(fields, [7], "cpu") == {"a": [6.5], "b": [9]}


@pytest.mark.parametrize(("until", "expected"), [(None, [0, 1]), (4, [0, 0])])
def test_a_filter_holds_only_from_when_its_linked_row_is_known(device, until, expected):
    where = {"where": ["case.bad", "=", 1], "aggregate": "count"}
    spec = {
        "tables": {"events": TICKS | {"links": {"case": "cases"}}, "cases": {"key": "id", **CLOCK}},
        "samples": TICKS,
        "inputs_until": until,
        "inputs": {"own": {"kind": "columns", "entity": {"events": {"x": {"kind": "raw", **where}}}}},
        "targets": {"y": {"kind": "label", "table": "events", "window": 1, **where}},
    }
    tables = {"events": one_entity([2, 9], case=[7, 8]), "cases": {"id": [7, 8], "time": [5, 9], "bad": [1, 0]}}
    batch = whole(eb.prepare(spec, tables=tables, samples=one_entity([5, 6, 2]), device=device))
    assert or_none(batch.inputs["own"], "x") == [*expected, 0]
    assert or_none(batch.targets["y"]) == [0, 0, 1]


def prepare_own(fields, cutoffs, device, events=EVENTS):
    inputs = {"own": {"kind": "columns", "entity": {"events": fields}}}
    spec = {"tables": {"events": TICKS}, "samples": TICKS, "inputs": inputs}
    return eb.prepare(spec, tables={"events": events}, samples=one_entity(cutoffs), device=device)


def own_values(*arguments):
    return plain(whole(prepare_own(*arguments)).inputs["own"]["values"])


def test_count_each_has_a_count_for_each_id(device):
    fields = {
        "x": {"kind": "vocabulary", "aggregate": "count_each", "window": 4},
        "top": {"kind": "vocabulary", "max_size": 1, "aggregate": "count_each", "column": "x"},
        "size": {"kind": "buckets", "bins": 2, "aggregate": "count_each"},
    }
    data = prepare_own(fields, [7, 1, 4], device)
    assert [token.value for token in data.decode("own", [4, 5], "x")] == ["a", "b"]
    assert plain(whole(data).inputs["own"]["values"]) == {
        "x": [[0, 0, 1, 0, 2, 1], [0] * 6, [0, 0, 0, 0, 1, 2]],
        "top": [[0, 2, 1, 0, 3], [0] * 5, [0, 2, 0, 0, 1]],
        "size": [[0, 0, 0, 0, 3, 3], [0] * 6, [0, 0, 0, 0, 1, 2]],
    }
    assert "[0, 0, 1, 0, 2, 1]" in str(data.preview(1, sources=False))


def test_count_each_counts_the_items_of_lists(device):
    events = one_entity([1, 2, 3], x=[["a", "b", "a"], None, ["b"]])
    fields = {"x": {"kind": "vocabulary", "aggregate": "count_each"}}
    assert own_values(fields, [3, 4], device, events) == {"x": [[0, 0, 0, 0, 2, 1], [0, 0, 0, 0, 2, 2]]}


@pytest.mark.parametrize(
    ("field", "kind", "message"),
    [
        ({"kind": "raw", "aggregate": "count_each"}, "columns", "`raw` gives no ids"),
        ({"kind": "vocabulary", "aggregate": "count_each"}, "tokens", "gives a vector"),
        ({"kind": "vocabulary", "aggregate": "count_each", "if_empty": 0}, "columns", "gives zeros"),
        ({"kind": "raw", "gap": 2}, "columns", "gap: applies only with an `aggregate`"),
        ({"kind": "raw", "aggregate": "count", "where": ["y", "=", 1]}, "columns", "x.where: .* no column 'y'"),
        ({"kind": "raw", "aggregate": "count", "where": ["x", "=", 1]}, "columns", "x.where: column 'x': holds text"),
    ],
)
def test_a_senseless_aggregate_is_refused(field, kind, message):
    inputs = {"own": {"kind": kind, "entity": {"events": {"x": field}}}}
    spec = {"tables": {"events": TICKS}, "samples": TICKS, "inputs": inputs}
    with refused(message):
        eb.prepare(spec, tables={"events": EVENTS}, samples=one_entity([3]), device="cpu")


SHOPS = ["tea", "new", "é", "jam"]
OF_ITEMS = {
    "count": "count(e.n)",
    "sum": "coalesce(sum(e.x), 0)",
    "distinct": "count(DISTINCT e.x)",
    "min": "min(e.x)",
    "last": "last(e.x ORDER BY e.time, e.n)",
}


def slate_spec(kind="candidates", **options):
    fields = {
        name: {"kind": "raw", "aggregate": name, "column": None if name == "count" else "x", **options}
        for name in OF_ITEMS
    }
    slate = {"kind": kind, "items": {"shops": {}, "sales": fields}}
    return {
        "tables": {"shops": {"key": "id"}, "sales": {"entity": "shop", "recorded": "recorded", **CLOCK}},
        "samples": {"entity": "user", **CLOCK},
        "inputs": {"slate": slate | ({"given": "shown"} if kind == "candidates" else {})},
    }


def slate_tables(rng):
    samples = random_samples(rng, 30).append_column("shown", pa.array([SHOPS] * 30))
    return {"tables": {"shops": {"id": SHOPS}, "sales": random_payments(rng, 120)}, "samples": samples}


@pytest.mark.parametrize("seed", range(4))
def test_aggregates_of_candidates_and_of_a_catalogue_agree_with_sql(device, seed):
    given = slate_tables(np.random.default_rng(seed))
    window, gap, until, is_inclusive = [None, 7][seed % 2], [None, 2][seed // 2], [None, 17][seed == 3], seed == 1
    options = {"window": window, "gap": gap, "where": ["code", "!=", "a"]}
    more = {"include_cutoff": is_inclusive, "inputs_until": until}
    slate = whole(eb.prepare(slate_spec(**options) | more, **given, device=device)).inputs["slate"]
    catalogue = eb.prepare(slate_spec("catalogue", **options) | more, **given, device=device)
    cutoff = given["samples"]["time"][0].as_py()
    items = catalogue.catalogue("slate", cutoff=cutoff)

    sql = connect(sales=given["tables"]["sales"], samples=given["samples"], shops=pa.table({"id": SHOPS}))
    before, after = ("<=", ">") if is_inclusive else ("<", ">=")
    for name, values in OF_ITEMS.items():
        found = sql.sql(f"""
            SELECT {values} FROM samples s CROSS JOIN shops LEFT JOIN sales e ON e.shop = id AND e.code != 'a'
            AND greatest(e.time, e.recorded) {before} s.time AND greatest(e.time, e.recorded) <= {until or 99}
            AND e.time {before} s.time - {gap or 0} AND e.time {after} s.time - {(gap or 0) + (window or 99)}
            GROUP BY s.n, shops.n ORDER BY s.n, shops.n""").fetchall()
        expected = [value for (value,) in found]
        flat = {key: slate[key][name].flatten() for key in ("values", "present")}
        assert or_none(flat) == pytest.approx(expected), name
        assert or_none(items, name) == pytest.approx(expected[: len(SHOPS)]), name


def test_an_items_aggregate_follows_a_linked_value_that_changes(device):
    price = {"kind": "raw", "aggregate": "sum", "column": "menu.price"}
    spec = slate_spec() | {
        "inputs": {"slate": {"kind": "candidates", "given": "shown", "items": {"shops": {}, "sales": {"p": price}}}}
    }
    links = {"menu": {"table": "menus", "as_of": "cutoff"}}
    spec["tables"] |= {"sales": {"entity": "shop", "links": links, **CLOCK}, "menus": {"key": "id", **CLOCK}}
    tables = {
        "shops": {"id": ["tea"]},
        "sales": {"shop": ["tea", "tea"], "time": [1, 2], "menu": [7, 7]},
        "menus": {"id": [7, 7], "time": [0, 5], "price": [3, 10]},
    }
    samples = {"user": [1] * 3, "time": [2, 5, 6], "shown": [["tea"]] * 3}
    slate = whole(eb.prepare(spec, tables=tables, samples=samples, device=device)).inputs["slate"]
    assert slate["values"]["p"].tolist() == [[3], [6], [20]]


def test_aggregates_of_drawn_items_are_fitted_served_saved_and_audited(device, tmp_path):
    given = slate_tables(np.random.default_rng(0))
    spec = slate_spec()
    popularity = {"kind": "zscore", "aggregate": "count", "window": 7}
    spec["inputs"]["drawn"] = {"kind": "candidates", "negatives": 2, "items": {"shops": {}, "sales": {"n": popularity}}}
    data = eb.prepare(spec, **given, device=device)
    latest = max(given["samples"]["time"].to_pylist())
    scores = data.catalogue("drawn", cutoff=latest)["values"]["n"].cpu().numpy()
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=1e-6)

    expected = plain(whole(data).inputs)
    assert plain(data.fitted.encode(**given, device=device).inputs) == expected
    data.save(tmp_path / "saved")
    assert plain(whole(eb.Dataset.load(tmp_path / "saved", device=device)).inputs) == expected
    assert "shops row" in str(data.preview(1, **given))
    result = eb.audit(spec, **given, count=3, device=device)
    assert result.hidden_rows
    assert not result.leaks


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"sales": {"n": {"kind": "raw", "aggregate": "count"}}}, "list the table of items first"),
        ({"shops": {}, "sales": {"x": "raw"}}, "after it only aggregates"),
        ({"shops": {}, "sales": {"x": {"kind": "raw", "aggregate": "set"}}}, "items cannot have a `set`"),
        ({"sales": {}, "shops": {"n": {"kind": "raw", "aggregate": "count"}}}, "'shops' is no table of events"),
    ],
)
def test_senseless_aggregates_of_items_are_refused(items, message):
    with refused(message):
        eb.Spec.load(slate_spec() | {"inputs": {"slate": {"kind": "catalogue", "items": items}}})


def test_events_that_name_no_item_are_refused():
    given = slate_tables(np.random.default_rng(0))
    given["tables"]["shops"] = {"id": ["TEA"]}
    with refused("inputs.slate.items.sales: no key is in the table 'shops'"):
        eb.prepare(slate_spec("catalogue"), **given, device="cpu")

"""`requirements` says which rows a request must bring, and `check_requests` finds the request that did not."""

from datetime import timedelta

import pyarrow as pa
import pytest
from typer.testing import CliRunner

import eventbatch as eb
from eventbatch.tools import cli
from eventbatch.tools.demo.bank import write_bank
from tests.support.small_datasets import TICKS, refused
from tests.support.small_shop import BUYS, PEOPLE, shop, spec_with

TABLES = {"buys": BUYS, "people": PEOPLE}
SUM = {"kind": "zscore", "aggregate": "sum", "column": "price"}


def history(**options):
    return [(f"inputs.history.{key}", value) for key, value in options.items()]


def spent(**options):
    return [("inputs.spent", {"kind": "columns", "entity": {"buys": {"all": SUM | options}}})]


@pytest.mark.parametrize(
    ("edits", "window", "rows", "reason"),
    [
        ([], None, None, "inputs.history has no `max_events`"),
        (history(max_events=2), None, 2, None),
        (history(max_events=2, keep="random"), None, 2, None),
        (history(max_events=5, limits={"buys": 3}), None, 3, None),
        (history(max_tokens=4), None, 4, None),
        (history(max_tokens=4, missing="omit"), None, None, "no `max_events`"),
        (history(window=7), 7, None, None),
        (history(max_events=2, keep="first"), None, None, "keeps more than the newest"),
        (history(max_events=2, missing="skip_event", window=7), 7, None, None),
        (history(max_events=2) + spent(window=4), 4, 2, None),
        (history(max_events=2) + spent(), None, None, "inputs.spent.entity.buys.all aggregates all rows"),
        (history(window=7) + spent(aggregate="last"), 7, 1, None),
        ([*history(max_events=2), ("tables.buys", TICKS | {"where": ["price", ">", 1]})], None, None, "`where` drops"),
        ([*history(max_events=2), ("tables.buys", TICKS | {"delay": 1})], None, None, "become known late"),
        ([*history(max_events=2), ("inputs_until", 2)], None, None, "`inputs_until` hides"),
    ],
)
def test_how_far_back_a_table_is_needed(edits, window, rows, reason):
    (fetch,) = shop(spec=spec_with(*edits)).fitted.requirements().tables["buys"].fetches
    assert (fetch.key, fetch.source, fetch.values, fetch.window, fetch.rows) == (("key",), None, ("key",), window, rows)
    assert fetch.time == (None if reason else "time")
    assert reason in fetch.reason if reason else fetch.reason is None


def test_the_columns_are_those_of_the_inputs_with_their_types():
    needs = shop().fitted.requirements()
    assert needs.samples == {"key": pa.large_string(), "time": pa.int64()}
    assert needs.tables["people"].columns == {"key": pa.large_string(), "age": pa.int64()}


def test_links_are_fetched_after_the_rows_that_hold_their_keys():
    dated = {"time": "at"}
    spec = {
        "tables": {
            "shops": {"key": "id"},
            "orders": {"key": "id", "links": {"shop": "shops"}},
            "lines": dated | {"entity": "order.user", "links": {"order": "orders"}},
        },
        "samples": dated | {"entity": "user", "offset": "1h"},
        "inputs": {"own": {"kind": "columns", "events": {"lines": {"order.shop.size": "raw"}}, "window": "2d"}},
    }
    tables = {
        "shops": {"id": [1], "size": [1.5]},
        "orders": {"id": [1], "user": [1], "shop": [1]},
        "lines": {"order": [1], "at": ["2024-01-01"]},
    }
    needs = eb.prepare(
        spec, tables=tables, samples={"user": [1], "at": ["2024-01-02"]}, device="cpu"
    ).fitted.requirements()
    assert needs.offset == timedelta(hours=1)
    assert [f"{fetch.table} {fetch}" for fetch in needs.fetches] == [
        "orders where user = samples.user: all rows",
        "lines where order = orders.id: the last 2 days, 0:00:00 by at",
        "orders where id = lines.order: all rows",
        "shops where id = orders.shop: all rows",
    ]


def test_check_prints_them(tmp_path):
    printed = CliRunner().invoke(cli.app, ["check", str(write_bank(tmp_path, users=30))]).stdout
    assert "  clicks: uid (text), at (text), page (text)\n" in printed
    assert "    where uid = samples.user_id: the newest 16 rows by at\n" in printed


def logged(key, buys=BUYS, people=PEOPLE):
    return {"tables": {"buys": buys, "people": people}, "samples": [{"key": "c", "time": 9}, {"key": key, "time": 9}]}


def test_the_first_sample_and_field_that_differ_are_named():
    state = shop(spec=spec_with(*history(max_events=2), *spent())).fitted
    assert state.check_requests([logged("a"), logged("a"), logged("new")], tables=TABLES) is None

    only_newest = pa.table(BUYS)[1:]
    found = state.check_requests([logged("b", only_newest), logged("a", only_newest)], tables=TABLES)
    assert (found.request, found.sample, found.entity, found.tensor) == (1, 1, "a", "spent.values.all")

    in_cents = BUYS | {"price": [100 * price for price in BUYS["price"]]}
    assert str(shop().fitted.check_requests([logged("a", in_cents)], tables=TABLES)) == (
        "requests[0], sample 1 (entity 'a'): history.ids[1] (inputs.history.events.buys.price) is 7, "
        "and the offline tables give 6."
    )
    found = shop().fitted.check_requests([logged("a", only_newest)], tables=TABLES)
    assert (found.tensor, found.served, found.offline) == ("history.lengths", 4, 6)


def test_the_offline_tables_are_the_spec_s_own_unless_others_are_given(tmp_path):
    (path := tmp_path / "people.csv").write_text("key,age\na,21\nc,40\n")
    state = shop(spec=spec_with(("tables.people.path", path))).fitted
    assert state.check_requests([logged("a")], tables={"buys": BUYS}).tensor == "profile.values.age"
    with refused("the offline tables: tables.buys: the state has no path for it"):
        state.check_requests([logged("a")])

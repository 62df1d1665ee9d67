"""A derived column goes wherever a column does, and is known only when all that it reads is known."""

import copy

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import eventbatch as eb
from tests.support import sharding
from tests.support.small_datasets import TICKS, by_sample, histories, plain, refused, whole

BY_TICKS = {"time": "time", "time_unit": "ticks"}


def shown(data, name, field):
    """Return each sample's values of a field of events, with None for the missing ones."""
    node = whole(data).inputs[name]
    pairs = zip(by_sample(node, node["values"][field]), by_sample(node, node["present"][field]), strict=True)
    return [[value if flag else None for value, flag in zip(*pair, strict=True)] for pair in pairs]


def test_keys_links_times_labels_and_metadata_can_be_derived(device):
    spec = {
        "tables": {
            "shops": {"key": "code", "derive": {"code": "lower(name)", "big": "staff > 5"}},
            "buys": {
                "entity": "user",
                "time": "at",
                "recorded": "seen",
                "time_unit": "ticks",
                "links": {"shop": "shops"},
                "derive": {
                    "user": "split_part(ref, '/', 1)",
                    "shop": "split_part(ref, '/', 2)",
                    "at": "day * 10",
                    "seen": "at + lag",
                },
            },
        },
        "samples": {
            "entity": "user",
            "time": "cutoff",
            "time_unit": "ticks",
            "split": "part",
            "id": "tag",
            "passthrough": ["cutoff"],
            "derive": {
                "user": "trim(who)",
                "cutoff": "day * 10 + 5",
                "part": "CASE WHEN day < 9 THEN 'train' ELSE 'test' END",
                "tag": "user || day",
                "bad": "status IN ('B', 'D')",
            },
        },
        "fit_split": "train",
        "inputs": {"history": {"kind": "columns", "events": {"buys": {"shop.big": "raw"}}}},
        "targets": {"bad": {"kind": "label", "column": "bad"}},
    }
    tables = {
        "shops": {"name": ["TEA", "Jam"], "staff": [2, 9]},
        "buys": {"ref": ["ann/jam", "ann/tea", "ann/jam"], "day": [3, 1, 2], "lag": [0, 0, 30]},
    }
    samples = {"who": [" ann", "ann "], "day": [3, 5], "status": ["B", "A"]}
    data = eb.prepare(spec, tables=tables, samples=samples, device=device)
    batch = whole(data, "train")
    history = batch.inputs["history"]
    assert by_sample(history, history["values"]["shop.big"]) == [[False, True], [False, True, True]]
    assert batch.targets["bad"]["values"].tolist() == [True, False]
    assert (batch.metadata["sample_id"], batch.metadata["passthrough"]) == (["ann3", "ann5"], {"cutoff": [35, 55]})

    del samples["status"]
    served = data.fitted.encode(tables=tables, samples=samples, device=device)
    assert plain(served.inputs) == plain(batch.inputs)
    assert served.metadata["sample_id"] == ["ann3", "ann5"]


def test_where_takes_an_expression_and_spares_the_rows_that_it_drops(device):
    events = {"key": [1] * 4, "time": [1, 2, 3, 4], "n": ["5", "n/a", None, "6"]}
    table = {"time_unit": "ticks", "where": "n <> 'n/a'"}
    samples = {"key": [1, 1], "time": [4, 9]}
    assert histories(events, samples, device, table=table) == [[0], [0, 3]]
    assert histories(events, samples, device, table=table, sample={**BY_TICKS, "where": "time % 2 = 1"}) == [[0, 3]]

    spec = {
        "tables": {"events": TICKS | {"where": "n <> 'n/a'", "derive": {"number": "n::INT"}}},
        "samples": {"table": "events", "derive": {"twice": "number * 2"}},
        "inputs": {"own": {"kind": "columns", "sample": {"twice": "raw"}}},
    }
    data = eb.prepare(spec, tables={"events": events}, device=device)
    assert whole(data).inputs["own"]["values"]["twice"].tolist() == [10, 12]
    assert data.spec.to_dict()["samples"] == spec["samples"]
    assert data.spec.to_dict()["tables"]["events"]["where"] == "n <> 'n/a'"

    for where in ("time > 0", "number > 0", [["number", ">", 0]]):
        spec["tables"]["events"]["where"] = where
        with refused("derive.number: .*'n/a' is no BIGINT"):
            eb.prepare(spec, tables={"events": events}, device=device)
    with refused("tables.events.where: needs true or false, and got VARCHAR"):
        histories(events, samples, device, table=table | {"where": "n"})
    with refused("tables.events.where: at character 5 .*has no column 'm'"):
        histories(events, samples, device, table=table | {"where": "n = m"})


def test_aggregates_and_computed_labels_take_an_expression_as_where(device):
    big = {"aggregate": "sum", "column": "total", "where": "total > 10 OR lower(kind) = 'gift'"}
    spec = {
        "tables": {"buys": TICKS | {"derive": {"total": "price * count"}, "observed_until": 99}},
        "samples": TICKS,
        "inputs": {"own": {"kind": "columns", "entity": {"buys": {"big": {"kind": "raw", **big}}}}},
        "targets": {"next": {"kind": "label", "table": "buys", "window": 20, **big}},
    }
    buys = {"key": [1] * 5, "time": [1, 2, 3, 7, 8], "price": [6, 1, 2, 3, 7], "count": [2, 1, 2, 1, 2]}
    buys["kind"] = [None, "Gift", None, "x", "x"]
    batch = whole(eb.prepare(spec, tables={"buys": buys}, samples={"key": [1], "time": [5]}, device=device))
    assert batch.inputs["own"]["values"]["big"].tolist() == [13]
    assert batch.targets["next"]["values"].tolist() == [14]


RATE = {"table": "rates", "columns": "currency", "as_of": "cutoff"}

SHOP = {
    "tables": {
        "rates": {"key": "currency", **BY_TICKS},
        "shops": {
            "key": "shop",
            **BY_TICKS,
            "links": {"rate": RATE},
            "derive": {"stars": "coalesce(rating, 3)", "fee": "coalesce(rate.value * rating, -1)"},
        },
        "orders": {"key": "order", "entity": "key", **BY_TICKS},
        "buys": {
            "entity": "who",
            "time": "at",
            "time_unit": "ticks",
            "links": {"shop": "shops", "order": "orders", "rate": RATE},
            "derive": {
                "who": '"order".key + 0',
                "at": '"order".time + wait',
                "rated": "coalesce(shop.rating, 0) * price",
                "worth": "price * rate.value + coalesce(shop.stars, 100)",
                "charged": "price + shop.fee",
                "word": "CASE WHEN shop.rating > 2 THEN 'good' ELSE 'unknown' END",
            },
        },
    },
    "samples": TICKS | {"links": {"shop": "shops"}, "derive": {"near": "coalesce(shop.stars, 0) + shop.fee"}},
    "inputs": {
        "history": {
            "kind": "columns",
            "events": {
                "buys": dict.fromkeys(["rated", "worth", "charged", "shop.stars", "shop.fee"], "raw")
                | {"word": "vocabulary"}
            },
        },
        "own": {
            "kind": "columns",
            "sample": {"near": "raw"},
            "entity": {"buys": {"spent": {"kind": "raw", "aggregate": "sum", "column": "worth"}}},
        },
    },
}


def test_a_value_through_links_shows_what_each_cutoff_knows(device):
    tables = {
        "rates": {"currency": ["a", "a"], "time": [0, 20], "value": [2, 3]},
        "shops": {"shop": [1], "time": [10], "rating": [4], "currency": ["a"]},
        "orders": {"order": [7], "key": [1], "time": [1]},
        "buys": {"order": [7, 7], "wait": [1, 2], "shop": [1, 2], "currency": ["a", "a"], "price": [5, 6]},
    }
    samples = {"key": [1] * 4, "time": [3, 5, 15, 25], "shop": [1] * 4}
    data = eb.prepare(SHOP, tables=tables, samples=samples, device=device)
    assert shown(data, "history", "rated") == [[0], [0, 0], [20, 0], [20, 0]]
    assert shown(data, "history", "worth") == [[110], [110, 112], [14, 112], [19, 118]]
    assert shown(data, "history", "shop.fee") == [[None], [None, None], [8, None], [12, None]]
    assert shown(data, "history", "charged") == [[None], [None, None], [13, None], [17, None]]
    own = whole(data).inputs["own"]
    assert own["values"]["near"].tolist() == [0, 0, 12, 16]
    assert own["values"]["spent"].tolist() == [110, 222, 126, 137]

    frozen = eb.prepare(SHOP | {"inputs_until": 15}, tables=tables, samples=samples, device=device)
    assert shown(frozen, "history", "worth")[3] == [14, 112]
    assert whole(frozen).inputs["own"]["values"]["near"].tolist() == [0, 0, 12, 12]


def random_shop(rng):
    def with_nulls(values):
        return pa.array(values, mask=rng.random(len(values)) < 0.15)

    return {
        "rates": {"currency": np.arange(12) % 3, "time": rng.permutation(90)[:12], "value": with_nulls(rng.random(12))},
        "shops": {
            "shop": np.arange(6),
            "time": rng.permutation(6) * 15,
            "rating": with_nulls(rng.integers(5, size=6)),
            "currency": rng.integers(4, size=6),
        },
        "orders": {"order": np.arange(40), "key": rng.integers(8, size=40), "time": rng.integers(90, size=40)},
        "buys": {
            "order": rng.integers(42, size=120),
            "wait": with_nulls(rng.integers(-9, 9, size=120)),
            "shop": rng.integers(7, size=120),
            "currency": rng.integers(4, size=120),
            "price": rng.integers(50, size=120),
        },
    }


@pytest.mark.parametrize("where", [None, "price % 9 > 0 AND (shop.stars > 0 OR price > 20)"])
@pytest.mark.parametrize("seed", range(2))
def test_rows_after_the_cutoff_change_no_bit(seed, where, device):
    rng = np.random.default_rng(seed)
    spec = copy.deepcopy(SHOP)
    spec["tables"]["buys"]["where"] = where
    tables = {name: pa.table(rows) for name, rows in random_shop(rng).items()}
    samples = {"key": np.arange(8), "time": [50] * 8, "shop": np.arange(8)}
    data = eb.prepare(spec, tables=tables, samples=samples, device=device)
    original = whole(data).inputs
    assert original["history"]["lengths"].sum() > 10

    others = {name: pa.table(rows) for name, rows in random_shop(rng).items()}
    deleted, changed = dict(tables), dict(tables)
    for name in ("rates", "shops", "orders"):
        is_past = tables[name]["time"].to_numpy() < 50
        deleted[name] = tables[name].filter(is_past)
        kept = {column: tables[name][column] for column in (SHOP["tables"][name]["key"], "time")}
        future = pa.table(dict(zip(others[name].column_names, others[name].columns, strict=True)) | kept)
        changed[name] = pa.concat_tables([deleted[name], future.filter(~is_past)])
    for variant in (deleted, changed):
        rebuilt = eb.prepare(spec, tables=variant, samples=samples, fitted=data.fitted, device=device)
        assert plain(whole(rebuilt).inputs) == plain(original)


def test_links_work_in_shards_and_pass_the_audit(tmp_path, device):
    rng = np.random.default_rng(5)
    given = {"tables": random_shop(rng), "samples": sharding.samples(100, 8, shop=rng.integers(7, size=100))}
    sharding.compared(SHOP, tmp_path, device, limit="130KB", **given)
    result = eb.audit(SHOP, count=3, device=device, **given)
    assert result.hidden_rows > 0
    assert not result.leaks
    assert not [suspect for suspect in result.suspects if "cannot be verified with" in suspect]


def test_partitions_agree_on_the_type_of_a_csv_column(tmp_path, device):
    lines = [f"{row % 30},{row % 97},{row},{row}" for row in range(400)]
    (tmp_path / "events.csv").write_text("\n".join(["key,time,n,code", *lines, "3,5,2.5,x"]) + "\n")
    derive = {"half": "n // 2", "either": "coalesce(code, n)"}
    table = TICKS | {"path": tmp_path / "events.csv", "derive": derive}
    inputs = {"history": {"kind": "columns", "events": {"events": {"half": "raw", "either": "vocabulary"}}}}
    spec = {"tables": {"events": table}, "samples": TICKS, "inputs": inputs}
    sharding.compared(spec, tmp_path / "cache", device, samples=sharding.samples())


def test_tables_are_sharded_by_a_derived_entity(tmp_path, device):
    given = {"tables": {"events": sharding.events()}, "samples": sharding.samples()}
    # Both specs spill the same rows into one cache, so the expression must be part of the spill's name.
    for text in ("'user ' || key // 2", "key % 11"):
        by_derived = TICKS | {"entity": "who", "derive": {"who": text}}
        sharding.compared(
            sharding.spec_of(tables={"events": by_derived}, samples=by_derived), tmp_path, device, **given
        )


def test_a_derived_entity_that_depends_on_the_types_of_other_files_is_refused_in_shards(tmp_path):
    (tmp_path / "events").mkdir()
    pyarrow.csv.write_csv(sharding.events(), tmp_path / "events" / "a.csv")
    (tmp_path / "events" / "b.csv").write_text("key,time,word,amount\n2.5,1,a,1\n")
    table = TICKS | {"path": tmp_path / "events", "entity": "who", "derive": {"who": "CAST(key // 2 * 2 AS BIGINT)"}}
    spec = sharding.spec_of(tables={"events": table})
    with refused("tables.events.derive.who: gives other keys for a part of the rows"):
        eb.prepare(spec, samples=sharding.samples(), cache=tmp_path / "cache", memory_limit="40KB", device="cpu")
    table["types"] = {"key": "float"}
    sharding.compared(spec, tmp_path / "cache", samples=sharding.samples())


def loans(label, *inputs, **derive):
    return {
        "samples": TICKS | {"derive": derive},
        "inputs": {"own": {"kind": "columns", "sample": dict.fromkeys(inputs, "raw")}},
        "targets": {"label": {"kind": "label", "column": label}},
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (loans("paid", "x", x="y + 1", y="paid * 2"), "'x' is made from 'paid', which is a label"),
        (loans("bad", "x", bad="status > 1", x="NOT bad"), "'x' is made from 'bad', which is a label"),
        (loans("bad", "status", bad="status > 1"), "the label 'bad' is made from 'status'"),
        (loans("bad", "x", bad="status > 1", x="status * 2"), "the label 'bad' is made from 'status'"),
        (loans("late", "paid", "due", late="paid > due"), "the label 'late' is made from 'paid' and 'due'"),
        (loans("days", "died", days="died - time"), "the label 'days' is made from 'died'"),
    ],
)
def test_what_gives_a_label_away_is_no_input(spec, message):
    with refused(f"inputs.own.sample.*{message}"):
        eb.Spec.load(spec)


def test_an_aggregate_cannot_filter_on_what_gives_a_label_away():
    spec = {
        "tables": {"loans": TICKS | {"derive": {"bad": "status > 1"}}},
        "samples": {"table": "loans"},
        "inputs": {"own": {"kind": "columns", "entity": {"loans": {"n": {"kind": "raw", "aggregate": "count"}}}}},
        "targets": {"label": {"kind": "label", "column": "bad", "known_at": "closed"}},
    }
    eb.Spec.load(spec)
    for where in ("bad OR amount > 9", "status = 2"):
        spec["inputs"]["own"]["entity"]["loans"]["n"]["where"] = where
        with refused("is not known until 'closed'|the label 'bad' is made from 'status'"):
            eb.Spec.load(spec)


def test_the_audit_sees_through_derived_columns():
    spec = loans("late", "due", "open_for", late="paid > due", open_for="closed_at - time")
    samples = {"key": [1, 2], "time": [5, 6], "paid": [1, 9], "due": [3, 4], "closed_at": [7, 8]}
    suspects = eb.audit(spec, samples=samples, device="cpu").suspects
    assert len(suspects) == 2
    assert suspects[0].startswith("inputs.own.sample.open_for: 'closed_at' holds 2 times later than")
    assert suspects[1].startswith("inputs.own.sample.due: reads a column 'due', and so does the label")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"key": "rated"}, "tables.buys.key: 'rated' reads through the link 'shop'"),
        ({"min_rows": {"rated": 2}}, "tables.buys.min_rows: 'rated' reads through the link 'shop'"),
        ({"where": "worth > 0"}, "tables.buys.where: needs a fixed value"),
        ({"derive": {"who": "1", "at": "2", "shop.x": "3"}}, "tables.buys.derive.shop.x: starts with the link 'shop'"),
    ],
)
def test_what_needs_a_fixed_or_an_own_column_refuses_another(changes, message):
    spec = copy.deepcopy(SHOP)
    spec["tables"]["buys"] |= changes
    with refused(message):
        eb.Spec.load(spec)


def test_the_cache_and_the_preview_know_the_expression(tmp_path):
    def values(text):
        spec = loans("paid", "x", x=text)
        samples = {"key": [1], "time": [5], "paid": [1], "due": [3]}
        data = eb.prepare(spec, samples=samples, cache=tmp_path, device="cpu")
        assert "x" in str(data.preview())
        return whole(data).inputs["own"]["values"]["x"].tolist()

    assert [values("due + 1"), values("due + 2"), values("due + 1")] == [[4], [5], [4]]


def orders_with_lines(field, products=None):
    """Return a spec whose orders list a derived column of their lines, and its tables."""
    derive = {"double": "quantity * 2", "cost": "double * sku.price"}
    spec = {
        "tables": {
            "orders": BY_TICKS
            | {"key": "id", "entity": "user", "links": {"lines": {"table": "lines", "many": "order"}}},
            "lines": {"links": {"sku": "products"}, "derive": derive},
            "products": {"key": "sku"} | (products or {}),
        },
        "samples": BY_TICKS
        | {"entity": "user", "links": {"lines": {"table": "lines", "columns": "id", "many": "order"}}},
        "inputs": {
            "past": {"kind": "columns", "events": {"orders": {"x": {"kind": "raw", "column": field}}}},
            "own": {"kind": "columns", "sample": {"x": {"kind": "raw", "column": field}}},
        },
    }
    tables = {
        "orders": {"id": [1, 2], "user": [1, 1], "time": [1, 2]},
        "lines": {"order": [1, 3, 2, 1], "quantity": [1, 4, 3, 2], "sku": ["tea", "tea", "jam", "jam"]},
        "products": {"sku": ["tea", "jam"], "price": [10, 100], "time": [0, 0]},
    }
    return spec, {"tables": tables, "samples": {"user": [1], "time": [5], "id": [3]}}


@pytest.mark.parametrize(
    ("field", "past", "own"), [("lines.double", [2, 4, 6], [8]), ("lines.cost", [20, 400, 600], [80])]
)
def test_a_many_link_lists_a_derived_column(field, past, own, device):
    spec, given = orders_with_lines(field)
    data = eb.prepare(spec, **given, device=device)
    for batch in (whole(data), data.fitted.encode(**given, device=device)):
        assert batch.inputs["past"]["values"]["x"].tolist() == past
        assert batch.inputs["past"]["value_offsets"]["x"].tolist() == [0, 2, 3]
        assert batch.inputs["own"]["values"]["x"].tolist() == own


def test_the_items_of_a_list_are_not_derived_from_a_timed_table():
    spec, given = orders_with_lines("lines.cost", products=BY_TICKS)
    with refused("the items of a list cannot be derived from the timed table 'products'"):
        eb.prepare(spec, **given)

"""Tables that are matched with another column of the samples than their entity."""

import logging
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import eventbatch as eb
from eventbatch.features.windows.find_windows import Windows
from tests.support.aggregates import or_none
from tests.support.payments import CLOCK, KEYS, connect, payment_tables, random_payments, random_samples
from tests.support.sharding import compared, each_sample
from tests.support.small_datasets import FIRST, UNKNOWN, by_sample, plain, refused, whole

SAMPLES = {"entity": "user", **CLOCK}
BY_SHOP = {"entity": "shop", "sample_key": "shop", **CLOCK}
PAYMENTS = {"user": [1, 2, 1, 2, 3], "shop": ["tea", "tea", "jam", "tea", None], "time": [1, 2, 3, 4, 1]}
PAYMENTS |= {"x": [10, 20, 30, 40, 50]}
ASKED = {"user": [1, 2, 1, 3, 9], "shop": ["tea", "tea", "jam", None, "new"], "time": [5, 4, 3, 9, 9]}
HISTORY = {"kind": "columns", "events": {"by_shop": {"x": "raw"}}}
COUNT = {"kind": "columns", "entity": {"by_shop": {"n": {"kind": "raw", "aggregate": "count"}}}}

SQL = {
    "count": "count(e.n)",
    "distinct": "count(DISTINCT e.x)",
    "sum": "coalesce(sum(e.x), 0)",
    "max": "max(e.x)",
    "first": "first(e.x ORDER BY e.time, e.n)",
    "last": "last(e.x ORDER BY e.time, e.n)",
    "mode": "list_mode(list_sort(list(e.x) FILTER (e.x IS NOT NULL)))",
}


def small(inputs, device, *, table=BY_SHOP, samples=ASKED, payments=PAYMENTS, **spec):
    spec = {"tables": {"by_shop": table}, "samples": SAMPLES, "inputs": inputs} | spec
    return eb.prepare(spec, tables={"by_shop": payments}, samples=samples, device=device)


def shown(batch, name="history", field="x"):
    return by_sample(batch.inputs[name], batch.inputs[name]["values"][field])


def test_a_sample_sees_the_past_of_its_shop(device):
    batch = whole(small({"history": HISTORY, "shop": COUNT}, device))
    assert shown(batch) == [[10, 20, 40], [10, 20], [], [], []]
    assert or_none(batch.inputs["shop"], "n") == [3, 2, 0, 0, 0]
    assert batch.metadata["entity_id"] == ASKED["user"]


def test_several_columns_give_the_past_of_a_pair(device):
    pair = BY_SHOP | {"entity": ["user", "shop"], "sample_key": ["user", "shop"]}
    data = small({"history": HISTORY}, device, table=pair)
    assert shown(whole(data)) == [[10], [20], [], [], []]
    assert data.left_out["by_shop"]["no_key"] == 1
    assert eb.Spec.load(data.spec.to_dict()) == data.spec


def test_a_sample_with_no_key_has_no_label(device):
    label = {"kind": "label", "table": "by_shop", "window": 3, "aggregate": "count"}
    samples = {"user": [1, 1, 1], "shop": ["tea", None, "new"], "time": [2, 2, 2]}
    assert or_none(whole(small({"shop": COUNT}, device, samples=samples, targets={"y": label})).targets["y"]) == [
        2,
        None,
        0,
    ]


def test_fitting_sees_each_shop_as_its_latest_fit_sample_does(device):
    samples = {"user": [1, 2, 1], "shop": ["tea", "tea", "jam"], "time": [2, 3, 9], "split": ["a", "a", "b"]}
    tokens = {"kind": "tokens", "events": {"by_shop": {"x": "vocabulary"}}}
    spec = {"tables": {"by_shop": BY_SHOP}, "samples": SAMPLES | {"split": "split"}, "fit_split": "a"}
    data = eb.prepare(spec | {"inputs": {"h": tokens}}, tables={"by_shop": PAYMENTS}, samples=samples, device=device)
    assert data.fitted.encoders["inputs.h.events.by_shop.x"].values == (10, 20)
    assert whole(data, "a").inputs["h"]["ids"].tolist() == [[FIRST, 0], [FIRST, FIRST + 1]]
    assert whole(data, "b").inputs["h"]["ids"].tolist() == [[UNKNOWN]]


def test_a_keyed_table_gives_the_values_and_the_end_of_the_shop(device):
    shops = {"id": ["jam", "tea"], "size": [7, 8], "closed": [100, 3]}
    spec = {
        "tables": {
            "shops": {"key": "id", "sample_key": "shop"},
            "by_shop": BY_SHOP | {"observed_until": "shops.closed"},
        },
        "samples": SAMPLES,
        "inputs": {
            "shop": {"kind": "columns", "entity": {"shops": {"size": "raw"}}},
            "words": {"kind": "tokens", "entity": {"shops": {"size": "vocabulary"}}, "missing": "skip_event"},
        },
        "targets": {"y": {"kind": "label", "table": "by_shop", "window": 3, "aggregate": "count"}},
    }
    batch = whole(eb.prepare(spec, tables={"shops": shops, "by_shop": PAYMENTS}, samples=ASKED, device=device))
    assert or_none(batch.inputs["shop"], "size") == [8, 8, 7, None, None]
    assert by_sample(batch.inputs["words"], batch.inputs["words"]["ids"]) == [[5], [5], [4], [], []]
    assert or_none(batch.targets["y"]) == [None, None, 1, None, None]


def test_tiles_and_random_cutoffs_keep_their_keys(device, tmp_path):
    tiled = small({"history": HISTORY | {"max_events": 2, "stride": 2}, "shop": COUNT}, device)
    assert shown(whole(tiled)) == [[20, 40], [10], [10, 20], [], [], []]
    spec = {
        "tables": {"users": {"key": "user"}, "by_shop": BY_SHOP},
        "samples": {"table": "users", "random": 8, "start": 0, "end": 6},
        "inputs": {"shop": COUNT},
    }
    tables = {"users": {"user": [1, 2], "shop": ["jam", "tea"]}, "by_shop": PAYMENTS}
    eb.prepare(spec, tables=tables, device=device).save(tmp_path / "saved")
    batch = whole(eb.Dataset.load(tmp_path / "saved", device=device), epoch=3)
    times = {1: [3], 2: [1, 2, 4]}
    asked = zip(batch.metadata["entity_id"], batch.metadata["cutoff"], strict=True)
    assert or_none(batch.inputs["shop"], "n") == [sum(time < cutoff for time in times[user]) for user, cutoff in asked]


def everything(name, **options):
    fields = {
        kind: {"kind": "raw", "aggregate": kind, "column": None if kind == "count" else "x", **options} for kind in SQL
    }
    return {
        f"{name}_sums": {"kind": "columns", "entity": {name: fields}},
        f"{name}_rows": {"kind": "columns", "events": {name: {"row": "raw"}}, "max_events": 6},
    }


@pytest.mark.parametrize("seed", range(6))
def test_histories_aggregates_and_labels_agree_with_sql(device, seed):
    rng = np.random.default_rng(seed)
    payments, samples = random_payments(rng, 200), random_samples(rng, 50)
    names = [list(KEYS)[seed % 4], "by_shop"]
    is_inclusive, back, gap, ahead = seed % 2 == 1, [None, 4, 15][seed % 3], [None, 3][seed // 3], 5
    where, test = [(None, "true"), (["code", "in", ["a", "b"]], "e.code IN ('a', 'b')")][seed % 2]
    label = {"kind": "label", "table": names[0], "window": ahead, "where": where}
    spec = {
        "tables": payment_tables(*names),
        "samples": SAMPLES,
        "include_cutoff": is_inclusive,
        "inputs": everything(names[0], window=back, gap=gap, where=where)
        | everything(names[1], window=back, gap=gap, where=where),
        "targets": {kind: label | {"aggregate": kind, "column": None if kind == "count" else "x"} for kind in SQL},
    }
    batch = whole(eb.prepare(spec, tables=dict.fromkeys(names, payments), samples=samples, device=device))

    sql = connect(payments=payments, samples=samples)
    before, after = ("<=", ">") if is_inclusive else ("<", ">=")

    def joined(name, values, condition):
        same_key = " AND ".join(f"e.{column} = s.{column}" for column in KEYS[name])
        query = f"SELECT {values} FROM samples s LEFT JOIN payments e ON {same_key} AND {condition}"
        return [value for (value,) in sql.sql(f"{query} GROUP BY s.n ORDER BY s.n").fetchall()]

    visible = f"e.time IS NOT NULL AND greatest(e.time, e.recorded) {before} s.time"
    past = f"{visible} AND e.time {before} s.time - {gap or 0} AND e.time {after} s.time - {(gap or 0) + (back or 99)}"
    for name in names:
        rows = joined(name, "list(e.n ORDER BY e.time, e.n) FILTER (e.n IS NOT NULL)", visible)
        assert shown(batch, f"{name}_rows", "row") == [(own or [])[-6:] for own in rows]
        for kind, values in SQL.items():
            expected = joined(name, values, f"{past} AND {test}")
            assert or_none(batch.inputs[f"{name}_sums"], kind) == pytest.approx(expected), kind

    has_key = " AND ".join(f"any_value(s.{column}) IS NOT NULL" for column in KEYS[names[0]])
    is_complete = f"any_value(s.time) + {ahead - (not is_inclusive)} <= (SELECT max(time) FROM payments)"
    future = f"e.time {after} s.time AND e.time {before} s.time + {ahead} AND {test}"
    for kind, values in SQL.items():
        expected = joined(names[0], f"CASE WHEN {has_key} AND {is_complete} THEN {values} END", future)
        assert or_none(batch.targets[kind]) == pytest.approx(expected), kind


def rich_spec(*names, **table):
    inputs = {}
    for name in names:
        each = {"kind": "vocabulary", "aggregate": "count_each", "column": "code", "window": 9}
        inputs |= everything(name, window=12, gap=2, where=["code", "!=", "a"])
        inputs[f"{name}_each"] = {"kind": "columns", "entity": {name: {"each": each}}}
        inputs[f"{name}_ids"] = {"kind": "tokens", "events": {name: {"x": "buckets"}}, "layout": "packed"}
    return {"tables": payment_tables(*names, **table), "samples": SAMPLES, "inputs": inputs}


@pytest.mark.parametrize("seed", range(2))
def test_rows_unknown_at_a_cutoff_change_no_bit_of_its_samples(device, seed):
    rng, cutoff, names = np.random.default_rng(seed), 14, ["by_shop", "by_pair"]
    spec = rich_spec(*names, ties=["source", "shuffle"][seed])
    spec["targets"] = {"mlm": {"kind": "masked", "input": "by_shop_ids"}}
    payments, others, samples = random_payments(rng, 150), random_payments(rng, 200, 9), random_samples(rng, 60)

    def is_known(table):
        times, recorded = (table[name].fill_null(-99).to_numpy() for name in ("time", "recorded"))
        return np.maximum(times, recorded) < cutoff

    def early(rows, asked, fitted=None):
        data = eb.prepare(spec, tables=dict.fromkeys(names, rows), samples=asked, fitted=fitted, device=device)
        batch = whole(data.filter_by.cutoff(end=cutoff + 1), epoch=2)
        return data.fitted, [plain(batch.inputs), plain(batch.targets)]

    fitted, expected = early(payments, samples)
    known, early_samples = payments.filter(is_known(payments)), samples.filter(samples["time"].to_numpy() <= cutoff)
    assert sum(expected[0]["by_pair_ids"]["lengths"]) > 10
    assert early(known, early_samples, fitted)[1] == expected
    assert early(pa.concat_tables([others.filter(~is_known(others)), known]), samples, fitted)[1] == expected


def test_encode_preview_and_audit_cover_second_keys(device):
    rng, names = np.random.default_rng(0), ["by_shop", "by_pair"]
    given = {"tables": dict.fromkeys(names, random_payments(rng, 80)), "samples": random_samples(rng, 9)}
    spec = rich_spec(*names)
    data = eb.prepare(spec, **given, device=device)
    assert plain(data.fitted.encode(**given, device=device).inputs) == plain(whole(data).inputs)
    assert "by_pair row" in str(data.preview(9, **given))
    result = eb.audit(spec, **given, count=2, device=device)
    assert result.hidden_rows
    assert not result.leaks
    assert not [suspect for suspect in result.suspects if "cannot be verified" in suspect]


def test_the_audit_finds_a_leak_through_another_users_row(monkeypatch):
    spec = {"tables": {"by_shop": BY_SHOP}, "samples": SAMPLES, "inputs": {"shop": COUNT}}
    given = {"tables": {"by_shop": PAYMENTS}, "samples": {"user": [9], "shop": ["tea"], "time": [4]}}
    assert not eb.audit(spec, **given, device="cpu").leaks
    holding = Windows.holding
    monkeypatch.setattr(Windows, "holding", lambda self, rows, entities, *_: holding(self, rows, entities, None, None))
    assert eb.audit(spec, **given, device="cpu").leaks


def test_pairs_with_the_entity_are_sharded_by_it(device, tmp_path):
    rng = np.random.default_rng(0)
    given = {"tables": {"by_pair": random_payments(rng, 150, 8)}, "samples": random_samples(rng, 12, 8)}
    compared(rich_spec("by_pair"), tmp_path, device, limit="500KB", **given)


@pytest.mark.parametrize("needs_old_rows", ["pair", "labels"])
def test_an_entity_over_the_limit_keeps_the_rows_that_it_needs(tmp_path, needs_old_rows):
    rng = np.random.default_rng(0)
    inputs = {"history": {"kind": "columns", "events": {"payments": {"x": "raw"}}, "max_events": 2}}
    table, targets = SAMPLES, {}
    if needs_old_rows == "pair":
        table = table | {"entity": ["user", "shop"], "sample_key": ["user", "shop"]}
    else:
        label = {"kind": "label", "table": "payments", "aggregate": "count_each", "window": 50}
        targets["each"] = label | {"column": "code", "encoding": {"kind": "vocabulary", "values": ["a", "b"]}}
    payments = random_payments(rng, 3000, 1)
    payments = payments.set_column(2, "time", pa.array(rng.permutation(3000) - 2000))
    spec = {"tables": {"payments": table}, "samples": SAMPLES, "inputs": inputs, "targets": targets}
    compared(spec, tmp_path, limit="100KB", tables={"payments": payments}, samples=random_samples(rng, 20, 2))


def test_each_partition_has_the_whole_table_for_aggregates_and_labels(device, tmp_path):
    rng = np.random.default_rng(0)
    label = {"kind": "label", "table": "by_shop", "window": 5, "aggregate": "count"}
    spec = {
        "tables": payment_tables("by_user", "by_shop"),
        "samples": SAMPLES,
        "inputs": {
            "own": everything("by_user")["by_user_rows"],
            "shop": {"kind": "columns", "entity": {"by_shop": {"x": {"kind": "zscore", "aggregate": "mean"}}}},
        },
        "targets": {"y": label},
    }
    tables = {"by_user": random_payments(rng, 2000, 24), "by_shop": random_payments(rng, 60)}
    compared(spec, tmp_path, device, limit="150KB", tables=tables, samples=random_samples(rng, 30, 24))


def test_a_memory_limit_says_what_a_second_key_needs(tmp_path):
    rng = np.random.default_rng(0)
    given = {"tables": {"by_shop": random_payments(rng, 3000)}, "samples": random_samples(rng, 20)}
    spec = {"tables": {"by_shop": BY_SHOP}, "samples": SAMPLES}
    with refused(r"tables.by_shop: .*`sample_key`.* Raise `memory_limit` to"):
        eb.prepare(spec | {"inputs": {"shop": COUNT}}, **given, memory_limit="40KB", cache=tmp_path)
    with refused(r"inputs.history.events.by_shop.x: .*`sample_key`.* needs all tables in memory at once: about"):
        eb.prepare(spec | {"inputs": {"history": HISTORY}}, **given, memory_limit="40KB", cache=tmp_path)
    roomy = eb.prepare(spec | {"inputs": {"history": HISTORY}}, **given, memory_limit="40MB", cache=tmp_path)
    assert each_sample(roomy) == each_sample(eb.prepare(spec | {"inputs": {"history": HISTORY}}, **given))


@pytest.fixture
def fraud(tmp_path):
    """Each payment is a sample, whose label is known from `checked` on."""
    rows = {
        "user": [1, 2, 3, 4],
        "shop": ["tea"] * 4,
        "time": [1, 2, 5, 9],
        "bad": [1, 0, 0, 1],
        "checked": [4, 8, 9, 12],
    }
    pyarrow.csv.write_csv(pa.table(rows), path := tmp_path / "payments.csv")
    rate = {"kind": "raw", "aggregate": "mean", "column": "bad"}
    return {
        "tables": {"payments": {"path": path, **SAMPLES}, "by_shop": {"path": path, "recorded": "checked", **BY_SHOP}},
        "samples": {"table": "payments"},
        "inputs": {"shop": {"kind": "columns", "entity": {"by_shop": {"rate": rate}}}},
        "targets": {"y": {"kind": "label", "column": "bad", "known_at": "checked"}},
    }


def test_a_target_encoding_has_only_the_labels_that_were_known(device, fraud):
    assert or_none(whole(eb.prepare(fraud, device=device)).inputs["shop"], "rate") == [None, None, 1, 0.5]


@pytest.mark.parametrize(
    "field", [{"aggregate": "mean", "column": "bad"}, {"aggregate": "count", "where": ["bad", "=", 1]}]
)
def test_a_target_encoding_of_labels_that_were_not_known_is_refused(fraud, field):
    fraud["inputs"]["shop"]["entity"]["by_shop"]["rate"] = {"kind": "raw", **field}
    del fraud["tables"]["by_shop"]["recorded"]
    with refused("'bad' is not known until 'checked'.*Add `recorded: checked` to tables.by_shop"):
        eb.Spec.load(fraud)


def test_a_label_cannot_choose_the_rows_of_an_input(fraud):
    fraud["targets"]["y"] = {"kind": "label", "column": "shop", "encoding": "vocabulary"}
    with refused("rate: 'shop' is a label"):
        eb.Spec.load(fraud)


def test_a_label_that_would_count_the_current_event_is_warned_of(fraud, caplog):
    label = {"kind": "label", "table": "by_shop", "window": 2, "aggregate": "count"}
    with caplog.at_level(logging.WARNING, "eventbatch"):
        data = eb.prepare(fraud | {"targets": {"y": label | {"gap": 1}}}, device="cpu")
        assert or_none(whole(data).targets["y"]) == [1, 0, 0, None]
        assert "own row" not in caplog.text
        eb.prepare(fraud | {"targets": {"y": label}}, device="cpu")
    assert "targets.y: 'by_shop' reads the file that the samples are made from" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tables": {"by_shop": BY_SHOP | {"entity": ["user", "shop"]}}}, "sample_key: name as many columns"),
        ({"tables": {"by_shop": {"entity": ["user", "shop"], **CLOCK}}}, "entity: has several columns"),
        ({"tables": {"by_shop": BY_SHOP | {"entity": []}}}, "entity: expected a column"),
        ({"tables": {"by_shop": BY_SHOP | {"sample_key": "shops"}}}, "by_shop.sample_key: .* no column 'shops'"),
        ({"tables": {"by_shop": {"key": ["user", "shop"], "sample_key": ["user", "shop"]}}}, "only events can"),
        ({"samples": None}, "sample_key: names a column of the samples"),
        ({"samples": {"table": "by_shop"}}, "samples.table: 'by_shop' has a `sample_key`"),
        ({"samples": {"table": "own", "at": [3]}}, "scheduled samples are no rows of 'own'"),
        ({"samples": {"table": "own", "every": "event"}}, "a row gives only a cut-off"),
        ({"inputs": {"h": HISTORY | {"events": {"by_shop": {"x": "raw"}, "own": {"x": "raw"}}}}}, "has one owner"),
    ],
)
def test_a_senseless_second_key_is_refused(change, message):
    spec = {"samples": SAMPLES, "inputs": {"shop": COUNT}} | change
    spec["tables"] = {"by_shop": BY_SHOP, "own": SAMPLES} | change.get("tables", {})
    with refused(message):
        eb.prepare(spec, tables={"by_shop": PAYMENTS, "own": PAYMENTS}, samples=ASKED, device="cpu")


def test_keys_that_match_nothing_are_shown():
    with refused(r"no row has a sample's key. Samples have keys like \['TEA'\]"):
        small({"shop": COUNT}, "cpu", samples={"user": [1], "shop": ["TEA"], "time": [5]})


def test_a_table_that_seems_to_want_a_second_key_is_advised_to_name_it(caplog):
    by_user = {"entity": "shop", **CLOCK}
    payments = {"shop": [1, 2], "time": [1, 2]}
    samples = {"user": [1], "shop": [2], "time": [5]}
    with caplog.at_level(logging.WARNING, "eventbatch"):
        small({"shop": COUNT}, "cpu", payments=payments, samples=samples)
        assert "samples' entity" not in caplog.text
        small({"shop": COUNT}, "cpu", table=by_user, payments=payments, samples=samples)
    assert "add `sample_key: shop` to this table" in caplog.text


def test_a_second_key_of_uuids_matches_their_text(device):
    shop = uuid.UUID(int=7)
    payments = {"shop": pa.array([shop.bytes], pa.uuid()), "time": [1]}
    data = small({"shop": COUNT}, device, payments=payments, samples={"user": [1], "shop": [str(shop)], "time": [5]})
    assert or_none(whole(data).inputs["shop"], "n") == [1]
    assert data.key_matches["by_shop"]["samples_without_rows"] == 0


def test_a_second_key_and_the_filter_of_an_aggregate_may_be_expressions(device):
    table = BY_SHOP | {"entity": "store", "derive": {"store": "'@' || shop"}}
    samples = SAMPLES | {"derive": {"store": "'@' || shop"}}
    count = {"aggregate": "count", "where": "x * 2 > 30"}
    spec = {
        "tables": {"by_shop": table | {"sample_key": "store", "observed_until": 99}},
        "samples": samples,
        "inputs": {"shop": {"kind": "columns", "entity": {"by_shop": {"n": {"kind": "raw", **count}}}}},
        "targets": {"y": {"kind": "label", "table": "by_shop", "window": 3, **count}},
    }
    given = {"tables": {"by_shop": PAYMENTS}, "samples": ASKED}
    data = eb.prepare(spec, **given, device=device)
    assert or_none(whole(data).inputs["shop"], "n") == [2, 1, 0, 0, 0]
    assert or_none(whole(data).targets["y"]) == [0, 1, 1, None, 0]
    assert plain(data.fitted.encode(**given, device=device).inputs) == plain(whole(data).inputs)
    assert not eb.audit(spec, **given, count=2, device=device).leaks

"""Labels whose window runs past the end of an entity's data."""

import logging

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.aggregates import ROWS, labelled, one_entity, or_none
from tests.support.payments import CODES, connect, matrix, some_null
from tests.support.sharding import compared
from tests.support.small_datasets import TICKS, by_sample, plain, refused, whole

DIES = {"kind": "label", "table": "events", "window": 365, "aggregate": "count", "greater_than": 0}
SURVIVAL = {"kind": "label", "table": "events", "aggregate": "time_to_event"}
GIVEN_CODES = {"column": "code", "encoding": {"kind": "vocabulary", "values": CODES}}


def spec_of(targets, **more):
    tables = {"patients": {"key": "key"}, "events": TICKS | {"observed_until": "patients.end"}}
    return {"tables": tables, "samples": TICKS, "inputs": {"history": ROWS}, "targets": targets} | more


def three_patients(device, copies=1, **targets):
    """One dies on day 10, one is lost on day 10, and one is followed for 400 days."""
    keys = np.arange(3 * copies)
    tables = {
        "patients": {"key": keys, "end": [10, 10, 400] * copies},
        "events": {"key": keys[::3], "time": [10] * copies},
    }
    return eb.prepare(spec_of(targets), tables=tables, samples={"key": keys, "time": keys * 0}, device=device)


def test_an_event_that_was_seen_can_settle_its_label(device):
    targets = whole(three_patients(device, y=DIES, kept=DIES | {"censored": "keep_events"})).targets
    assert or_none(targets["y"]) == [None, None, 0]
    assert or_none(targets["kept"]) == [1, None, 0]


def test_time_to_event_gives_a_duration_and_whether_it_was_observed(device):
    targets = whole(three_patients(device, y=SURVIVAL, year=SURVIVAL | {"window": 365, "unit": 5})).targets
    assert plain(targets["y"]) == {"values": [10, 10, 400], "present": [True] * 3, "observed": [True, False, False]}
    assert or_none(targets["year"]) == [2, 2, 73]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ({"aggregate": "count", "at_least": 2}, 1),
        ({"aggregate": "count", "at_least": 3}, None),
        ({"aggregate": "count", "equals": 0}, 0),
        ({"aggregate": "count", "equals": 2}, None),
        ({"aggregate": "count", "at_least": 1, "at_most": 5}, None),
        ({"aggregate": "count", "at_least": 1, "less_than": 2}, 0),
        ({"aggregate": "max", "column": "x", "greater_than": 6}, 1),
        ({"aggregate": "max", "column": "x", "greater_than": 7}, None),
        ({"aggregate": "max", "column": "x", "where": ["x", "<", 0], "if_empty": 9, "greater_than": 7}, None),
        ({"aggregate": "min", "column": "x", "at_most": 3}, 1),
        ({"aggregate": "min", "column": "x", "at_least": 3}, None),
        ({"aggregate": "min", "column": "x", "greater_than": 3}, 0),
        ({"aggregate": "first", "column": "x"}, 3),
        ({"aggregate": "time_to_next", "if_empty": 99}, 2),
        ({"aggregate": "time_to_next", "if_empty": 99, "gap": 5}, None),
        ({"aggregate": "next_basket", "column": "x"}, [3]),
    ],
)
def test_a_label_is_kept_only_if_no_later_row_could_change_it(device, label, expected):
    events, table = one_entity([2, 4, 8], x=[3, 7, 100]), {"observed_until": 5}
    assert labelled(events, [0], device, table=table, window=10, censored="keep_events", **label) == [expected]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (DIES | {"greater_than": None, "censored": "keep_events"}, "no event settles this `count`"),
        (DIES | {"aggregate": "sum", "column": "x", "censored": "keep_events"}, "no event settles this `sum`"),
        (SURVIVAL | {"censored": "drop"}, "keeps all events"),
        (SURVIVAL | {"at_most": 3}, "gives a duration"),
        (SURVIVAL | {"column": "code"}, "`raw` gives no ids"),
        ({"kind": "label", "column": "x", "censored": "drop"}, "applies only with a `table`"),
        ({"kind": "time_to_event", "input": "history", "table": "patients"}, "'patients' is no table of events"),
        ({"kind": "time_to_event", "input": "history", "table": "events", "encoding": "hash"}, "encoding"),
    ],
)
def test_a_senseless_label_is_refused(label, message):
    with refused(message):
        eb.Spec.load(spec_of({"y": label}))


def test_losing_the_positives_is_warned_of_until_the_spec_settles_it(caplog):
    with caplog.at_level(logging.WARNING, "eventbatch"):
        three_patients("cpu", a=DIES | {"censored": "drop"}, b=DIES | {"censored": "keep_events"}, c=SURVIVAL)
        assert "the end of the data removes" not in caplog.text
        three_patients("cpu", y=DIES)
    assert "targets.y: the end of the data removes 1 of the 1 labels that have an event, and 1 of the 2" in caplog.text


def test_a_common_end_is_not_warned_of(caplog):
    rng = np.random.default_rng(0)
    events = one_entity(rng.integers(1000, size=60))
    with caplog.at_level(logging.WARNING, "eventbatch"):
        labels = labelled(events, list(range(1000)), "cpu", table={}, window=20, aggregate="count", greater_than=0)
    assert None in labels
    assert "the end of the data removes" not in caplog.text


def random_cohort(rng, count=12):
    """Return what `prepare` is given."""
    events = {
        "key": rng.integers(count, size=8 * count),
        "time": rng.integers(40, size=8 * count),
        "code": some_null(rng.choice([*CODES, "d"], 8 * count), rng, 0.1),
    }
    patients = {"key": np.arange(count), "end": some_null(rng.integers(5, 45, count), rng, 0.2)}
    samples = {"key": rng.integers(count, size=4 * count), "time": rng.integers(40, size=4 * count)}
    return {"tables": {"patients": pa.table(patients), "events": pa.table(events)}, "samples": pa.table(samples)}


SPLIT = {"samples": TICKS | {"split": {"kind": "time", "starts": {"test": 25}}}, "fit_split": "train"}


def survival_in_sql(sql, starts, test, *, window, gap, is_inclusive, split_margin):
    """`starts` has a key, a time and the start of a later split for each `n`. Return [duration, observed] for each."""
    margin = int(not is_inclusive)
    horizon = gap + (window or 999)
    return sql.sql(f"""
        WITH s AS (
            SELECT s.*, coalesce(p.end, latest) AS data_end,
                   least(data_end, later - {split_margin}, s.time + {horizon - margin}) AS followed
            FROM ({starts}) s JOIN patients p USING (key), (SELECT max(time) AS latest FROM events)
        )
        SELECT CASE WHEN followed <= s.time + {gap - margin} THEN NULL
                    WHEN min(e.time) IS NOT NULL THEN min(e.time) - s.time
                    WHEN followed = s.time + {horizon - margin} THEN {horizon}
                    ELSE least(data_end, later) - s.time END,
               min(e.time) IS NOT NULL
        FROM s LEFT JOIN events e
        ON e.key = s.key AND e.time > s.time + {gap - margin} AND e.time <= followed AND {test}
        GROUP BY s.n, s.time, followed, data_end, later ORDER BY s.n""").fetchall()


def survival(tensors, code=None):
    chosen = tensors if code is None else {key: values[..., code] for key, values in tensors.items()}
    return list(zip(matrix(chosen), chosen["observed"].tolist(), strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_censored_labels_agree_with_sql(device, seed):
    given = random_cohort(np.random.default_rng(seed))
    is_inclusive, gap, window = seed % 2 == 1, [0, 2][seed // 3], [None, 6, 12][seed % 3]
    margin, ahead = int(not is_inclusive), window or 9
    kept = DIES | {"window": ahead, "gap": gap, "censored": "keep_events"}
    targets = {
        "kept": kept | {"where": ["code", "=", "a"]},
        "kept_each": kept | GIVEN_CODES | {"aggregate": "count_each"},
        "counts": DIES | GIVEN_CODES | {"aggregate": "count_each", "window": ahead, "gap": gap, "greater_than": None},
        "time": SURVIVAL | {"window": window, "gap": gap},
        "time_each": SURVIVAL | GIVEN_CODES | {"window": window, "gap": gap},
    }
    data = eb.prepare(spec_of(targets, include_cutoff=is_inclusive, **SPLIT), **given, device=device)
    sql = connect(**given["tables"], samples=given["samples"])
    options = {"window": window, "gap": gap, "is_inclusive": is_inclusive, "split_margin": margin}
    for split, in_split, later in (("train", "time < 25", 25), ("test", "time >= 25", 9999)):
        found = whole(data, split).targets
        starts = f"SELECT n, key, time, {later} AS later FROM samples WHERE {in_split}"
        assert survival(found["time"]) == survival_in_sql(sql, starts, "true", **options)
        for number, code in enumerate(CODES):
            assert survival(found["time_each"], number) == survival_in_sql(sql, starts, f"code = '{code}'", **options)
            rows = sql.sql(f"""
                WITH s AS (
                    SELECT s.*, coalesce(p.end, (SELECT max(time) FROM events)) AS data_end,
                           s.time + {gap + ahead - margin} AS window_end
                    FROM ({starts}) s JOIN patients p USING (key)
                )
                SELECT CASE WHEN window_end > later - {margin} THEN NULL WHEN count(e.n) > 0 THEN 1
                            WHEN window_end <= data_end THEN 0 END,
                       CASE WHEN window_end <= least(data_end, later - {margin}) THEN count(e.n) END
                FROM s LEFT JOIN events e ON e.key = s.key AND code = '{code}'
                AND e.time > s.time + {gap - margin} AND e.time <= least(window_end, data_end)
                GROUP BY s.n, window_end, data_end, later ORDER BY s.n""").fetchall()
            assert [row[number] for row in matrix(found["kept_each"])] == [settled for settled, _ in rows]
            assert [row[number] for row in matrix(found["counts"])] == [count for _, count in rows]
            if code == "a":
                assert or_none(found["kept"]) == [settled for settled, _ in rows]


@pytest.mark.parametrize("seed", range(4))
def test_the_times_from_each_event_agree_with_sql(device, seed):
    given = random_cohort(np.random.default_rng(seed))
    window, gap = [None, 8][seed % 2], [None, 2][seed // 2]
    history = {"events": {"events": {"code": "vocabulary"}}, "extras": ["source_rows"], "max_events": 5}
    history |= [
        {"kind": "columns"},
        {"kind": "tokens", "layout": "packed"},
        {"kind": "columns", "order": "descending"},
        {"kind": "tokens"},
    ][seed]
    target = {"kind": "time_to_event", "input": "history", "table": "events", "window": window, "gap": gap}
    targets = {"to_a": target | {"where": ["code", "=", "a"]}, "each": target | GIVEN_CODES}
    data = eb.prepare(spec_of(targets, inputs={"history": history}, **SPLIT), **given, device=device)

    sql = connect(**given["tables"], samples=given["samples"])
    starts = """SELECT n, key, time, CASE WHEN EXISTS (
        FROM samples s WHERE s.key = e.key AND s.time > e.time AND s.time < 25)
    THEN 25 ELSE 9999 END AS later FROM events e"""
    options = {"window": window, "gap": gap or 0, "is_inclusive": True, "split_margin": 1}
    for split in data.splits:
        batch = whole(data, split)
        layout = batch.inputs["history"]
        rows = [row for own in by_sample(layout, layout["source_rows"]) for row in own]
        real = {
            name: {key: values[layout["valid"]] if "valid" in layout else values for key, values in tensors.items()}
            for name, tensors in batch.targets.items()
        }
        for number, code in enumerate(CODES):
            by_event = survival_in_sql(sql, starts, f"code = '{code}'", **options)
            assert survival(real["each"], number) == [by_event[row] for row in rows]
            assert code != "a" or survival(real["to_a"]) == [by_event[row] for row in rows]


def test_events_have_times_in_a_spec_with_no_samples(device):
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": ROWS},
        "targets": {"y": {"kind": "time_to_event", "input": "history", "table": "events", "where": ["x", "=", 1]}},
    }
    events = {"key": [1, 1, 1, 1, 2], "time": [1, 4, 4, 6, 9], "x": [0, 1, 0, 0, 0]}
    assert plain(whole(eb.prepare(spec, tables={"events": events}, device=device)).targets["y"]) == {
        "values": [[3, 5, 5, 3], [0, 0, 0, 0]],
        "observed": [[True, False, False, False], [False] * 4],
        "present": [[True] * 4, [False] * 4],
    }


def test_codes_are_fitted_on_the_rows_that_the_fit_splits_labels_read(device):
    events = one_entity([1, 11, 12, 13, 19, 26], code=["past", "b", "a", "b", "beyond", "test"])
    codes = {"column": "code", "encoding": "vocabulary", "table": "events", "window": 5}
    targets = {"y": SURVIVAL | codes, "events": {"kind": "time_to_event", "input": "history", **codes}}
    tables = {"events": events, "patients": {"key": [1], "end": [99]}}
    data = eb.prepare(spec_of(targets, **SPLIT), tables=tables, samples=one_entity([10, 11, 25]), device=device)
    assert data.fitted.encoders["targets.y"].values == ("b", "a")
    assert data.fitted.encoders["targets.events"].values == ("b", "a", "past")
    assert survival(whole(data, "train").targets["y"], 1) == [(2, True), (1, True)]


def all_kinds():
    codes = {"column": "code", "encoding": "vocabulary"}
    return {
        "dies": DIES | {"window": 9, "censored": "keep_events"},
        "each": DIES | codes | {"window": 9, "censored": "keep_events", "aggregate": "count_each"},
        "time": SURVIVAL | {"encoding": {"kind": "buckets", "bins": 3}},
        "times": SURVIVAL | codes,
        "from_events": {"kind": "time_to_event", "input": "history", "table": "events"},
        "from_events_each": {"kind": "time_to_event", "input": "history", "table": "events", **codes},
    }


def test_shards_have_the_same_labels(device, tmp_path):
    given = random_cohort(np.random.default_rng(0), 8)
    sharded = compared(spec_of(all_kinds(), **SPLIT), tmp_path, device, limit="4MB", **given)
    in_memory = eb.prepare(spec_of(all_kinds(), **SPLIT), **given)
    kept = [data.filter_by.labelled("each").column("sample_index").to_pylist() for data in (sharded, in_memory)]
    assert kept[0] == kept[1]


def test_the_warning_counts_over_all_shards(tmp_path, caplog):
    keys = np.arange(300)
    tables = {"patients": {"key": keys, "end": [10, 10, 400] * 100}, "events": {"key": keys[::3], "time": [10] * 100}}
    with caplog.at_level(logging.WARNING, "eventbatch"):
        eb.prepare(
            spec_of({"y": DIES}),
            tables=tables,
            samples={"key": keys, "time": keys * 0},
            memory_limit="60KB",
            cache=tmp_path,
        )
    assert "removes 100 of the 100 labels that have an event, and 100 of the 200 others" in caplog.text


def test_labels_read_the_rows_that_inputs_until_hides(device):
    given = random_cohort(np.random.default_rng(1))
    targets = {name: target for name, target in all_kinds().items() if target["kind"] == "label"}
    found = [
        plain(whole(eb.prepare(spec_of(targets, inputs_until=until), **given, device=device)).targets)
        for until in (None, 10)
    ]
    assert found[0] == found[1]


def test_tiles_have_the_labels_of_their_sample(device):
    given = random_cohort(np.random.default_rng(1))
    targets = {"times": all_kinds()["times"]}
    tiled = {"history": ROWS | {"max_events": 2, "stride": 2}}
    once = whole(eb.prepare(spec_of(targets, **SPLIT), **given, device=device), "train")
    tiles = whole(eb.prepare(spec_of(targets, inputs=tiled, **SPLIT), **given, device=device), "train")
    by_index = dict(zip(once.metadata["sample_index"].tolist(), matrix(once.targets["times"]), strict=True))
    assert len(tiles.metadata["tile"]) > len(by_index)
    assert matrix(tiles.targets["times"]) == [by_index[index] for index in tiles.metadata["sample_index"].tolist()]


def test_the_tools_and_serving_take_every_kind_of_censored_label(caplog):
    given = random_cohort(np.random.default_rng(0))
    spec = spec_of(all_kinds(), **SPLIT)
    with caplog.at_level(logging.INFO, "eventbatch"):
        data = eb.prepare(spec, **given, device="cpu")
    assert "times: " in caplog.text
    assert "from_events_each.observed" in str(data.preview(2, **given))
    assert not eb.audit(spec, **given, count=3, device="cpu").leaks
    served = data.fitted.encode(tables={"events": given["tables"]["events"]}, samples=given["samples"][:1])
    assert plain(served.inputs) == plain(data[0].inputs)
    pinned = eb.prepare(data.fitted.pinned_spec(), **given, device="cpu")
    assert plain(whole(pinned, "test")) == plain(whole(data, "test"))


def test_labelled_keeps_the_samples_that_have_a_label(device):
    basket = {"kind": "label", "table": "events", "window": 365, "aggregate": "set", "column": "time"}
    data = three_patients(device, y=DIES | {"censored": "keep_events"}, basket=basket)
    kept = data.filter_by.labelled("y")
    assert or_none(whole(kept).targets["y"]) == [1, 0]
    assert kept.config["filters"] == [{"name": "labelled", "arguments": {"name": "y"}}]
    assert data.filter_by.labelled("basket").column("entity_id").to_pylist() == [2]
    with refused("name a target with a label for each sample, not 'history'"):
        data.filter_by.labelled("history")


def test_labelled_takes_any_field_and_any_list_with_a_value(device):
    targets = {
        "both": {"kind": "structured", "sample": {"a": "raw", "b": "raw"}},
        "tags": {"kind": "label", "column": "c"},
    }
    samples = {"key": [1, 2, 3], "a": [1, None, None], "b": [None, 2, None], "c": [None, [], [4]]}
    spec = {"samples": {"entity": "key"}, "inputs": {"own": {"kind": "columns", "sample": {"key": "raw"}}}}
    data = eb.prepare(spec | {"targets": targets}, samples=samples, device=device)
    assert data.filter_by.labelled("both").column("entity_id").to_pylist() == [1, 2]
    assert data.filter_by.labelled("tags").column("entity_id").to_pylist() == [3]

"""`audit` passes what is sound, fails on a planted leak, and points out what it cannot verify."""

import copy
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from eventbatch.features.histories.locator import Locator
from eventbatch.join import linked_columns
from eventbatch.join.source_tables import WholeTable
from eventbatch.tools.audit import audit
from eventbatch.tools.cli import app
from eventbatch.tools.demo.bank import write_bank
from tests.support.database_specs import everything
from tests.support.fuzzing import SCALE
from tests.support.random_cases import random_case
from tests.support.random_databases import random_database
from tests.support.small_datasets import TICKS, refused

EVENTS = {"key": [1, 1, 1, 2, 2], "time": [1, 3, 8, 2, 9], "stored": [1, 7, 8, 2, 9], "n": [0, 1, 2, 3, 4]}
SAMPLES = {"key": [1, 2], "time": [5, 5]}


def audited(fields, *, events=EVENTS, samples=SAMPLES, table=TICKS, more=None, device="cpu", **spec):
    """`more` has further tables' options and rows."""
    tables = {"events": (table, events)} | (more or {})
    inputs = {"x": {"kind": "columns", "events": {"events": dict.fromkeys(fields, "raw")}}} | spec.pop("inputs", {})
    spec = {"tables": {name: options for name, (options, _) in tables.items()}, "samples": TICKS, **spec}
    frames = {name: rows for name, (_, rows) in tables.items()}
    return audit(spec | {"inputs": inputs}, tables=frames, samples=samples, device=device)


def test_sound_data_passes(device):
    result = audited(["n"], table=TICKS | {"recorded": "stored"}, device=device)
    assert (result.samples, result.hidden_rows, result.leaks, result.suspects) == (2, 3, [], [])


@pytest.mark.parametrize("seed", [0, 2])
def test_a_random_database_passes(seed):
    database = random_database(seed)
    spec = database.spec(everything(seed), targets={"mlm": {"kind": "masked", "input": "tokens", "token_rate": 0.3}})
    result = audit(spec, tables=database.tables, samples=database.samples, count=2, device="cpu")
    assert result.hidden_rows > 0
    assert result.leaks == []
    assert all("has no `time`" in suspect for suspect in result.suspects)


def test_a_history_that_ends_too_late_fails(monkeypatch):
    visible = Locator._visible
    monkeypatch.setattr(
        Locator,
        "_visible",
        lambda self, *a: visible(type(self)(**vars(self) | {"visible_until": self.visible_until + 4}), *a),
    )
    deleted, scrambled = audited(["n"]).leaks
    assert re.fullmatch("entity 1 at 5: .*inputs.x.lengths.* and 2 more change when the future is deleted.", deleted)
    assert scrambled == "entity 1 at 5: inputs.x.values.n changes when the future is scrambled."


def test_a_late_row_that_is_shown_early_fails(monkeypatch):
    monkeypatch.setattr(WholeTable, "known", None)
    leaks = audited(["n"], table=TICKS | {"recorded": "stored"}).leaks
    assert [leak.split(":")[0] for leak in leaks] == ["entity 1 at 5"] * 2


def test_a_linked_row_that_is_shown_early_fails(monkeypatch):
    notes = {
        "notes": ({"key": "id", "time": "time", "time_unit": "ticks"}, {"id": [0, 3], "time": [0, 6], "m": [5, 6]})
    }
    options = {"table": TICKS | {"links": {"n": "notes"}}, "more": notes}
    assert audited(["n.m"], **options).leaks == []
    monkeypatch.setattr(linked_columns, "hide_until", lambda column, *_: column)
    assert [leak.split(":")[0] for leak in audited(["n.m"], **options).leaks] == ["entity 2 at 5"] * 2


@pytest.mark.parametrize(
    "samples",
    [
        {"table": "events"},
        {"table": "events", "every": "event", "offset": 1},
        {"table": "events", "every": 2, "start": 2, "end": 9, "active": {"table": "events", "window": 3}},
        {"table": "events", "random": 2, "start": 2, "end": 9},
    ],
    ids=["current", "each event", "schedule", "random"],
)
def test_samples_that_are_made_from_a_table_are_tested(samples):
    events = {name: [*values, values[1]] for name, values in EVENTS.items()}
    label = {"y": {"kind": "label", "table": "events", "window": 2, "aggregate": "count"}}
    inputs = {"x": {"kind": "columns", "events": {"events": {"n": "raw"}}}}
    spec = {"tables": {"events": TICKS}, "samples": samples, "inputs": inputs, "targets": label}
    result = audit(spec, tables={"events": events}, device="cpu")
    assert min(result.samples, result.hidden_rows) > 0
    assert (result.leaks, result.suspects) == ([], [])


@pytest.mark.parametrize("seed", range(33, 33 + 4 * SCALE))
def test_every_shape_of_input_passes_with_late_rows(seed):
    case = random_case(seed).with_one_input(seed)
    tables = {name: case.arrow(rows) for name, rows in case.tables.items()}
    spec, rng = copy.deepcopy(case.spec), np.random.default_rng(seed)
    for name, options in spec["tables"].items():
        if "time" in options:
            times = tables[name][options["time"]]
            tables[name] = tables[name].append_column("stored", times.take(rng.permutation(len(times))))
            options["recorded"] = "stored"
    result = audit(spec, tables=tables, samples=case.samples and case.arrow(case.samples), count=2, device="cpu")
    assert result.leaks == []
    assert not [suspect for suspect in result.suspects if "with the future" in suspect]


def test_graphs_and_candidates_are_tested_with_other_entities_rows():
    tables = {
        "users": {"key": "key"},
        "items": {"key": "n", "time": "time", "time_unit": "ticks"},
        "events": TICKS | {"links": {"key": "users", "n": "items"}},
    }
    hops = [{"reverse": {"events.key": 2}}, {"follow": ["events.n"]}, {"reverse": {"events.n": 2}, "pick": "uniform"}]
    negatives = {"count": 2, "by": "popularity", "interactions": {"events": "n"}}
    inputs = {
        "around": {
            "kind": "graph",
            "root": "users",
            "nodes": {"users": {}, "events": {"time": "raw"}, "items": {}},
            "hops": hops,
        },
        "slate": {"kind": "candidates", "items": {"items": {"n": "raw"}}, "negatives": negatives},
    }
    targets = {"next": {"kind": "item", "input": "slate", "table": "events", "aggregate": "first", "column": "n"}}
    frames = {
        "users": {"key": [1, 2]},
        "items": {"n": [0, 1, 2], "time": [0, 6, 1]},
        "events": EVENTS | {"n": [0, 2, 1, 0, 0]},
    }
    spec = {"tables": tables, "samples": TICKS, "inputs": inputs, "targets": targets}
    result = audit(spec, tables=frames, samples=SAMPLES, device="cpu")
    assert (result.hidden_rows, result.leaks, len(result.suspects)) == (3, [], 1)


def test_a_time_later_than_its_row_is_a_suspect():
    events = EVENTS | {"closed_at": [1, 9, None, 2, 12], "opened_at": [0] * 5}
    (suspect,) = audited(["n", "closed_at", "opened_at"], events=events).suspects
    assert suspect.startswith("inputs.x.events.events.closed_at: 'closed_at' holds 2 times later than their own row")
    (suspect,) = audited(["n"], events=events, table=TICKS | {"where": [["closed_at", ">", 0]]}).suspects
    assert suspect.startswith("tables.events.where: 'closed_at' holds 2")


def test_dates_and_times_in_a_csv_file_are_suspects(tmp_path):
    (tmp_path / "events.csv").write_text("key;day;price;end\n1;2024-01-01;1,5;2024-01-03 10:00\n1;2024-01-09;2,5;\n")
    table = {"entity": "key", "time": "day", "timezone": "Asia/Tokyo", "decimal_mark": ","}
    own = {"entity": "key", "time": "time", "timezone": "UTC"}
    inputs = {"x": {"kind": "columns", "events": {"events": {"price": "raw", "end": "vocabulary"}}}}

    def places(**more):
        spec = {"tables": {"events": table | more}, "samples": own, "inputs": inputs}
        result = audit(spec, tables={"events": tmp_path / "events.csv"}, samples={"key": [1], "time": ["2024-01-05"]})
        assert result.leaks == []
        return [suspect.split(":")[0] for suspect in result.suspects]

    assert places() == ["tables.events.time", "inputs.x.events.events.end"]
    assert places(delay="3d") == []


def test_a_label_under_another_name_is_a_suspect():
    rng = np.random.default_rng(0)
    label, noise = rng.integers(2, size=60), rng.random(60)
    samples = {"key": [1] * 60, "time": [5] * 60, "n": label, "state": np.array(["in", "out"])[label]}
    samples |= {"score": noise - label, "noise": noise}
    inputs = {"own": {"kind": "columns", "sample": {"state": "vocabulary", "score": "zscore", "noise": "raw"}}}
    found = audited(["n"], samples=samples, inputs=inputs, targets={"y": {"kind": "label", "column": "n"}}).suspects
    assert [suspect.split(",")[0].split(" in every")[0] for suspect in found] == [
        "inputs.x.events.events.n: reads a column 'n'",
        "inputs.own: 'state' gives away the label 'y'",
        "inputs.own: 'score' gives away the label 'y'",
    ]


def test_samples_with_no_cutoffs_cannot_be_verified():
    spec = {"tables": {"events": TICKS}, "inputs": {"x": {"kind": "columns", "events": {"events": {"n": "raw"}}}}}
    result = audit(spec, tables={"events": EVENTS}, device="cpu")
    assert (result.samples, len(result.suspects)) == (0, 1)
    with refused("at least one sample"):
        audit(spec, count=0)


def test_the_command_fails_on_a_leak_and_if_strict_on_a_suspect(tmp_path, monkeypatch):
    write_bank(tmp_path, users=30)

    def run(*options):
        return CliRunner().invoke(app, ["audit", str(tmp_path / "bank.yaml"), "--samples=2", "--device=cpu", *options])

    sound = run()
    assert (sound.exit_code, run("--strict").exit_code) == (0, 1)
    assert sound.output.startswith("suspect  tables.users: has no `time`")
    assert sound.output.endswith("0 leaks, 1 suspect.\n")
    monkeypatch.setattr(Locator, "_visible", lambda self, _, edges, *__: (edges[self.owners], edges[self.owners + 1]))
    leaking = run()
    assert leaking.exit_code == 1
    assert leaking.output.startswith("LEAK     entity ")


def test_a_list_of_undated_rows_is_a_suspect():
    users = {"key": "key", "links": {"reviews": {"table": "reviews", "many": "key"}}}
    more = {"users": (users, {"key": [1, 2]}), "reviews": ({}, {"key": [1, 1], "stars": [5, 1]})}
    inputs = {"own": {"kind": "columns", "entity": {"users": {"reviews.stars": "raw"}}}}
    suspects = audited(["n"], more=more, inputs=inputs).suspects
    assert any(line.startswith("tables.reviews: has no `time`, so every cut-off sees all of it") for line in suspects)

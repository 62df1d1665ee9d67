"""`eventbatch check` lists each problem once, and none that only follows from another."""

from itertools import takewhile

import pytest

from eventbatch.read.source import Source
from tests.support.commands import command, write

GOOD = """
tables:
  pay: {path: pay.csv, entity: user, time: at}
  views: {path: views.csv, entity: user, time: at, time_unit: s}
samples: {path: labels.csv, entity: user, time: at, split: part}
fit_split: train
inputs:
  history:
    kind: tokens
    events:
      pay: {shop: vocabulary, amount: {kind: buckets, bins: 4}}
      views: {page: vocabulary}
    max_events: 8
  recent: {kind: columns, events: {pay: {amount: zscore, price: {kind: raw, column: amount}}}}
targets:
  mlm: {kind: masked, input: history}
  churn: {kind: label, column: gone}
"""
FAULTS = {
    "inputs.history.max_event": ("max_events: 8", "max_event: 8"),
    "inputs.history.events.pay.amount.bins": ("bins: 4", "bins: -4"),
    "inputs.history.events.pay.store": ("shop: vocabulary", "store: vocabulary"),
    "inputs.recent.events.pay.price": ("column: amount", "column: shop"),
    "tables.views.path": ("views.csv", "nowhere.csv"),
    "targets.mlm.input": ("input: history", "input: past"),
    "targets.churn.column": ("column: gone", "column: left"),
    "fit_split": ("fit_split: train", ""),
}
OTHERS = {
    "tables.views.time_unit": ("time_unit: s", "time_unit: seconds"),
    "tables.views.time": (", time_unit: s", ""),
    "tables.pay.entity": ("pay.csv, entity: user", "pay.csv, entity: owner"),
    "samples.path": ("labels.csv", "nowhere.csv"),
    "samples.split": ("split: part", "split: fold"),
    "inputs.history": ("kind: tokens", "kind: words"),
    "input": ("inputs:", "input:"),
}


def places(folder, *changes, spec=GOOD):
    for old, new in changes:
        spec = spec.replace(old, new)
    write(
        folder,
        pay_csv="user,at,shop,amount\n1,2024-01-01,tea,3\n",
        views_csv="user,at,page\n1,1704067200,home\n",
        labels_csv="user,at,part,gone\n1,2024-02-01,train,0\n",
        spec_yaml=spec,
    )
    lines = command("check", folder / "spec.yaml", status=int(bool(changes))).splitlines()
    problems = takewhile(lambda line: not line.endswith("must bring:"), lines[:-1])
    return sorted(line.split(": ")[0] for line in problems)


def test_a_good_spec_passes_with_no_table_read_whole(tmp_path, monkeypatch):
    monkeypatch.delattr(Source, "read")
    assert places(tmp_path) == []


@pytest.mark.parametrize("place", FAULTS | OTHERS)
def test_one_fault_is_one_problem(tmp_path, place):
    assert places(tmp_path, (FAULTS | OTHERS)[place]) == [place]


def test_all_faults_are_listed_at_once(tmp_path):
    assert places(tmp_path, *FAULTS.values()) == sorted(FAULTS)


def test_a_table_with_a_wrong_key_still_has_its_fields_checked(tmp_path):
    faults = OTHERS["tables.pay.entity"], FAULTS["inputs.history.events.pay.store"]
    assert places(tmp_path, *faults) == ["inputs.history.events.pay.store", "tables.pay.entity"]


def test_samples_of_a_table_with_a_wrong_key_are_no_second_problem(tmp_path):
    spec = """
tables:
  users: {path: labels.csv, key: user}
  pay: {path: pay.csv, entity: user, time: at}
samples: {table: users, every: 1d, start: 2024-01-01, end: 2024-02-01}
inputs: {recent: {kind: columns, events: {pay: {amount: zscore}}}}
"""
    assert places(tmp_path, ("key: user", "key: who"), spec=spec) == ["tables.users.key"]


def test_tables_are_checked_even_if_no_input_is_right(tmp_path):
    faults = OTHERS["inputs.history"], ("kind: columns", "kind: cols"), FAULTS["tables.views.path"]
    assert places(tmp_path, *faults) == ["inputs.history", "inputs.recent", "tables.views.path"]


@pytest.mark.parametrize(("text", "said"), [("a: [", "not valid YAML"), ("- a", "is a mapping"), ("{}", "required")])
def test_a_file_that_is_no_spec_is_a_problem(tmp_path, text, said):
    assert said in command("check", write(tmp_path, spec_yaml=text) / "spec.yaml", status=1)


def test_names_cannot_steer_the_terminal(tmp_path):
    places(tmp_path, ("shop: vocabulary", '"\\e[2J": vocabulary'))
    assert r"pay.\x1b[2J: " in command("check", tmp_path / "spec.yaml", status=1)

"""Where two features meet, neither may leak a label or hide that a value is not there."""

import pytest

import eventbatch as eb
from tests.helpers import TICKS, plain, refused, whole

USERS = {"key": "key"}
HISTORY = {"h": {"kind": "columns", "events": {"events": {"x": "raw"}}, "layout": "packed"}}
LINKED = {"users": USERS, "events": {**TICKS, "links": {"key": "users"}}}
LABEL = {"y": {"kind": "label", "column": "y"}}


def showing(**sections):
    return {"shown": {"kind": "columns", **sections}}


@pytest.mark.parametrize(
    "inputs",
    [
        showing(entity={"users": {"y": "raw"}}),
        showing(events={"events": {"key.y": "raw"}}),
        showing(entity={"events": {"n": {"kind": "raw", "aggregate": "max", "column": "key.y"}}}),
        {"shown": {"kind": "graph", "root": "users", "nodes": {"users": {"y": "raw"}, "events": {}}, "hops": [2]}},
    ],
)
@pytest.mark.parametrize(
    ("samples", "column"),
    [
        ({"table": "users"}, "y"),
        ({"path": "users.csv", "entity": "key"}, "y"),
        ({**TICKS, "links": {"key": "users"}}, "key.y"),
        ({"table": "events"}, "key.y"),
    ],
)
def test_label_in_the_entitys_row_is_no_input_by_any_route(samples, column, inputs):
    tables = LINKED | {"users": {**USERS, "path": "users.csv"}}
    targets = {"y": {"kind": "label", "column": column}}
    with refused("inputs.shown.*is a label"):
        eb.Spec.load({"tables": tables, "samples": samples, "inputs": inputs, "targets": targets})


def test_aligned_label_is_no_input_through_a_link():
    tables = {"events": {**TICKS, "key": "id"}, "lines": {**TICKS, "links": {"id": "events"}}}
    targets = {"y": {"kind": "aligned", "input": "h", "events": {"events": {"y": "raw"}}}}
    inputs = HISTORY | showing(events={"lines": {"id.y": "raw"}})
    with refused("'id.y' is a label"):
        eb.Spec.load({"tables": tables, "inputs": inputs, "targets": targets})


def test_history_may_show_other_items_values_of_a_linked_label():
    spec = {
        "tables": {"items": {"key": "item"}, "events": {**TICKS, "links": {"item": "items"}}},
        "samples": {"table": "events"},
        "inputs": showing(events={"events": {"item.y": "raw"}}),
        "targets": {"y": {"kind": "label", "column": "item.y"}},
    }
    tables = {"items": {"item": [1, 2], "y": [7, 8]}, "events": {"key": [1, 1], "time": [1, 2], "item": [1, 2]}}
    batch = eb.prepare(spec, tables=tables, device="cpu")[1]
    assert (plain(batch.inputs["shown"]["values"]), plain(batch.targets["y"]["values"])) == ({"item.y": [[7]]}, [8])


@pytest.mark.parametrize(
    ("sections", "pattern"),
    [
        ({"events": {"events": {"y": "raw"}}}, "'y' is not known until 'told'.*recorded: told"),
        ({"sample": {"told": "raw"}}, "'told' says when a label became known"),
    ],
)
def test_label_that_is_known_later_does_not_show_early(sections, pattern):
    spec = {"samples": {"table": "events"}, "targets": {"y": {**LABEL["y"], "known_at": "told"}}}
    with refused(pattern):
        eb.Spec.load({**spec, "tables": {"events": TICKS}, "inputs": showing(**sections)})


def test_row_that_gives_the_cutoff_is_read_through_a_table_with_no_time():
    orders = {"id": [1, 2], "key": [1, 1], "time": [1, 2], "x": [7, 8]}
    links = {"id": "orders", "own": {"table": "plain", "columns": "id"}}
    lines = {"entity": "id.key", "time": "id.time", "links": links}
    spec = {"tables": {"orders": {**TICKS, "key": "id"}, "plain": {"key": "id"}, "lines": lines}}
    spec["samples"] = {"table": "lines"}
    with refused("'id.x' would always be missing"):
        eb.Spec.load({**spec, "inputs": showing(sample={"id.x": "raw"})})
    tables = {"orders": orders, "plain": orders, "lines": {"id": [2, 1]}}
    data = eb.prepare({**spec, "inputs": showing(sample={"own.x": "raw"})}, tables=tables, device="cpu")
    assert plain(whole(data).inputs["shown"]["values"]) == {"own.x": [8, 7]}


def computed(label, events, cutoffs, device, **table):
    spec = {
        "tables": {"events": {**TICKS, **table}},
        "samples": TICKS,
        "inputs": HISTORY,
        "targets": {"y": {"kind": "label", "table": "events", "column": "x", **label}},
    }
    tables = {"events": {"key": [1] * len(events["time"]), **events}}
    data = eb.prepare(spec, tables=tables, samples={"key": [1] * len(cutoffs), "time": cutoffs}, device=device)
    return plain(whole(data).targets["y"])


def test_empty_window_differs_from_a_list_that_cannot_be_known(device):
    events = {"time": [1, 9], "x": [5, 6]}
    label = computed({"aggregate": "set", "window": 3}, events, [0, 3, 8], device)
    assert (label["value_offsets"], label["has_label"]) == ([0, 1, 1, 1], [True, True, False])
    assert computed({"aggregate": "next_basket"}, events, [3, 10], device)["has_label"] == [True, False]


def test_next_basket_has_its_late_rows(device):
    events = {"time": [9, 9, 9], "order": [2, 2, 3], "told": [None, 20, None], "x": [6, 7, 8]}
    label = computed({"aggregate": "next_basket"}, events, [3], device, group="order", recorded="told")
    assert label["values"] == [6, 7]

"""On random specs and sources: `encode` equals training, `encode_many` equals `encode`, and required rows suffice."""

import os
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from eventbatch.load import single_batch
from eventbatch.pipeline.serving import encode
from tests.support import payments
from tests.support.database_specs import everything
from tests.support.random_cases import random_case, settled
from tests.support.random_databases import random_database
from tests.support.requests import FORMS, inputs_of, required_tables

SEEDS = range(int(os.environ.get("EVENTBATCH_SERVING_SEEDS", 4)))


def served_case(seed, **options):
    """Tiles, random windows, widths and row numbers belong to a dataset."""
    case = random_case(seed, **options)
    case.spec["targets"] = {}
    for part in case.spec["inputs"].values():
        for key in ("stride", "layout", "dropout", "append_mask"):
            part.pop(key, None)
        if part.get("keep") not in ("first", "last"):
            part.pop("keep", None)
        part["extras"] = [extra for extra in part.get("extras", ()) if extra != "source_rows"]
    case.spec["inputs"]["nested"] |= {"token_layout": "padded", "max_event_tokens": 2}
    return settled(case)


def request_of(case, samples, form=FORMS["arrow"]):
    keys = [sample["key"] for sample in samples]
    tables = {name: form(case.arrow([row for row in rows if row["key"] in keys])) for name, rows in case.tables.items()}
    return {"tables": tables, "samples": None if case.samples is None else form(case.arrow(samples))}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_way_of_giving_rows_gives_the_bits_of_training(seed, tmp_path):
    case = served_case(seed, timed_samples=True)
    source = "arrow" if case.has_lists else ("csv", "parquet")[seed // 3 % 2]
    data = case.prepare("cpu", form=source, folder=tmp_path)
    data.fitted.save(tmp_path / "state")
    state = eb.Fitted.load(tmp_path / "state")
    for row, sample in list(enumerate(case.samples))[:2]:
        for name, form in FORMS.items():
            if name != "dict reader" or not case.has_lists:
                batch = state.encode(**request_of(case, [sample], form))
                assert inputs_of(batch) == inputs_of(data[row]), name


def assert_each_gets_what_it_would_alone(state, requests, monkeypatch, device="cpu"):
    """Layouts are tested elsewhere, so the batch of all requests is compared with theirs one request at a time."""
    alone = [state.encode(**request) for request in requests]
    whole = state.encode_many(requests, device=device)
    assert whole.metadata["request"] == [n for n, batch in enumerate(alone) for _ in batch.metadata["entity_id"]]
    for key in ("entity_id", "sample_id", "sample_index"):
        assert list(map(str, whole.metadata[key])) == [str(value) for batch in alone for value in batch.metadata[key]]

    for number, expected in enumerate(alone):

        def of_one_request(store, layouts, number=number):
            rows = store.samples.selected[[each == number for each in whole.metadata["request"]]]
            store.samples = replace(store.samples, kept=rows)
            return single_batch.tensors_of(store, layouts)

        with monkeypatch.context() as patched:
            patched.setattr(encode, "tensors_of", of_one_request)
            assert inputs_of(state.encode_many(requests, device=device)) == inputs_of(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_of_many_requests_gets_what_it_would_alone(seed, monkeypatch):
    case, rng = served_case(seed), random.Random(seed)
    for part in case.spec["inputs"].values():
        part["extras"] += ["source_rows"] if "events" in part else []
    state = case.prepare("cpu").fitted
    samples = case.samples or case.tables["people"]
    forms = [form for name, form in FORMS.items() if name != "dict reader" or not case.has_lists]
    # The first user comes twice, and the second time with other rows under the same keys.
    chosen = [samples[:1], rng.choices(samples, k=3), samples[:1]]
    fewer = replace(case, tables={name: rows[::2] for name, rows in case.tables.items()})
    requests = [request_of(*pair, rng.choice(forms)) for pair in zip([case, case, fewer], chosen, strict=True)]
    assert_each_gets_what_it_would_alone(state, requests, monkeypatch)


def relational_inputs(database, seed):
    inputs = everything(seed)
    nodes = {"users": {"row": "raw"}, "orders": {"row": "raw"}, "lines": {"row": "raw", "order.value": "raw"}}
    database.options["orders"]["links"]["user"] = "users"
    hops = [{"reverse": {"orders.user": 3}}, {"reverse": {"lines.order": 2}}]
    inputs["around"] = {"kind": "graph", "root": "users", "nodes": nodes, "hops": hops}
    inputs["around"]["pick"] = ("recent", "uniform")[seed % 2]
    inputs["slate"] = {"kind": "candidates", "given": "slate", "items": {"shops": {"row": "raw", "city.row": "raw"}}}
    return inputs


def relational_case(seed):
    database = random_database(seed)
    slates = pa.array([[row % 5, (row + 2) % 5] for row in range(len(database.samples))])
    database = replace(database, samples=database.samples.append_column("slate", slates))
    return database, relational_inputs(database, seed)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_links_and_keyed_rows_of_one_request_never_serve_another(seed, monkeypatch, device):
    database, inputs = relational_case(seed)
    state = database.prepare(inputs, "cpu").fitted
    fewer = {name: table.take(list(range(len(table)))[::-2]) for name, table in database.tables.items()}
    requests = [{"tables": tables, "samples": database.samples[:3]} for tables in (database.tables, fewer)]
    assert_each_gets_what_it_would_alone(state, requests, monkeypatch, device)


def assert_required_rows_suffice(state, tables, samples, time):
    needs, requests = state.requirements(), []
    for row, sample in enumerate(samples.to_pylist()):
        if time is not None:
            sample[time] = samples[time][row].cast(pa.int64()).as_py()
        own_sample = samples.select(list(needs.samples))[row : row + 1] if needs.samples else None
        requests.append({"tables": required_tables(needs, tables, sample, time), "samples": own_sample})
        required = inputs_of(state.encode(**requests[-1]))
        if needs.samples:
            whole = inputs_of(state.encode(tables=tables, samples=own_sample))
            # A candidate's index counts among the items that were brought.
            assert required | {"slate.index": None} == whole | {"slate.index": None}
    assert state.check_requests(requests, tables=tables) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_the_required_rows_give_the_bits_of_whole_histories(seed):
    whole = served_case(seed)
    for number in range(len(whole.spec["inputs"])):
        case = whole.with_one_input(number)
        samples = case.arrow((case.samples or case.tables["people"])[:2])
        tables = {name: case.arrow(rows) for name, rows in case.tables.items()}
        time = case.spec.get("samples", {}).get("time")
        assert_required_rows_suffice(case.prepare("cpu").fitted, tables, samples, time)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_required_rows_follow_links_filters_and_late_rows(seed):
    """With one input at a time, the rows that another needs cannot hide a fetch that is lacking."""
    database, inputs = relational_case(seed)
    for name, part in inputs.items():
        state = database.prepare({name: part}, "cpu").fitted
        assert_required_rows_suffice(state, database.tables, database.samples[:2], "at")


def payment_inputs():
    """Histories and aggregates by the user, by the shop and by both, and candidates with aggregates of their own."""
    inputs = {}
    aggregates = [
        {"aggregate": "sum", "window": 4, "gap": 3},
        {"aggregate": "last"},
        {"aggregate": "last", "gap": 2},
        {"aggregate": "last", "where": ["code", "==", "a"]},
        {"aggregate": "count_each", "kind": "vocabulary", "column": "code", "window": 6},
        {"aggregate": "mode", "window": 9},
    ]
    for table in ("by_user", "by_shop", "by_pair"):
        inputs[table] = {"kind": "tokens", "events": {table: {"code": "vocabulary"}}, "max_events": 2}
        inputs[f"{table} gaps"] = inputs[table] | {"gap_token": {"bins": 2}, "max_events": 3, "max_tokens": 4}
        for number, options in enumerate(aggregates):
            field = {"kind": "raw", "column": "x"} | options
            inputs[f"{table} {number}"] = {"kind": "columns", "entity": {table: {"x": field}}}
    recent = {"kind": "raw", "aggregate": "count", "window": 5}
    inputs["slate"] = {"kind": "candidates", "given": "slate", "items": {"shops": {}, "of_shop": {"recent": recent}}}
    return inputs


def payment_case(seed):
    rng = np.random.default_rng(seed)
    options = payments.payment_tables("by_user", "by_shop", "by_pair", ties="shuffle")
    options |= {"of_shop": payments.CLOCK | {"entity": "shop"}, "shops": {"key": "shop"}}
    for table in options.values() if seed % 2 else ():
        table.pop("recorded", None)
    tables = dict.fromkeys(options, payments.random_payments(rng, 120, users=3))
    tables["shops"] = pa.table({"shop": ["tea", "jam", "007"]})
    samples = payments.random_samples(rng, 6, users=3).append_column("slate", pa.array([["jam", "new", "tea"]] * 6))
    return {"tables": options, "samples": payments.CLOCK | {"entity": "user"}}, tables, samples


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_second_keys_and_all_aggregates_are_fetched_and_kept_apart(seed, monkeypatch):
    spec, tables, samples = payment_case(seed)
    inputs = payment_inputs()
    for name, part in inputs.items():
        state = eb.prepare(spec | {"inputs": {name: part}}, tables=tables, samples=samples, device="cpu").fitted
        assert all(fetch.key for fetch in state.requirements().fetches)
        assert_required_rows_suffice(state, tables, samples[:2], "time")

    state = eb.prepare(spec | {"inputs": inputs}, tables=tables, samples=samples, device="cpu").fitted
    requests = [{"tables": own, "samples": samples} for own in (tables, payment_case(seed + 100)[1])]
    assert_each_gets_what_it_would_alone(state, requests, monkeypatch)

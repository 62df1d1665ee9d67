"""What events share is stored once, and a field is stored for its own tables alone. The batches do not show it."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import eventbatch as eb
from eventbatch.features.histories import event_outputs
from eventbatch.join import linked_columns
from tests.support.sharding import compared, each_batch, events, samples
from tests.support.small_datasets import TICKS, plain, refused

ITEMS = pa.table(
    {
        "word": ["a", "b", "cc", "dd", "unused"],
        "vector": pa.array([[1, 2], [3, 4], [5, None], None, [9, 9]], pa.list_(pa.float32(), 2)),
        "tags": [["x", "y"], [], None, ["y", None, "z"], ["never"]],
        "title": ["hi hi", "", None, "ho", "no"],
    }
)
PARTS = {"word": ["a", "b", "a"], "size": [1.0, 2.0, 3.0]}
LINKS = {"item": {"table": "items", "columns": "word"}, "parts": {"table": "parts", "columns": "word", "many": "word"}}
LINKED = {
    "item.vector": "raw",
    "item.tags": "vocabulary",
    "item.title": {"kind": "text", "vocabulary_size": 256},
    "parts.size": "zscore",
}


def spec_of(inputs, **more):
    tables = {"events": TICKS | {"links": LINKS}, "other": TICKS, "items": {"key": "word"}, "parts": {}}
    return {"tables": tables, "samples": TICKS, "inputs": inputs} | more


def given(rows):
    return {"tables": {"events": rows, "other": events(40, seed=4), "items": ITEMS, "parts": PARTS}}


def one_for_each_event(monkeypatch):
    """Store as release 0.1.0 did."""
    monkeypatch.setattr(event_outputs, "shared_by_table", lambda *_: None)
    monkeypatch.setattr(event_outputs, "is_in_few_tables", lambda *_: False)


def test_events_get_the_values_of_their_items(device):
    rows = {"key": [1] * 6, "time": range(6), "word": ["dd", "a", "lost", None, "a", "cc"]}
    fields = LINKED | {"parts.size": "raw"}
    spec = spec_of({"own": {"kind": "columns", "events": {"events": fields}}})
    data = eb.prepare(spec, samples={"key": [1], "time": [9]}, device=device, **given(rows))
    own = plain(next(iter(data.loader(batch_size=1))).inputs["own"])
    assert own["values"]["item.vector"] == [[[0, 0], [1, 2], [0, 0], [0, 0], [1, 2], [0, 0]]]
    assert own["present"]["item.vector"] == [[False, True, False, False, True, False]]
    # Tags count once an event: y three times, x twice and z once.
    assert own["values"]["item.tags"] == [4, 2, 6, 5, 4, 5, 4]
    assert own["value_offsets"]["item.tags"] == [0, 3, 5, 5, 5, 7, 7]
    assert own["value_offsets"]["item.title"] == [0, 2, 7, 7, 7, 12, 12]
    assert own["values"]["parts.size"] == [1, 3, 1, 3]


def test_a_table_of_embeddings_is_stored_once():
    vectors = pa.FixedSizeListArray.from_arrays(np.ones(2000 * 128, np.float32), 128)
    tables = given(events(200_000, word=np.arange(200_000) % 2000))["tables"]
    tables |= {"items": pa.table({"word": np.arange(2000), "vector": vectors})}
    spec = spec_of({"own": {"kind": "columns", "events": {"events": {"item.vector": "raw"}}}})
    data = eb.prepare(spec, tables=tables, samples=samples(24, key=range(24)), device="cpu")
    assert data.nbytes < 2_100_000


MIXED = {
    "own": {"kind": "columns", "events": {"other": {"amount": "raw"}, "events": LINKED}, "order": "descending"},
    "beside": {
        "kind": "tokens",
        "events": {"events": {"word": "vocabulary", "item.tags": "vocabulary"}},
        "columns": {"events": {"item.vector": "raw"}},
        "max_tokens": 20,
    },
    "plain": {"kind": "columns", "events": {"events": {"item.vector": "raw", "word": "vocabulary"}}},
}
NEXT = {"next": {"kind": "next_event", "input": "plain"}}


def test_batches_fingerprints_and_unknown_rates_are_those_of_a_copy_for_each_event(device, monkeypatch, tmp_path):
    spec, options = spec_of(MIXED, targets=NEXT), {"samples": samples(), **given(events(200))}
    fitted = eb.prepare(spec, device="cpu", **options | given(events(200, word=["a"] * 200))).fitted
    shared = eb.prepare(spec, fitted=fitted, device=device, **options)
    shared.save(tmp_path / "saved")
    one_for_each_event(monkeypatch)
    copied = eb.prepare(spec, fitted=fitted, device="cpu", **options)
    assert each_batch(shared, batch_size=7) == each_batch(copied, batch_size=7)
    assert shared.fingerprint == copied.fingerprint == eb.Dataset.load(tmp_path / "saved", device=device).fingerprint
    assert shared.unknown_rates == copied.unknown_rates
    assert shared.unknown_rates["inputs.own.events.events.item.tags"] > 0


def test_all_else_that_reads_a_linked_list_sees_each_events_own(device, monkeypatch):
    tags = {"item.tags": "vocabulary"}
    counted = {"kinds": {"kind": "raw", "column": "item.tags", "aggregate": "distinct"}}
    inputs = {
        "own": {"kind": "columns", "events": {"events": LINKED}},
        "first": {"kind": "tokens", "entity": {"events": tags}, "first_only": True},
        "totals": {"kind": "columns", "entity": {"events": counted}},
    }
    basket = {"kind": "label", "table": "events", "aggregate": "next_basket", "column": "item.tags"}
    basket |= {"encoding": "vocabulary"}
    spec = spec_of(inputs, targets={"basket": basket}, samples={"table": "events", "random": 2, "start": 20, "end": 80})
    spec["tables"]["events"] |= {"ties": "shuffle"}
    shared = eb.prepare(spec, device=device, **given(events(200)))
    batches = each_batch(shared, batch_size=16, shuffle=True)

    one_for_each_event(monkeypatch)
    monkeypatch.setattr(linked_columns, "_shared_lists", lambda walk, links, column: walk.known_by(links, column, None))
    copied = eb.prepare(spec, device="cpu", **given(events(200)))
    assert batches == each_batch(copied, batch_size=16, shuffle=True)
    assert shared.fingerprint == copied.fingerprint


def test_shards_of_linked_values_mix(device, tmp_path):
    compared(spec_of(MIXED, targets=NEXT), tmp_path, device, limit="100KB", samples=samples(), **given(events(200)))


def many_tables(count, rows=30):
    tables = {f"t{number}": events(rows, seed=number) for number in range(count)}
    fields = {name: {f"word_{name}": {"kind": "vocabulary", "column": "word"}} for name in tables}
    fields["t0"]["amount"] = fields["t2"]["amount"] = "raw"
    inputs = {"own": {"kind": "columns", "events": fields}}
    spec = {"tables": dict.fromkeys(tables, TICKS), "samples": TICKS, "inputs": inputs}
    return spec, {"tables": tables, "samples": samples()}


def test_memory_is_linear_in_the_number_of_tables():
    sizes = [
        eb.prepare(spec, device="cpu", **data).nbytes for spec, data in (many_tables(12, 300), many_tables(48, 300))
    ]
    assert sizes[1] < 4 * sizes[0]


def test_a_field_of_few_tables_is_missing_in_the_others(device, monkeypatch, tmp_path):
    spec, data = many_tables(12)
    sparse = eb.prepare(spec, device=device, **data)
    compared(spec, tmp_path, device, limit="40KB", **data)
    one_for_each_event(monkeypatch)
    dense = eb.prepare(spec, device="cpu", **data)
    assert sparse.nbytes < dense.nbytes / 3
    assert each_batch(sparse, batch_size=7) == each_batch(dense, batch_size=7)
    assert sparse.fingerprint == dense.fingerprint


@pytest.mark.parametrize("limit", [None, "100KB"])
@pytest.mark.parametrize("name", ["plain", "beside"])
def test_the_embedding_matrix_has_a_row_for_each_id(name, limit, device, tmp_path, caplog):
    options = {"samples": samples(), "memory_limit": limit, "cache": tmp_path, **given(events(200))}
    data = eb.prepare(spec_of(MIXED), device=device, **options)
    matrix = data.embedding_matrix(name, "item.vector", by="word")
    field = "word" if name == "plain" else None
    assert matrix.shape == (data.vocab_size(name, field), 2)
    ids = data.id_range(name, "word")
    rows = {
        token.value: matrix[number].tolist() for number, token in zip(ids, data.decode(name, ids, field), strict=True)
    }
    assert rows == {"a": [1, 2], "b": [3, 4], "cc": [0, 0], "dd": [0, 0], "rare": [0, 0], "é": [0, 0]}
    assert torch.count_nonzero(matrix.cpu()) == 4
    assert "4 of the 6 ids of 'word' have no vector" in caplog.text


def test_the_embedding_matrix_of_a_catalogue_has_the_items_with_no_event():
    fields = {"vector": "raw", "word": {"kind": "vocabulary", "values": ["unused", "b"]}}
    spec = spec_of({"plain": MIXED["plain"], "all": {"kind": "catalogue", "items": {"items": fields}}})
    data = eb.prepare(spec, samples=samples(), device="cpu", **given(events(50)))
    assert data.embedding_matrix("all", "vector", by="word")[4:].tolist() == [[9, 9], [3, 4]]


def test_an_embedding_matrix_needs_one_vector_for_each_id():
    fields = {"item.vector": "raw", "key": "vocabulary"}
    spec = spec_of({"own": {"kind": "columns", "events": {"events": fields}}})
    data = eb.prepare(spec, samples=samples(), device="cpu", **given(events(200)))
    with refused(r"own: the id \d+ of 'key' comes with several vectors of 'item.vector'"):
        data.embedding_matrix("own", "item.vector", by="key")
    with refused(r"own: 'key' is no embedding .*item.vector"):
        data.embedding_matrix("own", "key", by="key")

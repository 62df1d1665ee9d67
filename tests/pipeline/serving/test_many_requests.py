"""`encode_many` keeps its requests apart and names the faulty one. `encode` is safe from many threads."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import eventbatch as eb
from eventbatch.pipeline.serving import known_options
from tests.support.small_datasets import TICKS, by_sample, plain, refused
from tests.support.small_shop import BUYS, HISTORIES, PEOPLE, SAMPLES, shop, spec_with

BUY = {"key": "a", "time": 1, "item": "u", "price": 1}
ITEMS = {"item": list("uvw"), "size": [10, 20, 30]}


def request(buys=(BUY,), age=20, **sample):
    tables = {"buys": list(buys), "people": [{"key": "a", "age": age}]}
    return {"tables": tables, "samples": [{"key": "a", "time": 5} | sample]}


@pytest.fixture(scope="module")
def state():
    return shop().fitted


def test_two_requests_for_one_user_each_have_their_own_rows(state, device):
    batch = state.encode_many([request(), request(age=40, weight=2), request([])], device=device)
    assert plain(batch.inputs["history"]) == {
        "ids": [[4, 6], [4, 6], [0, 0]],
        "valid": [[True, True], [True, True], [False, False]],
        "lengths": [2, 2, 0],
    }
    assert batch.inputs["profile"]["values"]["age"].sign().tolist() == [-1, 1, -1]
    assert (batch.metadata["request"], batch.metadata["entity_id"]) == ([0, 1, 2], ["a"] * 3)
    assert batch.metadata["passthrough"] == {"weight": [None, 2, None]}


def test_one_request_is_a_list_too(state):
    batch = state.encode_many([request()])
    assert (plain(batch.inputs), batch.metadata["request"]) == (plain(state.encode(**request()).inputs), [0])


def test_the_data_fingerprint_of_a_request_says_whose_it_is(state, device):
    given = {"tables": {"buys": BUYS, "people": PEOPLE}, "device": device}
    one, other = {"key": ["a"], "time": [5]}, {"key": ["a"], "time": [6]}
    fingerprints = state.encode(**given, samples=one).metadata["fingerprints"]
    scored = eb.prepare(state.spec, **given, samples=one, fitted=state, inference=True)
    assert fingerprints == scored[0].metadata["fingerprints"]
    assert fingerprints["data"] != state.encode(**given, samples=other).metadata["fingerprints"]["data"]


def test_a_layout_can_be_chosen_for_a_call(state):
    packed = state.encode_many([request(), request([BUY, BUY])], layouts={"history": "packed"}).inputs["history"]
    assert (packed["cu_seqlens"].tolist(), packed["max_seqlen"]) == ([0, 2, 6], 4)
    wide = state.encode(**request(), layouts={"history": {"kind": "padded", "width": 3, "side": "left"}})
    assert wide.inputs["history"]["ids"].tolist() == [[0, 4, 6]]
    with refused(r"requests\[1\]: sample 0 \(entity 'a'\) takes 4 slots of 'history'"):
        state.encode_many([request(), request([BUY, BUY])], layouts={"history": {"kind": "padded", "width": 3}})


def test_with_no_samples_each_request_s_entities_keep_their_order():
    spec = {"tables": {"buys": TICKS}, "inputs": {"own": {"kind": "columns", "events": {"buys": {"time": "raw"}}}}}
    spec["inputs"]["own"] |= {"max_events": 1, "stride": 1}
    buys = {"key": [10, 9, 10], "time": [1, 2, 3]}
    batch = eb.prepare(spec, tables={"buys": buys}, device="cpu").fitted.encode_many([{"tables": {"buys": buys}}] * 2)
    assert (batch.metadata["entity_id"], batch.metadata["sample_index"].tolist()) == ([9, 10, 10] * 2, [0, 1, 1] * 2)
    assert batch.inputs["own"]["values"]["time"].flatten().tolist() == [2, 3, 1] * 2


def ranking_state(**slate):
    history = {"kind": "columns", "events": {"buys": {"item.size": "raw"}}}
    spec = {"tables": {"buys": TICKS | {"links": {"item": "items"}}, "items": {"key": "item"}}, "samples": TICKS}
    spec["inputs"] = {"history": history, "slate": {"items": {"items": {"size": "raw"}}, **slate}}
    samples = {"key": ["a"], "time": [9], "shown": [["u"]]}
    return eb.prepare(spec, tables={"buys": BUYS, "items": ITEMS}, samples=samples, device="cpu").fitted


def with_items(items, **sample):
    return {"tables": {"buys": [BUY], "items": items}, "samples": [{"key": "a", "time": 5} | sample]}


def test_given_candidates_are_among_the_items_of_their_own_request(device):
    state = ranking_state(kind="candidates", given="shown")
    requests = [with_items(ITEMS, shown=["w", "u"]), with_items({"item": ["v", "u"], "size": [1, 2]}, shown=["w", "u"])]
    batch = state.encode_many(requests, device=device)
    assert batch.inputs["slate"]["index"].tolist() == [[2, 0], [-1, 1]]
    assert batch.inputs["slate"]["values"]["size"].tolist() == [[30, 10], [0, 2]]
    assert batch.metadata["candidate_id"] == {"slate": [["w", "u"]] * 2}


@pytest.mark.parametrize("slate", [{"kind": "catalogue"}, {"kind": "candidates", "negatives": 2}])
def test_requests_share_one_catalogue(slate):
    state = ranking_state(**slate)
    alone = plain(state.encode(**with_items(ITEMS)).inputs)
    both = plain(state.encode_many([with_items(ITEMS), with_items(dict(ITEMS))]).inputs)
    assert both["history"]["values"] == {"item.size": [[10], [10]]}
    assert [both["slate"].get(key, []) for key in ("lengths", "index")] == [
        alone["slate"].get(key, []) * 2 for key in ("lengths", "index")
    ]
    with refused(r"requests\[1\]: tables.items: differs from that of requests\[0\]"):
        state.encode_many([with_items(ITEMS), with_items(ITEMS | {"size": [1, 2, 3]})])


def test_each_request_has_seen_its_own_items(device):
    state = ranking_state(kind="catalogue", seen={"buys": "item"})
    requests = [with_items(ITEMS), with_items(ITEMS)]
    requests[1]["tables"]["buys"] = [BUY | {"item": "w"}, BUY | {"item": "v", "time": 2}]
    seen = state.encode_many(requests, device=device).inputs["slate"]["seen"]
    assert (seen["index"].tolist(), seen["sample"].tolist()) == ([0, 2, 1], [0, 1, 1])

    (fetch,) = state.requirements().tables["buys"].fetches
    assert (fetch.key, fetch.time) == (("key",), None)


TWICE = [{"key": "a", "age": 1}] * 2
FAULTS = [
    (request([BUY | {"price": "dear"}]), "buys.price: column 'price': the value 'dear' does not convert exactly"),
    (request([BUY | {"price": [1]}]), "column 'price' must hold single values"),
    (request([BUY, BUY | {"price": [1]}]), "tables.buys: column 'price' has no single type"),
    (request([BUY | {"item": object()}]), "tables.buys: column 'item' has no single type"),
    (request([{"key": "a", "item": "u"}]), "tables.buys.time: the frame has no column 'time'"),
    (request(key=None), "samples.entity: is empty for 1 sample, first in row 0"),
    (request(key=""), "samples.entity: is empty for 1 sample"),
    (request(time=""), "samples.time: is empty for 1 sample"),
    (request(time="noon"), "samples.time: column 'time': the value 'noon'"),
    (request() | {"samples": []}, "there is no sample"),
    (request() | {"tables": {"buys": [], "people": TWICE}}, "several rows for 1 key, such as 'a'"),
    (request() | {"tables": {"buys": []}}, r"tables.people: encode\(\) needs its rows"),
    (request([BUY] * 99), "at least 100 rows, and `max_rows` is 99"),
    (request() | {"tables": {"buys": {"key": range(100)}, "people": []}}, "`max_rows` is 99"),
]


@pytest.mark.parametrize(("faulty", "message"), FAULTS)
def test_a_bad_request_is_named_and_leaves_the_state_usable(state, faulty, message):
    with refused(message):
        state.encode(**faulty, max_rows=99)
    with refused(rf"^requests\[1\]: .*{message}"):
        state.encode_many([request(), faulty, request()], max_rows=99)
    assert state.encode(**request()).inputs["history"]["ids"].tolist() == [[4, 6]]


def test_a_stream_is_read_once_and_counted(state):
    def streamed():
        return request() | {"tables": {"buys": pa.table(BUYS).to_reader(), "people": []}}

    with refused(r"^requests\[1\]: .*`max_rows` is 7"):
        state.encode_many([request(), streamed()], max_rows=7)
    assert state.encode_many([request(), streamed()]).inputs["history"]["lengths"].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ([], "requests: expected a list of at least one request"),
        (request(), "requests: expected a list"),
        ([request(), 7], r"requests\[1\]: expected a dict"),
        ([{"table": {}}], r"requests\[0\]: unknown key 'table' .* Did you mean 'tables'"),
    ],
)
def test_what_is_no_list_of_requests_is_refused(state, requests, message):
    with refused(message):
        state.encode_many(requests)


def test_an_option_that_serving_does_not_know_is_taken_to_reach_anywhere(monkeypatch):
    monkeypatch.setattr(known_options, "_OF_A_TABLE", known_options._OF_A_TABLE - {"delay"})
    state = shop(spec=spec_with(("tables.buys", TICKS | {"delay": 1}))).fitted
    assert [fetch.key for fetch in state.requirements().fetches] == [(), ()]
    with refused("tables.buys.delay: `encode_many` cannot keep requests apart"):
        state.encode_many([request()] * 2)


def test_a_state_warns_once_of_rows_with_no_time_and_once_of_a_link_that_finds_nothing(caplog):
    spec = {
        "tables": {"buys": TICKS | {"links": {"item": "items"}}, "items": {"key": "item"}},
        "samples": TICKS,
        "inputs": {"history": {"kind": "tokens", "events": {"buys": {"item.size": "vocabulary"}}}},
    }
    samples, tables = {"key": ["a"], "time": [5]}, {"buys": pa.Table.from_pylist([BUY]), "items": ITEMS}
    state = eb.prepare(spec, tables=tables, samples=samples, device="cpu").fitted
    buys = [BUY, BUY | {"item": "new"}, BUY | {"time": None}]
    for _ in range(3):
        batch = state.encode(tables={"buys": buys, "items": ITEMS}, samples=samples)
        assert batch.inputs["history"]["ids"].tolist() == [[4, 2]]
    assert caplog.messages == [
        "tables.buys: left out 0 rows with no key and 1 with no time",
        "tables.buys.links.item: finds nothing for 1 of 3 rows",
    ]


def test_many_threads_share_one_new_state():
    state, tables = shop().fitted, {"buys": BUYS, "people": PEOPLE}

    def history_of(row):
        sample = {"key": SAMPLES["key"][row], "time": 9}
        if row % 2:
            batch = state.encode(tables=tables, samples=[sample])
        else:
            batch = state.encode_many([{"tables": tables, "samples": [sample | {"weight": row}]}] * 2)
        return by_sample(batch.inputs["history"], batch.inputs["history"]["ids"])[-1]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(history_of, itertools.chain(*[range(6)] * 10))) == HISTORIES * 10

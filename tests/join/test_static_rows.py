"""With `static_rows`, rows with no time describe their entity, and stay out of its events."""

import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.sharding import compared, events, samples, spec_of
from tests.support.small_datasets import TICKS, refused

ROWS = {
    "key": [1, 1, 1, 1, 1, 2, 3, 3, None],
    "time": [None, -5, -5, 7, None, None, None, -9, None],
    "word": ["tall", "a", "b", "late", "skip", "short", "held", "a", "nobody"],
    "size": [4.0, 100.0, 200.0, 300.0, 9.0, 2.0, 50.0, 100.0, 1.0],
}
SAMPLES = {"key": [1, 2, 3], "time": [-1, -1, -1], "part": ["train", "train", "test"]}
TABLE = TICKS | {"static_rows": True, "where": [["word", "!=", "skip"]], "group": "time"}
STATIC = {"kind": "tokens", "entity": {"rows": {"word": "vocabulary"}}, "columns": {"rows": {"size": "zscore"}}}
FIRST_SIZE = {"size": {"kind": "raw", "first_in_group": True}}
HISTORY = {"kind": "tokens", "events": {"rows": {"word": "vocabulary"}}, "columns": {"rows": FIRST_SIZE}}


def spec_with(table=None, **inputs):
    return {
        "tables": {"rows": TABLE | (table or {}), "timed": {"key": "word", "time": "time", "time_unit": "ticks"}},
        "samples": TICKS | {"split": "part"},
        "fit_split": "train",
        "inputs": {"static": STATIC, "history": HISTORY} | inputs,
    }


def prepared(spec, device="cpu"):
    return eb.prepare(
        spec, tables={"rows": ROWS, "timed": {"word": ["a"], "time": [0]}}, samples=SAMPLES, device=device
    )


def words(data, name):
    decoded = (data.decode(name, data[position].inputs[name]["ids"]) for position in range(len(data)))
    return [[token.role or token.value for token in tokens] for tokens in decoded]


def test_static_rows_and_events_are_read_and_fitted_apart(device):
    count = {"kind": "columns", "entity": {"rows": {"count": {"kind": "raw", "aggregate": "count"}}}}
    data = prepared(spec_with(count=count), device)
    assert words(data, "static") == [["tall"], ["short"], ["unknown"]]
    assert words(data, "history") == [["a", "b"], [], ["a"]]
    assert (data.vocab_size("static"), data.vocab_size("history")) == (6, 6)
    (batch,) = data.loader("*", batch_size=3)
    # The sizes of the training entities' static rows are 4 and 2.
    assert batch.inputs["static"]["values"]["size"].tolist() == [[1], [-1], [47]]
    assert batch.inputs["history"]["values"]["size"].tolist() == [[100, 100], [0, 0], [100, 0]]
    assert batch.inputs["count"]["values"]["count"].tolist() == [2, 0, 1]
    assert (data.left_out["rows"]["no_time"], data.left_out["rows"]["no_key"]) == (0, 1)


def test_a_shared_field_is_fitted_on_both_kinds_of_rows(device):
    shared = {"id_space": "all"}
    data = prepared(spec_with(static=STATIC | shared, history=HISTORY | shared) | {"id_spaces": {"all": {}}}, device)
    assert [token.value for token in data.decode("static", data.id_range("static", "word"))] == [
        "a",
        "b",
        "short",
        "tall",
    ]


def test_with_no_samples_an_entity_with_only_static_rows_is_one():
    data = eb.prepare({"tables": {"rows": TABLE}, "inputs": {"static": STATIC}}, tables={"rows": ROWS})
    assert words(data, "static") == [["tall"], ["short"], ["held"]]


def test_the_audit_and_encode_keep_static_rows_before_1970():
    spec = spec_with()
    del spec["tables"]["timed"]
    assert not eb.audit(spec, tables={"rows": ROWS}, samples=SAMPLES, count=3).leaks
    data = eb.prepare(spec, tables={"rows": ROWS}, samples=SAMPLES)
    served = data.fitted.encode(tables={"rows": ROWS}, samples={"key": [2], "time": [-1]})
    assert served.inputs["static"]["ids"].tolist() == data[1].inputs["static"]["ids"].tolist() == [[4]]
    (fetch,) = data.fitted.requirements().tables["rows"].fetches
    assert fetch.time is None


def test_shards_give_the_same(device, tmp_path):
    table = events()
    table = table.set_column(1, "time", pa.array([time if time % 5 else None for time in table["time"].to_pylist()]))
    spec = spec_of(history={"max_events": 4})
    spec["tables"] = {"events": TICKS | {"static_rows": True}}
    by_word = {"kind": "buckets", "by": "word", "min_group_rows": 5}
    spec["inputs"]["static"] = {"kind": "tokens", "entity": {"events": {"word": "vocabulary", "amount": by_word}}}
    data = compared(spec, tmp_path, device, tables={"events": table}, samples=samples())
    assert data.lengths("static").sum() > 100


def static_column(**fields):
    return {"static": STATIC | {"columns": {"rows": fields}}}


@pytest.mark.parametrize(
    ("table", "inputs", "message"),
    [
        ({"recorded": "time"}, {}, "tables.rows.static_rows: does not go with `recorded`"),
        ({"links": {"word": "timed"}, "time": "word.time"}, {}, "a `time` that is read through a link"),
        ({"links": {"word": "timed"}, "where": [["word.time", ">", 0]]}, {}, "a `where` that is read through a link"),
        ({"links": {"word": "timed"}}, static_column(x={"column": "word.time", "kind": "raw"}), "x: needs a time"),
        ({}, static_column(age={"time": "age"}), "age: needs a time, and static rows have none"),
        ({}, {"static": STATIC | {"first_only": True}}, "first_only: this value does not go with static rows"),
        ({}, static_column(**FIRST_SIZE), "size.first_in_group: applies only to an input's columns of events"),
        ({"group": None}, {}, "size.first_in_group: applies only"),
        (
            {},
            {"history": HISTORY | {"events": {"rows": {"x": {"kind": "hash", "size": 2, "first_in_group": True}}}}},
            "x.first_in",
        ),
    ],
)
def test_what_needs_a_time_or_a_group_is_refused(table, inputs, message):
    with refused(message):
        eb.Spec.load(spec_with(table, **inputs))

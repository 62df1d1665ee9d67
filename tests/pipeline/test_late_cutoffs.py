"""Cut-offs past a table's end are warned of, unless the table has only one date for each entity."""

import pytest

import eventbatch as eb
from tests.support.small_datasets import TICKS, whole

AGE = {"age": {"kind": "raw", "aggregate": "time_since_last"}}
SAMPLES = {"key": [1, 2, 3], "time": [50, 50, 50]}


def prepare(rows, device, *, kind="columns", fields=AGE, **options):
    place = "entity" if fields is AGE else "events"
    spec = {"tables": {"births": TICKS}, "samples": TICKS, "inputs": {"own": {"kind": kind, place: {"births": fields}}}}
    return eb.prepare(spec, tables={"births": rows}, samples=SAMPLES, device=device, **options)


def test_dates_of_birth_give_ages_and_no_warning(device, caplog):
    data = prepare({"key": [1, 2, 9, 8], "time": [10, 20, 5, 6]}, device)
    assert whole(data).inputs["own"]["values"]["age"].tolist() == [40, 30, 0]
    assert "cut-offs are later" not in caplog.text


def test_nor_do_they_as_tokens_or_in_shards(caplog, tmp_path):
    rows = {"key": [1, 2, 3], "time": [10, 20, 30], "sex": ["f", "m", "f"]}
    prepare(rows, "cpu", kind="tokens", fields={"sex": "vocabulary"})
    prepare(rows, "cpu", cache=tmp_path, memory_limit="40KB")
    assert "cut-offs are later" not in caplog.text


@pytest.mark.parametrize("keys", [[1, 1], [1, 2, 3, 3]])
def test_a_stream_of_events_that_ends_early_is_still_warned_of(device, caplog, keys):
    prepare({"key": keys, "time": [20] * len(keys)}, device)
    assert "tables.births: ends at 20, and 3 of 3 cut-offs are later" in caplog.text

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


def prepare_at(cutoff, first_time, device, *, table=None, **options):
    """Of twenty users, one has the first row and another the last, at 23:00 on the last day of 2025."""
    rows = {"key": [*range(20)] * 2, "time": [first_time, *["2025-12-30 12:00"] * 38, "2025-12-31 23:00"]}
    spec = {
        "tables": {"orders": {"entity": "key", "time": "time"} | (table or {})},
        "samples": {"table": "orders", "at": [cutoff]},
        "inputs": {"own": {"kind": "columns", "entity": {"orders": AGE}}},
    }
    return eb.prepare(spec, tables={"orders": rows}, device=device, **options)


@pytest.mark.parametrize(
    ("first_time", "cutoff", "is_late"),
    [
        ("2025-01-01 00:00", "2026-01-01T00:00", False),
        ("2025-01-01 00:00", "2026-01-01T23:00", False),
        ("2025-01-01 00:00", "2026-01-01T23:01", True),
        # These rows span 100 hours.
        ("2025-12-27 19:00", "2026-01-01T00:00", False),
        ("2025-12-27 19:00", "2026-01-01T00:01", True),
    ],
)
def test_a_cutoff_may_follow_the_last_row_by_a_hundredth_of_the_span_up_to_a_day(
    device, caplog, first_time, cutoff, is_late
):
    prepare_at(cutoff, first_time, device)
    assert ("20 of 20 cut-offs are later" in caplog.text) == is_late


@pytest.mark.parametrize(("cutoff", "is_late"), [("2026-01-01T12:00", False), ("2026-01-03T00:00", True)])
def test_shards_allow_the_same_pause(caplog, tmp_path, cutoff, is_late):
    prepare_at(cutoff, "2025-01-01 00:00", "cpu", cache=tmp_path, memory_limit="8KB")
    assert ("cut-offs are later" in caplog.text) == is_late


def test_an_end_that_the_table_declares_is_exact(device, caplog):
    prepare_at("2026-01-01T00:00", "2025-01-01 00:00", device, table={"observed_until": "2025-12-31T23:30"})
    assert "20 of 20 cut-offs are later" in caplog.text

"""The summary names the unit of time, and a default unit that gives an unlikely rate is warned of."""

import re
from datetime import datetime

import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.trace_cases import requests, word_level, write_lines

BLOCKS = [[1], [2], [3]]


def open_trace(source, **options):
    return eb.traces.open(source, tokenizer=word_level(30), **options)


@pytest.mark.parametrize(
    ("blocks", "times", "finding", "guessed", "meant"),
    [
        (None, [0, 1500, 3000], "count seconds, so requests come about 1,500 s apart", ("s", 3000), ("ms", 3)),
        (BLOCKS, [0.0, 0.2, 0.4], "count milliseconds, so 3 requests come in 0.0004 s", ("ms", 0.0004), ("s", 0.4)),
        (BLOCKS, [0, 1, 2], "which is 1,500 a second", ("ms", 0.002), ("s", 2)),
        (BLOCKS, [0, 500_000, 1_000_000], "about 500 s apart", ("ms", 1000), ("us", 1)),
    ],
)
def test_an_unlikely_rate_is_warned_of_and_either_advice_settles_it(
    tmp_path, caplog, blocks, times, finding, guessed, meant
):
    path = write_lines(tmp_path, requests([3, 3, 3], blocks, times))
    summary = open_trace(path).summary()
    assert (summary.time_unit, summary.duration) == guessed
    (warning,) = caplog.messages
    assert finding in warning

    caplog.clear()
    summaries = [open_trace(path, time_unit=unit).summary() for unit in re.findall(r"time_unit='(\w+)'", warning)]
    assert [(summary.time_unit, summary.duration) for summary in summaries] == [meant, guessed]
    assert not caplog.messages


def test_a_cached_trace_warns_and_names_its_unit_too(tmp_path, caplog):
    path = write_lines(tmp_path, requests([3, 3, 3], times=[0, 1500, 3000]))
    open_trace(path, cache=tmp_path / "cache")
    caplog.clear()
    trace = open_trace(path, cache=eb.Cache(folder=tmp_path / "cache", build=False))
    assert "times read as  seconds (time_unit=s)" in str(trace.summary())
    assert "time_unit='ms'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "unit"),
    [
        (requests([3, 3, 3], BLOCKS, [0, 0, 3000]), "ms"),
        (requests([3, 3, 3], BLOCKS, [7, 7, 7]), "ms"),
        (requests([3, 3, 3, 3], times=[0, 1, 2, 86_400]), "s"),
        (requests([3]), "s"),
        (requests([3, 3], times=[datetime(2024, 1, 1), datetime(2024, 1, 2)]), None),
        ([{"Timestamp": time, "Request tokens": 3, "Response tokens": 1} for time in (0, 1500)], "s"),
    ],
    ids=["ties", "all at once", "a pause", "one request", "dates", "a format known by its own columns"],
)
def test_a_likely_rate_or_a_sure_unit_gives_no_warning(caplog, rows, unit):
    assert open_trace(pa.Table.from_pylist(rows), time_scale=1e-6).summary().time_unit == unit
    assert not caplog.messages

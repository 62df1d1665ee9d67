"""Each Arrow type, as a key, a time and a field, is read for what it means or refused by name."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import eventbatch as eb
from tests.support.exports import prepared, values_of

DAYS = [dt.date(2024, 1, 2), dt.date(2024, 1, 1)]
MOMENTS = [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 1)]
NUMBERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
NUMBERS += [pa.float16(), pa.float32(), pa.float64()]
DECIMALS = [pa.decimal32(5, 0), pa.decimal64(12, 2), pa.decimal128(20, 1), pa.decimal256(50, 0)]
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]

# In each column, the first value is the greater. Each entry has the uses that must work.
COLUMNS = [
    *((pa.array([2, 1]).cast(kind), "key time field") for kind in NUMBERS),
    *((pa.array([Decimal(2), Decimal(1)], kind), "key time field") for kind in DECIMALS),
    *((pa.array(["2", "1"], kind), "key time field") for kind in TEXTS),
    *((pa.array([b"2", b"1"], kind), "key field") for kind in BINARIES),
    *((pa.array(DAYS, kind), "time field") for kind in (pa.date32(), pa.date64())),
    *((pa.array(MOMENTS, pa.timestamp(unit)), "time field") for unit in ("s", "ms", "us", "ns")),
    (pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")), "time field"),
    (pa.array([True, False]), "field"),
    (pa.array([2, 1]).dictionary_encode(), "key time field"),
    (pa.array(["2", "1"]).dictionary_encode(), "key time field"),
    (pc.run_end_encode(pa.array([2, 1])), "time field"),
    (pa.array([b"2" * 16, b"1" * 16], pa.uuid()), "key field"),
    (pa.array(["2", "1"], pa.json_()), "key time field"),
    (pa.array([3, 0], pa.int8()).cast(pa.bool8()), "field"),
    *((pa.array([2, 1], kind), "") for kind in (pa.time32("s"), pa.time64("us"), pa.duration("s"))),
    (pa.array([(0, 2, 0), (0, 1, 0)], pa.month_day_nano_interval()), ""),
    *((pa.array([[2], [1]], kind(pa.int64())), "") for kind in LISTS),
    (pa.array([[2], [1]], pa.list_(pa.int64(), 1)), ""),
    (pa.array([[2], [1]], pa.list_(pa.int64(), 1)).cast(pa.fixed_shape_tensor(pa.int64(), [1])), ""),
    (pa.array([{"a": 2}, {"a": 1}]), ""),
    (pa.array([[("a", 2)], [("a", 1)]], pa.map_(pa.string(), pa.int64())), ""),
    (pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([2, 1])]), ""),
    (pa.opaque(pa.int64(), "money", "postgres").wrap_array(pa.array([2, 1])), ""),
]
each_type = pytest.mark.parametrize(("column", "uses"), COLUMNS, ids=[str(column.type) for column, _ in COLUMNS])


def outcome(name, column, users, *, must_work, **options):
    """Return the dataset, or None after checking that the refusal names the column."""
    rows = pa.table({"user": [1, 1], "time": [1, 2], "value": [20, 10]} | {name: column})
    try:
        return prepared(rows, users, **options)
    except eb.EventbatchError as error:
        message = str(error)
    assert not must_work, message
    assert f"column '{name}'" in message or f"events.{name}" in message
    return None


@each_type
def test_as_a_key(column, uses, device):
    data = outcome("user", column, pa.concat_arrays([column[1:]]), must_work="key" in uses, device=device)
    assert data is None or values_of(data) == [[10]]


@each_type
def test_as_a_time(column, uses, device):
    is_date = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    table = {"time_unit": None if is_date else "s"}
    data = outcome("time", column, [1], must_work="time" in uses, table=table, device=device)
    assert data is None or values_of(data) == [[10, 20]]


@each_type
def test_as_a_field(column, uses, device):
    data = outcome("value", column, [1], must_work="field" in uses, encoding="vocabulary", device=device)
    if data is None:
        return
    ids = next(iter(data.loader(batch_size=1))).inputs["history"]["values"]["value"]
    assert ids.flatten().tolist() == [5, 4]

"""What expressions mean, in cases worked out by hand."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.derived import derived, spec_of, values_of
from tests.support.small_datasets import refused

MOST = 2**63 - 1
NANOS = pa.array([1_000_000_001, None], pa.timestamp("ns"))


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("a / b", {"a": [7, 7, None], "b": [2, 0, 1]}, [3.5, None, None]),
        ("a // b", {"a": [-7, 7, 7], "b": [2, -2, 0]}, [-3, -3, None]),
        ("a % b", {"a": [-7.5, 7.0], "b": [2.0, 0.0]}, [-1.5, None]),
        ("a * 100", {"a": pa.array([127], pa.int8())}, [12700]),
        ("a + 1 - 1", {"a": [MOST - 1, -MOST]}, [MOST - 1, -MOST]),
        ("a * 0.1 = 0.7", {"a": [7]}, [True]),
        ("a = 0.1", {"a": pa.array([0.1], pa.float32())}, [True]),
        ("a * 2", {"a": pa.array([2.0**-149], pa.float32())}, [2.0**-148]),
        ("coalesce(a - a, -1)", {"a": [np.inf, np.nan, 2.0]}, [-1.0, -1.0, 0.0]),
        ("round(a)", {"a": [2.5, -2.5, 0.49999999999999994]}, [3.0, -3.0, 0.0]),
        ("CASE WHEN a < 9 THEN a * a END", {"a": [3, MOST]}, [9, None]),
        ("s <> 'n/a' AND s::INT > 1", {"s": ["n/a", "2"]}, [False, True]),
        ("coalesce(a, s::INT)", {"a": [1, None], "s": ["x", "2"]}, [1, 2]),
        ("string_split(s, '|')", {"s": ["a|b", None, ""]}, [["a", "b"], None, [""]]),
        ("tags[-1] + length(tags)", {"tags": [[5, 6], [], None]}, [8, None, None]),
        ('"unit price" + 1', {"unit price": [1]}, [2]),
        ("'a' || 1", {"a": [0, 0]}, ["a1", "a1"]),
        ("NULL", {"a": [0]}, [None]),
        ("d + INTERVAL 1 MONTH", {"d": [date(2024, 1, 31)]}, [datetime(2024, 2, 29)]),
        ("d - DATE '2024-01-01'", {"d": ["2024-03-01", None]}, [60, None]),
        ("b - a", {"a": ["2024-01-01 10:00"], "b": ["2024-01-02 10:00:01.5"]}, [86_401.5]),
        ("d + wait", {"d": [date(2024, 1, 1)], "wait": [timedelta(hours=30)]}, [datetime(2024, 1, 2, 6)]),
        ("t + INTERVAL 1 HOUR", {"t": ["2024-01-01T10:00+02:00"]}, [datetime(2024, 1, 1, 9, tzinfo=UTC)]),
        ("t + INTERVAL 1 SECOND > TIMESTAMP '1970-01-01 00:00:02'", {"t": NANOS}, [True, None]),
        ("strptime(d, '%d/%m/%Y')", {"d": ["31/01/2024", None]}, [datetime(2024, 1, 31), None]),
        ("strptime(nullif(d, 0)::VARCHAR, '%y%m%d')", {"d": [930705, 0]}, [datetime(1993, 7, 5), None]),
        ("substr(d, 1, 4)", {"d": ["2024-03-01"]}, ["2024"]),
    ],
)
def test_meaning(text, rows, expected, device):
    assert derived(text, rows, device) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("zip + 1", [8, 13, None]),
        ("zip // 2", [3, 6, None]),
        ("substr(zip, 1, 2)", ["00", "01", None]),
        ("zip = '007'", [True, False, None]),
        ("zip < '9'", [True, False, None]),
        ("coalesce(zip, other)", ["007", "012", "099"]),
        ("price || '$'", ["1.50$", "2$", None]),
        ("price * 2", [3.0, 4.0, None]),
        ("price IS NULL", [False, False, True]),
        ("NOT flag", [False, True, None]),
        ("country = 'NA'", [True, False, False]),
        ("long = longer", [False, True, None]),
    ],
)
def test_a_csv_column_serves_as_numbers_and_as_it_was_written(text, expected, device, tmp_path):
    long = "1" + "0" * 22
    (tmp_path / "rows.csv").write_text(
        "key,zip,other,price,flag,country,long,longer\n"
        f"0,007,1,1.50,true,NA,{long}1,{long}2\n1,012,2,2,false,FR,{long},{long}\n2,,099,NA,,DE,,\n"
    )
    assert derived(text, tmp_path / "rows.csv", device) == expected


def test_an_input_column_is_never_changed(device):
    values = np.array([1.5, -2.0])
    spec = spec_of(["nullif(a, 1.5)", "abs(coalesce(a)) * 2", "nullif(d1, 3)", "a", "d1 + 0"])
    (batch,) = eb.prepare(spec, samples={"key": [0, 1], "a": values}, device=device).loader(batch_size=2)
    found = [values_of(batch, f"d{number}") for number in range(5)]
    assert found == [[None, -2], [3, 4], [None, 4], [1.5, -2], [3, 4]]
    assert values.tolist() == [1.5, -2.0]


def test_requests_are_read_with_the_types_of_training(tmp_path):
    (tmp_path / "rows.csv").write_text("key,a,n,zip\n0,7.5,3,10115\n")
    fitted = eb.prepare(
        spec_of(["a // 2", "n // 2", "length(zip)"]), samples=tmp_path / "rows.csv", device="cpu"
    ).fitted

    def encoded(**row):
        batch = fitted.encode(samples=[{"key": 0, **row}])
        return [values_of(batch, f"d{number}")[0] for number in range(3)]

    assert encoded(a=7, n=7.0, zip=75001) == encoded(a="7", n="7", zip="AB1 2") == [3.5, 3, 5]
    with refused("'n' was fitted as BIGINT|fitted on"):
        encoded(a=7, n=7.5, zip=1)


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("1 + a", {"a": [MOST]}, rf"character 3 \(\+ a\): 1 \+ {MOST} overflows"),
        ("a - 2", {"a": [-MOST]}, "overflows"),
        ("a * a", {"a": [1, 3_037_000_500]}, r"3037000500 \* 3037000500 overflows"),
        ("a * 4", {"a": [2**62]}, "overflows"),
        ("a // -1", {"a": [-MOST - 1]}, "overflows"),
        ("-a", {"a": [-MOST - 1]}, "overflows"),
        ("abs(a)", {"a": [-MOST - 1]}, "overflows"),
        ("round(a, -1)", {"a": [MOST]}, "overflows"),
        ("a::BIGINT", {"a": [1e19]}, "is out of the range of BIGINT"),
        ("a::TINYINT", {"a": [128]}, "128 is out of the range of TINYINT"),
        ("s::DOUBLE", {"s": ["1", "one"]}, "'one' is no DOUBLE. TRY_CAST"),
        ("make_date(2023, 2, a)", {"a": [28, 29]}, "there is no date 2023-2-29"),
        ("make_timestamp(2023, 2, 1, a, 0, 0)", {"a": [25]}, "there is no time 25:0"),
        ("d + INTERVAL (a) DAY", {"d": [date(2024, 1, 1)], "a": [10**9]}, "overflows"),
        ("strptime(d, '%d/%m/%Y')", {"d": ["30/02/2024"]}, "'30/02/2024' is no time of the format '%d/%m/%Y'"),
        ("d < '2024-06-01'", {"d": ["31/01/2024"]}, "is not that of time. 'd' holds .* `strptime` reads such dates"),
        ("sqrt(a)", {"a": [-1]}, "has no square root"),
    ],
)
def test_a_row_with_no_result_is_an_error(text, rows, message, device):
    with refused(f"samples.derive.d0: .*{message}"):
        derived(text, rows, device)

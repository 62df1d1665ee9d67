"""A faulty expression is refused with its place, before any table is read in full."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eventbatch as eb
from eventbatch.read.source import Source
from tests.support.derived import derived, spec_of
from tests.support.small_datasets import refused

MOMENT = datetime(2024, 1, 1, 10)
ROWS = {"key": [1], "a": [1], "x": [0.5], "s": ["tea"], "t": [MOMENT], "z": [MOMENT.replace(tzinfo=UTC)], "l": [[1]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + flor(a)", "at character 5 (flor(a)): unknown function 'flor'"),
        ("read_csv('x')", "at character 1 (read_csv('x')): unknown function"),
        ("a - avg(a)", "at character 5 (avg(a)): the aggregate 'avg' is not allowed"),
        ("count(*)", "the aggregate 'count' is not allowed"),
        ("abs(a) OVER ()", "at character 8 (OVER ()): a window function is not allowed"),
        ("a IN (SELECT 1)", "at character 7 (SELECT 1)): a subquery is not allowed"),
        ("a; a", "at character 2 (; a): there can be only one expression"),
        ("a + * 2 +", "is not valid SQL here"),
        ("s = 'tea", "at character 5 ('tea): a quote or a comment is never closed"),
        ("unit price", "at character 6 (price): this is not among the SQL that an expression may use. Put a name"),
        ("a ^ 2", "at character 3 (^ 2): this is not among"),
        ("current_date", "this is not among"),
        ("abs(a, a)", "abs got 2 arguments, and takes 1"),
        ("a::BLOB", "cannot cast to"),
        (" ", "is empty"),
        ("a" + " " * 10_000, "has 10,001 characters, and may have 10,000"),
        ("(" * 21 + "a" + ")" * 21, "at character 21 ((a)))"),
        ("a" + " + a" * 101, "has more than 100 operations within each other"),
        ("NOT " * 2000 + "a", "Derive it in steps"),
        ("d0 + 1", "the derived columns form a cycle: d0 -> d0"),
    ],
    ids=lambda value: value[:20],
)
def test_the_spec_is_refused(text, message):
    with refused(f"^samples.derive.d0: .*{re.escape(message)}"):
        eb.Spec.load(spec_of([text]))


def test_what_is_at_the_limits_works():
    assert derived("a" + " + a" * 100, {"a": [1]}) == [101]
    assert derived("abs(" * 20 + "a" + ")" * 20, {"a": [-1]}) == [1]
    assert derived("CASE WHEN a > 0 THEN " * 20 + "a" + " END" * 20, {"a": [1]}) == [1]
    assert derived("a > 0" + " AND a > 0" * 99, {"a": [1]}) == [True]
    chain = [f"d{number + 1} + 1" for number in range(49)]
    (batch,) = eb.prepare(spec_of([*chain, "a"]), samples=ROWS, device="cpu").loader(batch_size=1)
    assert batch.inputs["own"]["values"]["d0"].tolist() == [50]
    with refused("more than 50 derived columns"):
        eb.Spec.load(spec_of([*chain, "d50", "a"]))
    with refused("cycle: d. -> d. -> d."):
        eb.Spec.load(spec_of(["d1", "1 + d0"]))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + xx", "at character 5 (xx): rows.* has no column 'xx'"),
        ("a * 2 + s", "at character 7 (+ s): needs numbers, and got BIGINT and VARCHAR. 's' holds text such as 'tea'."),
        ("lower(x)", "at character 1 (lower(x)): needs text, and got DOUBLE"),
        ("coalesce(x, t)", "cannot mix DOUBLE and TIMESTAMP"),
        ("s AND a", "at character 3 (AND a): needs true or false, and got VARCHAR"),
        ("t + 1", "cannot add TIMESTAMP and BIGINT"),
        ("t < z", "mixes times with and without a zone"),
        ("t > TIMESTAMP 'soon'", "'soon' is no TIMESTAMP"),
        ("date_trunc('fortnight', t)", "unknown unit 'fortnight'"),
        ("s LIKE s", "the pattern must be text in single quotes"),
        ("regexp_extract(s, '(')", "the pattern '(' cannot be used"),
        ("regexp_extract(s, 'a', 1)", "it has no group 1"),
        ("l + 1", "got LIST and BIGINT"),
        ("INTERVAL 1 MONTH", "has no fixed length"),
    ],
)
def test_the_first_rows_show_the_fault(text, message, suffix, tmp_path, monkeypatch):
    path = tmp_path / f"rows.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.table(ROWS), path)
    else:
        path.write_text(json.dumps({name: values[0] for name, values in ROWS.items()}, default=str))
    monkeypatch.delattr(Source, "read")
    with refused(f"^samples.derive.d0: .*{re.escape(message).replace(re.escape('.*'), '.*')}"):
        eb.prepare(spec_of([text]), samples=path, device="cpu")


WORDS = (
    "a x s t l z 1 0.5 -1 1e9 'a' '' NULL TRUE ( ) [ ] , . + - * / % // || = < :: AND NOT IN IS LIKE BETWEEN CASE WHEN"
)
WORDS += " THEN ELSE END INTERVAL DAY MONTH DATE TIME FROM AS INT VARCHAR CAST( round( least( substr( extract( year("


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=7).map(" ".join))
def test_any_text_gives_a_column_or_a_clear_error(text):
    try:
        found = derived(text, {name: values for name, values in ROWS.items() if name != "key"})
    except eb.EventbatchError as error:
        found = str(error).splitlines()
        assert found[0].startswith("samples.derive.d0: ")
    assert len(found) == 1


def test_sqlglot_is_imported_only_for_an_expression():
    program = (
        "import sys, eventbatch as eb\n"
        "spec = {'samples': {'entity': 'key'}, 'inputs': {'own': {'kind': 'columns', 'sample': {'key': 'raw'}}}}\n"
        "eb.prepare(spec, samples={'key': [1]}, device='cpu')\n"
        "assert 'sqlglot' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

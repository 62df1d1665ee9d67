"""Random tables with nulls, random well-typed expressions over them, and what DuckDB makes of both."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa

WORDS = ["", "a", "ab", "Ab c", " b ", "a,b,,c", "é,É", "12", "-7", "2.5", "x_y%", "a\\b", "日本語", "tea-2024", "a\nb"]
EPOCH = datetime(1970, 1, 1)


def random_table(rng, count):
    def column(draw, kind):
        return pa.array([None if rng.random() < 0.15 else draw() for _ in range(count)], kind)

    def number():
        return rng.choice([0.0, 0.5, -1.5, 2.5, 0.1, round(rng.uniform(-50, 50), 2), rng.gauss(0, 1000)])

    def moment():
        start = rng.choice(
            [datetime(2024, 1, 29), datetime(1969, 12, 29), datetime(2020, 12, 30), datetime(1900, 2, 27)]
        )
        return start + timedelta(days=rng.randrange(4), microseconds=rng.choice([0, rng.randrange(86_400 * 10**6)]))

    return pa.table(
        {
            "i": column(lambda: rng.randint(-4, 4), pa.int64()),
            "j": column(lambda: rng.randint(-1000, 1000), pa.int64()),
            "big": column(lambda: rng.choice([1, -1]) * (2**53 + rng.randrange(4)), pa.int64()),
            "x": column(number, pa.float64()),
            "y": column(number, pa.float64()),
            "f": column(number, pa.float32()),
            "p": column(lambda: rng.random() < 0.5, pa.bool_()),
            "s": column(lambda: rng.choice(WORDS), pa.string()),
            "t": column(lambda: rng.choice(WORDS), pa.string()),
            "d": column(lambda: moment().date(), pa.date32()),
            "ts": column(moment, pa.timestamp("us")),
            "later": column(moment, pa.timestamp("us")),
            "tod": column(lambda: moment().time(), pa.time64("us")),
            "box": column(
                lambda: {"n": rng.choice([None, 1, 20]), "label": {"word": rng.choice(WORDS)}},
                pa.struct({"n": pa.int64(), "label": pa.struct({"word": pa.string()})}),
            ),
            "m": column(
                lambda: [(key, number()) for key in "uv" if rng.random() < 0.7], pa.map_(pa.string(), "double")
            ),
        }
    )


ANY = ["I", "D", "S", "B", "T", "A", "M", "F"]
UNITS = "second|minute|hour|day|week|month|quarter|year"

LEAVES = {
    "I": "i|j|i|j|box.n|(3)::BIGINT|(-2)::BIGINT|(0)::BIGINT",
    "L": "big|j",
    "D": "x|y|x|y|m['u']|1e0|-25e-1",
    "F": "f",
    "C": "0.1|2.50|-0.5|1.25",
    "B": "p|TRUE|i > 0|x <= y",
    "S": "s|t|s|t|box.label.word",
    "Q": "'a'|','|''|'b'|'é'|' '",
    "T": "ts|later|TIMESTAMP '2024-01-31 12:00:00'",
    "A": "d|DATE '2024-02-29'",
    "H": "tod|TIME '06:30:00'",
    "V": "INTERVAL 36 HOUR|INTERVAL '1.5 seconds'|INTERVAL '2 days 3 minutes'|INTERVAL (i) DAY|INTERVAL (x) SECOND",
    "M": "ts - later",
    "N": "<I>|<I>|<D>|<C>|<F>|2|7",
}
"""By type: Integer, Large integer, Double, Float, deCimal, Boolean, String, Quoted text, Timestamp, dAte, time of day
(H), interVal, a difference of times (M), and any Number. `<I>` stands for an expression of a type, `<?>` for the type
of the whole, `<*>` for one other type throughout, and `{a|b}` for a choice."""

FORMS = {
    "I": [
        "<I> {+|-|*|//|%} <I>",
        "<I> {+|-|*|//|%} {1|3|10}",
        "<L> {-|%|//} {<L>|7}",
        "- <I>",
        "abs(<I>)",
        "round(<I>, {-1|-2|1})",
        "CAST({<D>|<B>|<C>|<F>} AS BIGINT)",
        "TRY_CAST(<S> AS BIGINT)",
        "length(<S>)",
        "length(string_split(<S>, <Q>))",
        f"extract({{{UNITS}|dow|isodow|doy|millisecond|microsecond}} FROM {{<T>|<A>}})",
        "extract({day|hour|minute|second} FROM <M>)",
        "{hour|minute}(<H>)",
        f"date_diff('{{{UNITS}}}', {{<T>|<A>}}, <T>)",
        "<A> - <A>",
    ],
    "D": [
        "<D> {+|-|*|/|%|//} <N>",
        "<N> {+|-|*|/} <D>",
        "{<I>|<C>} / {<I>|<C>}",
        "{abs|round|floor|ceil}(<D>)",
        "floor(<I>)",
        "round(<D>, {1|2|-1})",
        "sqrt(abs(<N>))",
        "CAST(<N> AS DOUBLE)",
        "TRY_CAST(<S> AS DOUBLE)",
        "epoch({<T>|<A>|<M>|<H>})",
        "{coalesce|least|greatest}(<N>, <D>)",
    ],
    "F": ["<F> {+|-|*|/} {<F>|<I>|0.1}", "{abs|floor}(<F>)", "round(<F>, 1)", "CAST(<D> AS FLOAT)"],
    "C": ["<C> {+|-|*} {j|i|0.3}", "j % 0.3", "{abs|round|floor}(<C>)", "round(<C>, 1)"],
    "B": [
        "<*> {=|<>|!=|<|<=|>|>=} <*>",
        "<N> {=|<|>=} <N>",
        "<L> {=|<} <L>",
        "<T> {<|=|>=} {<A>|'2024-01-30 08:00:00'}",
        "<M> {<|>} {<V>|INTERVAL 1 MONTH}",
        "<S> {=|<|>=} <Q>",
        "<B> {AND|OR} <B>",
        "NOT <B>",
        "<*> IS {|NOT} NULL",
        "<B> IS {TRUE|NOT TRUE|FALSE}",
        "<*> IS {|NOT} DISTINCT FROM <*>",
        "<*> {|NOT} IN (<*>, {<*>|NULL})",
        "<I> {|NOT} IN (0, 1, 2, 3, 5, 8, 13, 21, 34, -1)",
        "<S> {|NOT} IN ('a', '12', '')",
        "<*> {|NOT} BETWEEN <*> AND <*>",
        "<S> {LIKE|NOT LIKE|ILIKE} '{a%|%b%|_|%\\%|__,%|%É|a_b|}'",
        "CAST(<I> AS BOOLEAN)",
    ],
    "S": [
        "{lower|upper|trim}(<S>)",
        "trim(<S>, 'ac ')",
        "<S> || {<S>|<Q>|<I>|<A>|<B>}",
        "CAST({<I>|abs(<D>)|abs(<F>)|<C>|<T>|<A>|<H>|<B>} AS VARCHAR)",
        "substr(<S>, {i|1|2|-2|0}{|, i|, 2|, -1})",
        "replace(<S>, {<Q>|<S>}, <Q>)",
        "split_part(<S>, <Q>, {i|1|2|-1})",
        "string_split(<S>, {','|' '|'b'})[{i|1|-1}]",
        "regexp_extract(<S>, {'\\d+'|'[a-b]+'|'(?i)a.'|'^.$'|'b*'})",
        "regexp_extract(<S>, {'(\\w)-(\\d+)'|'(a)(b)?'|'(.),(.*)'}, {0|1|2})",
    ],
    "T": [
        "{<T>|<A>} {+|-} {<V>|<M>}",
        "{<T>|<A>} {+|-} INTERVAL {1|13|(i)} {MONTH|YEAR}",
        "<A> + <H>",
        f"date_trunc('{{{UNITS}}}', {{<T>|<A>}})",
        "make_timestamp(2000 + j, 5 + i, 28, 4 + i, 59, abs(x) % 60)",
        "make_timestamp(<I>)",
        "strptime(CAST(d AS VARCHAR) || ' 7pm', '%Y-%m-%d %I%p')",
        "CAST({<A>|CAST(<T> AS VARCHAR)} AS TIMESTAMP)",
    ],
    "A": ["CAST(<T> AS DATE)", "<A> {+|-} CAST(j AS INTEGER)", "make_date(2000 + j, 2, 24 + i)"],
    "H": ["CAST(<T> AS TIME)", "<H> {+|-} INTERVAL {5 HOUR|(j) MINUTE}"],
    "V": ["<V> {+|-} <V>", "<V> * i", "- <V>"],
    "M": ["<T> - {<T>|<A>}"],
}
CHOOSING = [
    "CASE WHEN <B> THEN <?> {|WHEN <B> THEN <?>} {|ELSE <?>} END",
    "CASE <I> WHEN {0|1} THEN <?> WHEN <I> THEN <?> ELSE <?> END",
    "coalesce(<?>, {|NULL, }<?>)",
    "nullif(<?>, <?>)",
    "{least|greatest}(<?>, <?>{|, NULL})",
]


def random_expression(rng, kind=None, depth=3):
    kind = kind or rng.choice("IIDDBBSSTAFC")
    if kind not in FORMS or depth == 0 or rng.random() < 0.15:
        form = rng.choice(LEAVES[kind].split("|"))
    else:
        form = rng.choice(CHOOSING if rng.random() < 0.2 and kind != "V" else FORMS[kind])
    form = re.sub(r"\{(.*?)\}", lambda choice: rng.choice(choice[1].split("|")), form)
    kinds = {"?": kind, "*": rng.choice(ANY)}
    text = re.sub(
        r"<([A-Z?*])>", lambda hole: random_expression(rng, kinds.get(hole[1], hole[1]), max(depth - 1, 0)), form
    )
    return text if re.fullmatch(r"[\w.]+|'.*'", text) else f"({text})"


def connect():
    connection = duckdb.connect()
    connection.execute("SET ieee_floating_point_ops = false; SET threads = 1")
    # From version 2 on, DuckDB makes a division by zero missing only when asked to.
    with suppress(duckdb.CatalogException):
        connection.execute("SET error_on_division_by_zero = false")
    return connection


def by_duckdb(connection, rows, text):
    """Return each row's value as a number, a boolean, text or None. A time is its microseconds since 1970."""
    connection.register("given", rows)
    return [comparable(value) for (value,) in connection.execute(f"SELECT {text} FROM given").fetchall()]


def comparable(value):
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return (moment - EPOCH) // timedelta(microseconds=1)
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and math.isnan(value) else value

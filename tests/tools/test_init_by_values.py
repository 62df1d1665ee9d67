"""`eventbatch init` finds the entity, the links and the types by the values, and says what it is unsure of."""

import json
import re
import shlex
from datetime import datetime, timedelta

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from eventbatch.tools.init import draft_spec
from tests.support.commands import command, write
from tests.support.drafts import draft, rows
from tests.support.small_datasets import refused
from tests.support.unnamed_databases import Database, judge


def hour(number):
    return datetime(2024, 1, 1, 0, 30) + timedelta(hours=number)


def offered(text, flag):
    """Return the arguments that the comments offer with a flag."""
    return [shlex.split(found) for found in re.findall(rf"{flag} \S+", text)]


def test_random_databases_get_their_entity_and_every_link_and_never_a_wrong_join(tmp_path):
    verdicts = []
    for seed in range(100):
        database = Database(seed)
        verdicts.append(judge(database, draft_spec(database.write(tmp_path / str(seed)))))
    assert [verdict.wrong for verdict in verdicts if verdict.wrong] == []
    assert sum(verdict.is_right for verdict in verdicts) >= 95


def test_overlapping_numbers_are_no_join_and_a_bridge_is_followed(tmp_path):
    bank = write(
        tmp_path / "bank",
        account_csv=rows("account_id,frequency", lambda n: f"{n + 1},{'ab'[n % 2]}", 100),
        client_csv=rows("client_id,sex", lambda n: f"{n + 1},{'fm'[n % 3 == 0]}", 120),
        disp_csv=rows("client_id,account_id", lambda n: f"{n + 1},{n * 7 % 100 + 1}", 120),
        trans_csv=rows("account_id,date,amount", lambda n: f"{n % 100 + 1},{hour(n)},{n}.5", 500),
    )
    drafted = draft(bank)
    tables = drafted.spec["tables"]
    assert tables["trans"]["entity"] == "account_id"
    assert tables["account"]["links"] == {"disp": {"table": "disp", "columns": "account_id", "many": "account_id"}}
    assert tables["disp"]["links"] == {"client_id": "client"}
    assert drafted.spec["inputs"]["profile"]["entity"]["account"]["disp.client_id.sex"] == "vocabulary"
    assert len(drafted.data) == 100
    # Account 1 belongs to the clients 1 and 101.
    ids = drafted.data[0].inputs["profile"]["values"]["disp.client_id.sex"]
    assert [token.value for token in drafted.data.decode("profile", ids, "disp.client_id.sex")] == ["m", "f"]


def test_the_entity_explains_the_most_timed_rows_and_the_runner_up_can_be_taken(tmp_path):
    small = {
        f"{name}_csv": rows(f"campaign_id,time,{name}", lambda n: f"{n % 15},{hour(n)},{'ab'[n % 2]}", 60)
        for name in ("mails", "posters", "coupons", "calls")
    }
    transactions = rows("household_id,time,amount", lambda n: f"{n % 70},{hour(n)},{n}.5", 2000)
    shop = write(tmp_path / "shop", transactions_csv=transactions, **small)
    drafted = draft(shop)
    assert list(drafted.spec["tables"]) == ["transactions"]
    assert len(drafted.data) == 70
    assert "left out mails.csv: it has no column of the entity" in drafted.warnings

    other = draft(shop, *offered(drafted.text, "--entity")[0])
    assert {table["entity"] for table in other.spec["tables"].values()} == {"campaign_id"}
    assert len(other.spec["tables"]) == 4


def test_no_name_need_look_like_an_id(tmp_path):
    def plate(n):
        return f"{'KLMN'[n % 4]}-{n * 37 % 900 + 100}"

    depots = ["north", "south", "harbour"]
    fleet = write(
        tmp_path / "fleet",
        trips_csv=rows("plate,depot,time,km", lambda n: f"{plate(n % 25)},{depots[n % 3]},{hour(n)},{n}.5", 400),
        vans_csv=rows("plate,make", lambda n: f"{plate(n)},{'ab'[n % 2]}", 25),
        weather_csv=rows("depot,time,wind", lambda n: f"{depots[n % 3]},{hour(n // 3)},{n}.5", 90),
    )
    drafted = draft(fleet)
    assert (drafted.spec["tables"]["trips"]["entity"], drafted.spec["tables"]["vans"]["key"]) == ("plate", "plate")
    by_depot = draft(fleet, *offered(drafted.text, "--entity")[0]).spec["tables"]
    assert (by_depot["trips"]["entity"], by_depot["weather"]["entity"]) == ("depot", "depot")


@pytest.mark.parametrize("options", [(), ("--entity", "driverId")])
def test_rows_with_no_time_take_that_of_the_row_that_they_link_to(tmp_path, options):
    season = write(
        tmp_path / "season",
        results_csv=rows("raceId,driverId,points", lambda n: f"{n // 10 + 1},{n * 7 % 22 + 1},{n % 9}.5", 300),
        races_csv=rows("raceId,date", lambda n: f"{n + 1},{hour(170 * n).date()}", 30),
        drivers_csv=rows("driverId,nation", lambda n: f"{n + 1},{'ab'[n % 2]}", 22),
    )
    drafted = draft(season, *options)
    results = drafted.spec["tables"]["results"]
    assert (results["entity"], results["time"], results["links"]) == ("driverId", "raceId.date", {"raceId": "races"})
    assert sum(drafted.data.lengths("history")) == 300 * len(drafted.fields("results"))


def test_a_bridge_takes_no_time_from_when_a_user_came(tmp_path):
    club = write(
        tmp_path / "club",
        a_csv=rows("c0,c1", lambda n: f"p{n:x}z,{hour(n)}", 30),
        b_csv=rows("c0,c1,c2", lambda n: f"p{n % 30:x}z,{hour(40 + 9 * n)},{'xy'[n % 2]}", 100),
        c_csv=rows("c0,c1", lambda n: f"p{n % 30:x}z,g{n % 47:x}w", 500),
        d_csv=rows("c0,c1", lambda n: f"g{n:x}w,{'uv'[n % 2]}", 47),
    )
    drafted = draft(club)
    assert list(drafted.spec["inputs"]["history"]["events"]) == ["b"]
    assert len(drafted.data) == 30


def test_an_id_for_each_order_leads_to_the_customer_who_has_several(tmp_path):
    shop = write(
        tmp_path / "shop",
        customers_csv=rows("customer_id,customer_unique_id,city", lambda n: f"a{n:x}z,u{n % 50:x}z,{'ab'[n % 2]}", 80),
        orders_csv=rows("customer_id,time,price", lambda n: f"a{n:x}z,{hour(n)},{n}.5", 80),
    )
    drafted = draft(shop)
    assert drafted.spec["tables"]["orders"]["entity"] == "customer_id.customer_unique_id"
    assert len(drafted.data) == 50


def test_tables_that_each_count_their_rows_under_one_name_are_not_linked(tmp_path):
    shop = write(
        tmp_path / "shop",
        views_csv=rows("event_id,user_id,time,page", lambda n: f"{n + 1},{n % 9},{hour(n)},{'ab'[n % 2]}", 90),
        calls_csv=rows("event_id,user_id,time,topic", lambda n: f"{n + 1},{n % 7},{hour(n * 37 % 90)},{n % 3}", 60),
        bans_csv=f"user_id,time,reason\n4,{hour(70)},spam\n",
    )
    tables = draft(shop).spec["tables"]
    assert {name: table["entity"] for name, table in tables.items()} == dict.fromkeys(
        ["bans", "calls", "views"], "user_id"
    )
    assert [table for table in tables.values() if "links" in table] == []


def test_files_of_no_known_suffix_are_read_as_csv_and_six_digits_as_a_date(tmp_path):
    def payment(n):
        return f"{n % 9};{datetime(1995, 12, 1) + timedelta(days=n):%y%m%d};{n}.5"

    drafted = draft(write(tmp_path / "bank", trans_asc=rows("account_id;date;amount", payment)))
    table = drafted.spec["tables"]["trans"]
    assert (table["format"], table["time"], table["time_format"]) == ("csv", "date", "%y%m%d")
    assert list(drafted.fields("trans")) == ["amount"]


def test_files_that_differ_only_in_their_suffix_are_tables_of_their_own(tmp_path):
    header = "user_id:token\titem_id:token\ttimestamp:float"
    films = write(
        tmp_path / "films",
        ml_inter=rows(header, lambda n: f"{n % 9}\t{n % 14}\t{880_000_000 + 999 * n}"),
        ml_item=rows("item_id:token\tclass:token", lambda n: f"{n}\t{'ab'[n % 2]}", 14),
    )
    table = draft(films).spec["tables"]["ml_inter"]
    assert (table["entity"], table["time_unit"], table["links"]) == ("user_id:token", "s", {"item_id:token": "ml_item"})


@pytest.mark.parametrize(("column", "names"), [("split", ("test", "train")), ("part", ("held_out", "training"))])
def test_a_column_that_names_splits_is_the_split_and_no_input(tmp_path, column, names):
    shop = write(
        tmp_path / "shop",
        users_csv=rows(f"user_id,{column},city", lambda n: f"{n},{names[n % 3 > 0]},{'ab'[n % 2]}", 9),
        views_csv=rows("user_id,time,page", lambda n: f"{n % 9},{hour(n)},{'abc'[n % 3]}"),
    )
    drafted = draft(shop)
    assert (drafted.spec["samples"], drafted.spec["fit_split"]) == ({"table": "users", "split": column}, names[1])
    assert drafted.spec["inputs"]["profile"]["entity"] == {"users": {"city": "vocabulary"}}
    (batch,) = drafted.data.loader(names[0], batch_size=9)
    assert batch.metadata["entity_id"] == [0, 3, 6]


def test_a_table_that_cannot_be_read_is_named_on_standard_error(tmp_path):
    views = rows("user_id,time,page", lambda n: f"{n % 9},{hour(n)},{'abc'[n % 3]}")
    drafted = draft(write(tmp_path / "shop", views_csv=views, users_parquet="PAR1 and no more"))
    assert "warning: left out users.parquet: " in drafted.warnings
    assert "# Left out users.parquet: " in drafted.text


def test_numbers_that_a_json_export_quoted_are_numbers(tmp_path):
    records = [
        {"user_id": str(n % 9), "time": str(hour(n)), "amount": f"{n}.5", "zip": f"0{n % 3}1"} for n in range(40)
    ]
    drafted = draft(write(tmp_path / "shop", payments_jsonl="\n".join(map(json.dumps, records))))
    assert drafted.spec["tables"]["payments"]["types"] == {"amount": "float"}
    assert drafted.fields("payments") == {"amount": {"kind": "buckets", "bins": 32}, "zip": "vocabulary"}


@pytest.mark.parametrize("parquet_path", ["views.parquet", "parquet/views.parquet"])
def test_of_one_table_in_two_formats_one_is_taken(tmp_path, parquet_path):
    shop = write(tmp_path / "shop", views_csv=rows("user_id,time,page", lambda n: f"{n % 9},{hour(n)},{'abc'[n % 3]}"))
    (shop / parquet_path).parent.mkdir(exist_ok=True)
    pq.write_table(pyarrow.csv.read_csv(shop / "views.csv"), shop / parquet_path)
    drafted = draft(shop)
    assert sum(drafted.data.lengths("history")) == 40
    assert re.search(r"left out views.csv: it is \S+ in another format", drafted.warnings)


def test_a_delta_table_and_a_saved_dataset_are_one_table_each(tmp_path):
    import datasets
    import deltalake

    views = pyarrow.table({"user_id": [1, 2, 2], "time": [hour(n) for n in range(3)], "page": ["a", "b", "a"]})
    deltalake.write_deltalake(tmp_path / "lake/views", views)
    deltalake.DeltaTable(tmp_path / "lake/views").delete("page = 'b'")
    datasets.Dataset.from_dict({"user_id": [1, 2], "city": ["x", "y"]}).save_to_disk(tmp_path / "lake/users")
    drafted = draft(tmp_path / "lake")
    assert {name: table["path"] for name, table in drafted.spec["tables"].items()} == {
        "users": "lake/users",
        "views": "lake/views",
    }
    assert drafted.data.lengths("history").tolist() == [1, 1]
    assert drafted.warnings == ""
    assert list(draft(tmp_path / "lake/views").spec["tables"]) == ["views"]


@pytest.fixture
def two_equal_tables(tmp_path):
    """Nothing shows which of two tables of 37 rows the column `b` refers to."""
    return write(
        tmp_path / "plant",
        log_csv=rows("user_id,time,b", lambda n: f"u{n % 9},{hour(n)},{n * 5 % 37 + 1}", 200),
        one_csv=rows("id,colour", lambda n: f"{n + 1},{'ab'[n % 2]}", 37),
        two_csv=rows("id,shape", lambda n: f"{n + 1},{'xy'[n % 3 == 0]}", 37),
    )


def test_a_doubtful_join_is_a_comment_whose_flag_settles_it(two_equal_tables):
    drafted = draft(two_equal_tables)
    assert "links" not in drafted.spec["tables"]["log"]
    assert sorted(offered(drafted.text, "--link")) == [["--link", "log.b=one.id"], ["--link", "log.b=two.id"]]
    assert offered(drafted.warnings, "--link") == offered(drafted.text, "--link")

    settled = draft(two_equal_tables, "--link", "log.b=two.id")
    assert settled.spec["tables"]["log"]["links"] == {"b": "two"}
    assert "b.shape" in settled.fields("log")
    assert offered(settled.text, "--link") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--link", "log.b"], "expected two columns"),
        (["--link", "log.b=tow.id"], "no column of keys 'tow.id'.*two.id"),
        (["--link", "log.user_id=two.id"], "two.id has no value of log.user_id, such as 'u0'"),
        (["--link", "log.b=one.id", "--link", "log.b=two.id"], "log.b=two.id does not go with the links before it"),
        (["--entity", "usr_id"], "no table has a column of keys 'usr_id'.*user_id"),
    ],
)
def test_a_wrong_flag_is_refused(two_equal_tables, options, message):
    with refused(message):
        command("init", two_equal_tables, *options)

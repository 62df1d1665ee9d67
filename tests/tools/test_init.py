"""`eventbatch init` drafts a spec that runs, and leaves out what would leak."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from eventbatch.spec import files
from eventbatch.tools.demo.bank import write_bank
from tests.support.commands import command, write
from tests.support.drafts import draft, rows
from tests.support.small_datasets import refused


def drafted(folder, *options):
    """Return the spec's content and its text, once it has made a batch."""
    return draft(folder, *options)[:2]


def fields(spec, table):
    return spec["inputs"]["history"]["events"][table]


def test_the_bank_gets_its_keys_clocks_samples_and_label(tmp_path):
    (tmp_path / "bank").mkdir()
    write_bank(tmp_path / "bank", users=100)
    spec, _ = drafted(tmp_path / "bank")
    assert spec["tables"] == {
        "clicks": {"path": "bank/clicks.csv.gz", "entity": "uid", "time": "at", "time_unit": "ms"},
        "payments": {"path": "bank/payments.parquet", "entity": "user_id", "time": "ts"},
        "users": {"path": "bank/users.csv", "key": "user_id"},
    }
    assert spec["samples"] == {"path": "bank/labels.csv", "entity": "user_id", "time": "cutoff", "split": "split"}
    assert fields(spec, "payments")["amount"] == {"kind": "buckets", "bins": 32}
    assert spec["inputs"]["profile"]["entity"] == {"users": {"country": "vocabulary", "age": "zscore"}}
    assert spec["targets"]["churned"] == {"kind": "label", "column": "churned", "encoding": "raw"}


def test_what_is_filled_in_later_and_row_ids_are_left_out_with_a_reason(tmp_path):
    def ticket(n):
        closed = f"2024-01-09 10:{n:02},{'ab'[n % 4 // 2]}" if n % 2 else ","
        return f"{n},{n % 5},{closed},2024-01-02 10:{n:02},{'xyz'[n % 3]},{'open' if n % 7 else 'late'}"

    header = "ticket_id,user_id,closed_at,agent,opened_at,topic,status"
    spec, text = drafted(write(tmp_path / "desk", tickets_csv=rows(header, ticket)))
    assert spec["tables"]["tickets"]["time"] == "opened_at"
    assert fields(spec, "tickets") == {"topic": "vocabulary"}
    assert "# ticket_id: vocabulary  # looks like a row id" in text
    assert "# closed_at: vocabulary  # may be known only later: it can be after opened_at" in text
    assert "# agent: vocabulary  # may be known only later: it is filled in with closed_at" in text


def test_links_give_rows_their_entity_their_time_and_more_fields(tmp_path):
    shop = write(
        tmp_path / "shop",
        customers_csv=rows("id,country,signed_up", lambda n: f"c{n},{'ab'[n % 2]},2020-01-01", 5),
        orders_csv=rows("id,customer_id,placed", lambda n: f"{n},c{n % 5},2024-01-{n % 28 + 1:02} 10:00"),
        lines_csv=rows("order_id,sku,price", lambda n: f"{n // 2},{n % 3:03},{n}.5"),
        products_csv="sku,colour\n000,red\n001,red\n002,blue\n",
        weather_csv="city,wind\nOslo,3\n",
    )
    spec, text = drafted(shop)
    assert spec["tables"]["customers"] == {"path": "shop/customers.csv", "key": "id"}
    assert spec["tables"]["lines"] == {
        "path": "shop/lines.csv",
        "entity": "order_id.customer_id",
        "time": "order_id.placed",
        "links": {"order_id": "orders", "sku": "products"},
    }
    assert list(fields(spec, "lines")) == ["sku", "sku.colour", "price"]
    assert "# Left out weather.csv" in text


def test_numbered_files_are_one_table_and_dates_are_delayed(tmp_path):
    months = {f"views_2024-0{n}_csv": f"User ID;Date;Page\n1;2{n}/0{n}/2024;p{n}\n" for n in (1, 2)}
    spec, _ = drafted(write(tmp_path / "logs", README_md="notes", **months))
    table = {"path": "logs/views_[0-9]*.csv", "entity": "User ID", "time": "Date", "delay": "1d"}
    assert spec["tables"] == {"views": table}


def test_a_subfolder_of_unlike_files_is_several_tables_and_one_that_gained_a_column_is_one(tmp_path):
    def events(columns):
        return rows(
            f"user_id,ts,{columns}", lambda n: f"{n % 5},2024-01-02 10:{n:02}" + f",v{n % 3}" * len(columns[::2])
        )

    (tmp_path / "all").mkdir()
    write(tmp_path / "all/app", clicks_csv=events("a"), swipes_csv=events("b"), notes_csv="text\n")
    write(tmp_path / "all/pay", jan_csv=events("c"), feb_csv=events("c,d"))
    write(tmp_path / "all/web", clicks_csv=events("e"), visits_csv=events("f"))
    spec, text = drafted(tmp_path / "all")
    assert {name: table["path"] for name, table in spec["tables"].items()} == {
        "clicks": "all/app/clicks.csv",
        "swipes": "all/app/swipes.csv",
        "pay": "all/pay",
        "web_clicks": "all/web/clicks.csv",
        "visits": "all/web/visits.csv",
    }
    assert "# Left out app/notes.csv: it has no rows." in text


def test_the_samples_that_a_comment_offers_are_those_of_the_table_that_others_link_to(tmp_path):
    labs = rows("user_id,visit_id,ts,test", lambda n: f"{n // 4 % 5},{n // 4},2024-01-02 10:{n:02},{'ab'[n % 2]}")
    visits = rows("visit_id,user_id,ts", lambda n: f"{n},{n % 5},2024-01-02 10:{4 * n:02}", 10)
    _, text = drafted(write(tmp_path / "clinic", labs_csv=labs, visits_csv=visits))
    (tmp_path / "edited.yaml").write_text(text.replace("# samples: {table: visits", "samples: {table: visits"))
    assert len(eb.prepare(tmp_path / "edited.yaml", device="cpu")) == 10


def test_how_long_a_stay_took_and_where_it_ended_are_left_out(tmp_path):
    stays = rows(
        "patient_id,intime,first_unit,last_unit,los", lambda n: f"{n % 5},2024-01-02 10:{n:02},u{n % 2},u{n % 3},{n}.5"
    )
    assert fields(drafted(write(tmp_path / "icu", stays_csv=stays))[0], "stays") == {"first_unit": "vocabulary"}


def test_an_ambiguous_date_is_not_guessed(tmp_path):
    write(tmp_path / "logs", views_csv="user_id,date,page\n1,03/04/2024,a\n1,05/04/2024,b\n")
    with refused("(?s)found no events.*views.csv: date: '03/04/2024' may have its day or its month first"):
        command("init", tmp_path / "logs")


def test_steps_become_ticks_and_the_entity_can_be_named(tmp_path):
    folder = write(tmp_path / "plant", readings_csv=rows("pump,step,level", lambda n: f"p{n % 2},{n},{n}.5"))
    assert drafted(folder)[0] == drafted(folder, "--entity", "pump")[0]
    table = drafted(folder, "--entity", "pump")[0]["tables"]["readings"]
    assert (table["entity"], table["time"], table["time_unit"]) == ("pump", "step", "ticks")


def test_any_name_stays_a_name_and_odd_types_are_left_out(tmp_path):
    names = ["a: b # c", "null", "007", "x\ny: \x1b[2J", "größe", "- [", "\u2028"]
    columns = {"user_id": [1, 1], "at": pa.array([1, 2], pa.timestamp("s")), "tags": [["a"], []], "box": [{"a": 1}] * 2}
    (tmp_path / "odd").mkdir()
    pq.write_table(pa.table(columns | {name: ["u", "v"] for name in names}), tmp_path / "odd" / "odd.parquet")
    spec, text = drafted(tmp_path / "odd")
    assert list(fields(spec, "odd")) == ["tags", *names]
    assert "# box: vocabulary  # a column of struct" in text
    assert "\x1b" not in text


def test_amounts_with_a_stray_cell_are_not_taken_for_row_ids(tmp_path):
    pay = rows("user_id,at,amount", lambda n: f"1,2024-01-01,{f'{n}.5' if n else '#DIV/0!'}")
    assert "numbers, but for cells such as '#DIV/0!'" in drafted(write(tmp_path / "pay", pay_csv=pay))[1]


def test_columns_that_are_missing_with_the_clock_itself_stay(tmp_path):
    pay = "user_id,paid_on,shop\n1,2024-01-01,tea\n1,2024-01-02,jam\n1,,\n"
    assert fields(drafted(write(tmp_path / "pay", pay_csv=pay))[0], "pay") == {"shop": "vocabulary"}


def test_a_file_is_replaced_only_on_request(tmp_path):
    folder = write(tmp_path / "logs", views_csv="user_id,at,page\n1,2024-01-01,a\n1,2024-01-02,b\n", mine_yaml="mine")
    with refused("exists. Name a new file, or add --force"):
        command("init", folder, "-o", folder / "mine.yaml")
    assert (folder / "mine.yaml").read_text() == "mine"
    command("init", folder, "-o", folder / "mine.yaml", "--force")
    assert "path: views.csv" in (folder / "mine.yaml").read_text()


@pytest.mark.parametrize(
    ("folder", "entities", "table", "later"),
    [
        ("mimic-iv-demo/hosp", 100, "admissions", {"dischtime", "discharge_location", "hospital_expire_flag"}),
        ("synthea-omop/csv", 28, "condition_occurrence", {"condition_end_date", "condition_occurrence_id"}),
        ("synthea-omop/parquet", 28, "condition_occurrence", {"condition_end_date", "condition_occurrence_id"}),
    ],
)
def test_real_exports_preview_with_no_edit(real_data, tmp_path, folder, entities, table, later):
    command("init", real_data / folder, "-o", tmp_path / "spec.yaml")
    spec = files.read(tmp_path / "spec.yaml")
    assert not later & fields(spec, table).keys()
    # Synthea numbers its people, providers and periods alike, so only the names tell them apart.
    assert {each["entity"] for each in spec["tables"].values() if "entity" in each} <= {"subject_id", "person_id"}
    assert "observation_period" not in [
        link for each in spec["tables"].values() for link in each.get("links", {}).values()
    ]
    (last,) = json.loads(command("preview", tmp_path / "spec.yaml", "--position", -1, "--json"))["samples"]
    assert last["position"] == entities - 1
    assert all(row["source"]["values"] for row in last["sheets"][0]["rows"])

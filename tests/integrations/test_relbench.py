"""A RelBench folder goes to batches that keep to its protocol, and predictions go back to `relbench`."""

import shutil

import numpy as np
import pandas as pd
import pytest
import relbench
import torch
import yaml
from relbench.submit import evaluate_task

import eventbatch as eb
from tests.integrations.manual_flow import run_flow
from tests.integrations.relbench_shop import TABLES, TEST, write_shop
from tests.support.drafts import draft
from tests.support.small_datasets import plain, refused


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("relbench") / "shop")


@pytest.fixture
def copied(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "shop")


def task_of(folder, name):
    return relbench.load_dataset(folder).load_task(name)


def whole(data, split):
    (batch,) = data.loader(split, batch_size=10_000)
    return batch


def test_a_folder_goes_to_a_trained_model_that_relbench_scores(copied, monkeypatch):
    monkeypatch.chdir(copied.parent)
    flow = run_flow("relbench.md")
    # Users who order by post seldom order.
    assert flow["scores"]["roc_auc"] > 0.75
    assert flow["submission"] == copied.parent / "submission/shop__churn.csv"
    assert evaluate_task("shop/churn", flow["submission"], copied) == flow["scores"]


def test_histories_hold_the_rows_of_the_database_that_relbench_gives(shop, device):
    task = task_of(shop, "churn")
    frames = {name: table.df for name, table in task.get_db().table_dict.items()}
    spec = eb.relbench.spec(shop, "churn").to_dict()
    spec["inputs"]["history"]["extras"] = ["table", "source_rows", "event_positions"]
    assert list(spec["inputs"]["history"]["events"]) == ["orders", "reviews", "gifts_by_giver", "gifts_by_taker"]
    owners_and_times = [
        (frames["orders"].user_id, frames["orders"].placed),
        (frames["reviews"].order_id.map(frames["orders"].user_id), frames["reviews"].written),
        (frames["gifts"].giver, frames["gifts"].sent),
        (frames["gifts"].taker, frames["gifts"].sent),
    ]
    rows_by_user = {}
    for number, (owners, times) in enumerate(owners_and_times):
        for row, owner in owners.dropna().items():
            rows_by_user.setdefault(owner, []).append((times[row], number, row))

    data = eb.prepare(spec, device=device)
    for split in ("train", "val", "test"):
        labels, batch = task.get_table(split, mask_input_cols=False).df, whole(data, split)
        assert batch.targets["label"]["values"].tolist() == labels.churn.tolist()
        history = batch.inputs["history"]
        is_first = history["valid"] & (history["event_positions"] == 0)
        found = torch.stack([history["table"], history["source_rows"]], -1)
        for number, label in enumerate(labels.itertuples()):
            expected = [
                [table, row]
                for time, table, row in sorted(rows_by_user.get(label.user_id, []))
                if time <= label.timestamp
            ]
            assert found[number][is_first[number]].tolist() == expected
    assert labels.timestamp.max() > TEST


def rewrite(folder, table, change):
    path = folder / "db" / f"{table}.parquet"
    change(pd.read_parquet(path)).to_parquet(path)


@pytest.mark.parametrize("kind", ["history", "graph"])
def test_no_input_holds_a_hidden_column_or_a_row_after_the_test_time(shop, copied, kind):
    def all_of(folder):
        return plain(whole(eb.prepare(eb.relbench.spec(folder, "churn", input=kind)), "*"))

    for table, column in task_of(shop, "churn").hidden_columns():
        rewrite(copied, table, lambda frame, column=column: frame.drop(columns=column))
    for table in ("orders", "reviews", "gifts"):
        rewrite(copied, table, lambda frame, table=table: frame[frame[TABLES[table].time_col] <= TEST])
    before = all_of(shop)
    assert all_of(copied) == before
    rewrite(copied, "orders", lambda frame: frame[frame.placed < TEST])
    assert all_of(copied) != before


def test_a_graph_has_the_tables_that_two_hops_reach_and_a_copy_for_a_cycle(shop):
    graph = whole(eb.prepare(eb.relbench.spec(shop, "churn", input="graph")), "val").inputs["graph"]
    assert {table: sorted(nodes["values"]) for table, nodes in graph["nodes"].items()} == {
        "users": ["age"],
        "users_invited_by": ["age"],
        "orders": ["age", "channel", "price"],
        "gifts": ["age"],
        "items": ["age", "colour", "tags"],
        "reviews": ["age", "text"],
    }
    assert all(edges.shape[1] for edges in graph["edges"].values())


@pytest.mark.parametrize("kind", ["history", "graph"])
def test_a_recommendation_shares_its_items_ids_with_the_catalogue(shop, tmp_path, kind):
    data = eb.prepare(eb.relbench.spec(shop, "buy", input=kind))
    item_ids = data.catalogue("items")["values"]["item_id"]

    def bought_most(batch):
        if kind == "history":
            counts = (batch.inputs["history"]["ids"][:, :, None] == item_ids).sum(1)
        else:
            nodes = batch.inputs["graph"]["nodes"]["items"]
            is_item = (nodes["values"]["item_id"][:, None] == item_ids).long()
            counts = torch.zeros(len(batch.inputs["items"]["lengths"]), len(item_ids), dtype=torch.int64)
            counts.index_add_(0, nodes["sample"], is_item)
        return counts.topk(3).indices

    predictions = eb.predict(bought_most, data.loader("test", batch_size=16), decode={"prediction": "items"})
    task = task_of(shop, "buy")
    scores = task.evaluate(np.array(predictions["prediction"].to_pylist()))
    # Each user keeps to one item, so only a user's first order can be missed.
    assert scores["map"] > 0.95
    assert evaluate_task("shop/buy", eb.relbench.save_submission(predictions, shop, "buy", tmp_path), shop) == scores
    labels = task.get_table("test", mask_input_cols=False).df
    assert whole(data, "test").targets["label"]["values"].tolist() == labels.item_id.explode().tolist()


def test_an_autocomplete_task_sees_its_own_row_but_not_the_target(shop, tmp_path):
    data = eb.prepare(eb.relbench.spec(shop, "price"))
    profile = whole(data, "test").inputs["profile"]
    assert [name for name in profile["values"] if "price" in name] == []
    orders = pd.read_parquet(shop / "db/orders.parquet")
    channels = [token.value for token in data.decode("profile", profile["values"]["channel"], "channel")]
    assert channels == orders.channel[orders.placed > TEST].tolist()

    exact = eb.predict(lambda batch: batch.targets["label"]["values"], data.loader("*", batch_size=99))
    submission = eb.relbench.save_submission(exact, shop, "price", tmp_path)
    assert evaluate_task("shop/price", submission, shop) == {"nmae": pytest.approx(0, abs=1e-12)}


def test_predictions_for_other_rows_or_of_another_kind_make_no_submission(shop, tmp_path):
    data = eb.prepare(eb.relbench.spec(shop, "spend"))
    spend, on_val = (
        eb.predict(lambda batch: batch.targets["label"]["values"], data.loader(split, batch_size=99))
        for split in ("test", "val")
    )
    with refused("have 0 rows of the split 'test', and .*test.parquet has 60"):
        eb.relbench.save_submission(on_val, shop, "spend", tmp_path)
    with refused("for other entities or times"):
        eb.relbench.save_submission(spend.set_column(3, "cutoff", on_val["cutoff"]), shop, "spend", tmp_path)
    with refused("'prediction' holds nan"):
        eb.relbench.save_submission(spend.set_column(5, "prediction", [[np.nan] * 60]), shop, "spend", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_init_takes_the_first_task_or_the_one_that_is_named(copied):
    first = draft(copied)
    assert first.data.spec.fingerprint == eb.relbench.spec(copied, "buy").fingerprint
    assert "The task is buy. Another is --task churn" in first.warnings
    named = draft(copied, "--task", "churn")
    assert named.data.spec.fingerprint == eb.relbench.spec(copied, copied / "tasks/churn").fingerprint
    assert named.spec["tables"]["users"]["path"] == "shop/db/users.parquet"


def test_the_advice_on_missing_labels_works(copied):
    path = copied / "tasks/churn/val.parquet"
    path.unlink()
    with pytest.raises(eb.EventbatchError, match=r"there is no file .*val\.parquet") as raised:
        eb.relbench.spec(copied, "churn")
    exec(str(raised.value).partition("write them there: ")[2], {"task": task_of(copied, "churn"), "PATH": path})
    assert eb.prepare(eb.relbench.spec(copied, "churn")).splits["val"] == 120


@pytest.mark.parametrize(
    ("folder", "changes", "message"),
    [
        ("", {"manifest_version": 2}, "shop/manifest.yaml: manifest_version is 2"),
        ("tasks/churn", {"manifest_version": 2}, "churn/manifest.yaml: manifest_version is 2"),
        ("", {"test_timestamp": "soon"}, "manifest.yaml: test_timestamp: .*soon"),
        ("", {"tables": {"users": {"pkey": "id"}}}, "users.parquet has no column 'id'"),
        ("", {"tables": {"users": {"pkey": "user_id"}, "shops": {}}}, "there is no file .*shops.parquet"),
        (
            "",
            {"tables": {"users": {"pkey": "user_id", "fkeys": {"age": "ages"}}}},
            "fkeys.age: there is no table 'ages'",
        ),
        ("tasks/churn", {"kind": "guess"}, "manifest.yaml: kind: .*guess"),
        ("tasks/churn", {"target_col": None}, "`target_col` is missing"),
        ("tasks/churn", {"target_col": "churned"}, "train.parquet has no column 'churned'"),
        ("tasks/churn", {"kind": "autocomplete", "entity_table": "gifts"}, "the table 'gifts' has no `pkey`"),
    ],
)
def test_a_wrong_or_newer_manifest_is_refused_by_name(copied, folder, changes, message):
    path = copied / folder / "manifest.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))
    with refused(message):
        eb.relbench.spec(copied, "churn")


def test_wrong_arguments_are_refused(shop):
    with refused("has no task 'churm'.*Did you mean 'churn'"):
        eb.relbench.spec(shop, "churm")
    with refused("db is no RelBench dataset"):
        eb.relbench.spec(shop / "db", "churn")
    with refused("input: there is no kind 'graphs'"):
        eb.relbench.spec(shop, "churn", input="graphs")

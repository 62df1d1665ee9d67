"""The models of `examples/papers` learn from made-up data."""

from functools import partial

import pytest
from eventbatch.demo.bank import write_bank

from examples.papers import bert4rec, coles, health, made_up, movielens, sasrec
from examples.papers.training import prepare


def test_the_protocol_gives_every_user_the_history_that_pandas_does():
    equal, users = movielens.count_equal_users(partial(made_up.write_ratings, users=60, films=150))
    assert 40 < equal == users < 60


@pytest.mark.parametrize(("name", "example"), [("sasrec", sasrec), ("bert4rec", bert4rec)])
def test_each_recommender_doubles_the_hit_rate_of_popularity(name, example, caplog):
    rates = example.run(prepare(name, made_up.write_ratings, "cpu"))
    assert rates["HR@10"] > 2 * rates["popularity's HR@10"] > 0
    assert caplog.messages == []


def test_coles_finds_the_views_of_one_customer():
    assert coles.run(prepare("coles", partial(write_bank, users=400), "cpu"))["own view is nearer"] > 0.8


def test_the_health_model_writes_stays_that_turn_back_into_rows():
    rows = health.simulate(prepare("health", made_up.write_hospital, "cpu")).to_pandas()
    assert rows["problem"].isna().mean() > 0.9
    medians = rows.groupby("test")["result"].median()
    assert 3 < medians["potassium"] < 6
    assert 130 < medians["sodium"] < 155
    assert rows.groupby("sequence")["time"].nunique().mean() > 2

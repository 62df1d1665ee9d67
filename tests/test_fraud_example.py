from examples.fraud.train import prepare, train


def test_the_fraud_example_needs_both_the_users_history_and_the_shops_aggregates():
    data = prepare("cpu")
    with_both = train(data)
    assert with_both > 0.88
    assert with_both > train(data, sees_shop=False) + 0.05
    assert with_both > train(data, sees_history=False) + 0.05

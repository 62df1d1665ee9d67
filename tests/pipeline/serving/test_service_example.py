"""The example service gives the scores of training, from the rows that it fetches."""

import pytest

import eventbatch as eb
from eventbatch.tools.demo.bank import Bank
from examples import service


def test_the_service_scores_as_training_would(tmp_path):
    bank = Bank.from_config({"users": 40})
    data = eb.prepare(bank.write(tmp_path), device="cpu")
    state, model = data.fitted, service.Model(data.fitted)
    service.write_database(bank.data, state, tmp_path / "bank.sqlite")
    client = service.make_app(state, model, service.Store(tmp_path / "bank.sqlite", state)).test_client()

    scored = eb.prepare(tmp_path / "bank.yaml", fitted=state, inference=True, device="cpu")
    for row, sample in enumerate(bank.data["labels"].select(["user_id", "cutoff"]).to_pylist()[:12]):
        answer = client.get("/score", query_string=sample | {"cutoff": sample["cutoff"].isoformat()})
        assert answer.json == {"score": pytest.approx(model(scored[row]).item(), abs=1e-7)}

    assert client.get("/score?user_id=new&cutoff=2025-01-01").json == {"score": 0.5}
    refused = client.get("/score?user_id=&cutoff=2025-01-01")
    assert (refused.status_code, refused.json["error"].partition(":")[0]) == (400, "samples.entity")

"""`evaluate=True`: the inputs of inference, with the labels."""

import pytest

import eventbatch as eb
from tests.support.small_datasets import IGNORE, TICKS, plain, refused, whole

RATINGS = {"key": [1] * 10, "time": list(range(10)), "item": list(range(10, 20))}
ITEM = {"kind": "vocabulary", "values": RATINGS["item"]}


def prepare(device, target="next_token", **options):
    spec = {
        "tables": {"ratings": TICKS},
        "samples": {"table": "ratings", "split": {"kind": "last", "counts": {"test": 1}}},
        "fit_split": "train",
        "inputs": {"history": {"kind": "tokens", "events": {"ratings": {"item": ITEM}}, "max_events": 4, **options}},
        "targets": {"held_out": {"kind": "label", "column": "item"}},
    }
    spec["targets"] |= {"loss": {"kind": target, "input": "history"}} if target else {}
    return eb.prepare(spec, tables={"ratings": RATINGS}, device=device)


def decoded(data, ids):
    return [token.role or token.value for token in data.decode("history", ids)]


@pytest.mark.parametrize("options", [{}, {"keep": "random"}, {"keep": "even", "dropout": 0.5}])
def test_the_history_ends_just_before_the_held_out_item(options, device):
    data = prepare(device, **options)
    batch = whole(data, "test", evaluate=True)
    assert decoded(data, batch.inputs["history"]["ids"]) == [15, 16, 17, 18]
    assert batch.targets["held_out"]["values"].tolist() == [19]
    assert batch.targets["loss"]["labels"].tolist() == [[10, 11, 12, IGNORE]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"keep": "random"}, [16, 17, 18, "mask"]),
        ({"max_tokens": 3}, [17, 18, "mask"]),
        ({"max_events": 2, "markers": {"between": "sep", "after": "eos"}}, [18, "sep", "mask", "eos"]),
        ({"max_events": 2, "markers": {"after_each": "sep"}}, [18, "sep", "mask", "sep"]),
    ],
)
def test_the_appended_mask_takes_the_place_of_an_event_in_evaluation_and_in_serving(options, expected, device):
    data = prepare(device, "masked", append_mask=True, **options)
    batch = whole(data, "test", evaluate=True)
    assert decoded(data, batch.inputs["history"]["ids"]) == expected
    assert list(batch.targets) == ["held_out"]
    served = data.fitted.encode(tables={"ratings": RATINGS}, samples=[{"key": 1, "time": 9}], device=device)
    assert plain(served.inputs) == plain(batch.inputs)


def test_a_token_budget_and_a_width_count_the_token_that_evaluation_keeps():
    data = prepare("cpu", layout={"kind": "padded", "width": 3})
    assert whole(data, "test", evaluate=False).inputs["history"]["ids"].shape == (1, 3)
    with refused("takes 4 slots of 'history', over the layout's width of 3"):
        data.loader("test", batch_size=1, evaluate=True)
    with refused("takes 4 slots of 'history', over the budget of 3"):
        prepare("cpu", keep="random", max_tokens=4).loader("test", max_tokens=3, evaluate=True)


def test_an_unshuffled_loader_of_a_later_split_warns_if_it_is_augmented(caplog):
    data, plain_data = prepare("cpu", keep="random"), prepare("cpu", target=None)
    caplog.clear()
    for options in ({"evaluate": True}, {"evaluate": False}, {"shuffle": True}):
        data.loader("test", batch_size=1, **options)
    data.loader("train", batch_size=1)
    plain_data.loader("test", batch_size=1)
    assert caplog.messages == []
    data.loader("test", batch_size=1)
    (message,) = caplog.messages
    assert "'history' is a random window and lacks its last token. Give `evaluate=True`" in message


def test_a_state_resumes_only_a_loader_that_evaluates_alike():
    data = prepare("cpu")
    evaluating, training = (data.loader("train", batch_size=2, evaluate=each) for each in (True, False))
    data.loader("train", batch_size=2).load_state_dict(training.state_dict())
    for loader, other in ((evaluating, training), (training, evaluating)):
        with refused("saved with evaluate="):
            loader.load_state_dict(other.state_dict())


def test_evaluation_keeps_the_random_cutoffs_of_inference(device):
    spec = {
        "tables": {"ratings": TICKS},
        "samples": {"table": "ratings", "random": 5, "start": 0, "end": 9},
        "inputs": {"history": {"kind": "tokens", "events": {"ratings": {"item": ITEM}}}},
    }
    data = eb.prepare(spec, tables={"ratings": RATINGS}, device=device)
    inferred = eb.prepare(spec, tables={"ratings": RATINGS}, fitted=data.fitted, inference=True, device=device)
    assert plain(whole(data, epoch=3, evaluate=True)) == plain(whole(inferred)) != plain(whole(data, epoch=3))

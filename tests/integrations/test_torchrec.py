"""torchrec's own modules take our ids, and give what the padded batch gives."""

import sys

import pytest
import torch
from torch.utils._pytree import tree_leaves

import eventbatch as eb
from tests.support.small_datasets import TICKS, refused, whole

EVENTS = {
    "key": [0, 0, 2, 2, 2],
    "time": [1, 2, 1, 2, 3],
    "item": list("aabac"),
    "price": [0.5, 1.5, 2.5, 3.5, 4.5],
    "tags": [["x"], ["x", "y"], [], ["y", "x"], ["z"]],
}
SAMPLES = {"key": [0, 1, 2, 3], "plan": list("ppqp"), "likes": [["u"], ["u", "v"], [], ["v", "u"]]}
INPUTS = {
    "history": {
        "kind": "columns",
        "events": {"events": {"item": "vocabulary", "price": "raw", "tags": "vocabulary"}},
        "layout": "packed",
    },
    "stream": {"kind": "tokens", "events": {"events": {"item": "vocabulary"}}, "layout": "packed", "id_dtype": "int32"},
    "nested": {"kind": "nested", "events": {"events": {"tags": "vocabulary"}}, "token_layout": "packed"},
    "own": {"kind": "columns", "sample": {"plan": "vocabulary", "likes": "vocabulary"}},
}
ITEMS = [[4, 4], [], [5, 4, 6], []]
TAGS = [[4, 4, 5], [], [5, 4, 6], []]


@pytest.fixture(scope="module")
def torchrec():
    return pytest.importorskip("torchrec", reason="torchrec is installed only on Linux")


def prepare(device="cpu"):
    spec = {"tables": {"events": TICKS}, "samples": {"entity": "key"}, "inputs": INPUTS}
    return eb.prepare(spec, tables={"events": EVENTS}, samples=SAMPLES, device=device)


def lists_of(jagged):
    return {key: [part.tolist() for part in one.to_dense()] for key, one in jagged.to_dict().items()}


def test_each_kind_of_field_gives_a_list_for_each_sample(torchrec, device):
    features = ["history.item", "history.tags", "stream", "nested", "own.plan", "own.likes"]
    assert lists_of(eb.to_keyed_jagged_tensor(whole(prepare(device)), features)) == {
        "history.item": ITEMS,
        "history.tags": TAGS,
        "stream": ITEMS,
        "nested": TAGS,
        "own.plan": [[4], [4], [5], [4]],
        "own.likes": [[4], [4, 5], [], [5, 4]],
    }


@pytest.mark.parametrize(
    "layout", ["packed", {"kind": "padded", "side": "left"}, {"kind": "rows", "width": 4}], ids=str
)
def test_lists_need_no_packed_layout(torchrec, device, layout):
    batch = whole(prepare(device), layouts={"history": layout, "nested": layout})
    assert lists_of(eb.to_keyed_jagged_tensor(batch, {"a": "history.tags", "b": "nested"})) == {"a": TAGS, "b": TAGS}


def test_an_embedding_collection_gives_the_results_of_the_padded_batch(torchrec, device):
    data = prepare(device)
    fields = {"item": "history", "plan": "own"}
    tables = [
        torchrec.EmbeddingConfig(data.vocab_size(name, field), 4, name=field, feature_names=[field])
        for field, name in fields.items()
    ]
    collection = torchrec.EmbeddingCollection(tables)
    features = eb.to_keyed_jagged_tensor(whole(data).to("cpu"), {"item": "history.item", "plan": "own.plan"})
    embedded = collection(features)

    padded = whole(data, layouts={"history": "padded"}).to("cpu").inputs
    items = collection.embeddings["item"](padded["history"]["values"]["item"]) * padded["history"]["valid"][..., None]
    assert torch.equal(embedded["item"].to_padded_dense(3), items)
    assert torch.equal(embedded["plan"].values(), collection.embeddings["plan"](padded["own"]["values"]["plan"]))


def test_weights_go_with_their_ids_and_are_one_elsewhere(torchrec, device):
    features = {"plan": "own.plan", "item": "history.item"}
    jagged = eb.to_keyed_jagged_tensor(whole(prepare(device)), features, weights={"item": "history.price"})
    assert jagged.weights().tolist() == [1, 1, 1, 1, 0.5, 1.5, 2.5, 3.5, 4.5]


def test_a_batch_of_empty_histories_pools_to_zeros(torchrec):
    table = torchrec.EmbeddingBagConfig(7, 2, name="goods", feature_names=["history.item"])
    pooled = torchrec.EmbeddingBagCollection([table])(eb.to_keyed_jagged_tensor(prepare()[1], ["history.item"]))
    assert pooled.values().tolist() == [[0, 0]]


def test_nothing_is_read_back_from_the_device(torchrec):
    """A tensor on `meta` has no values, so any read would raise."""
    features = ["history.item", "history.tags", "nested", "own.likes"]
    jagged = eb.to_keyed_jagged_tensor(whole(prepare()).to("meta"), features)
    assert jagged.length_per_key_or_none() == [5, 6, 6, 5]
    assert [len(one.values()) for one in jagged.to_dict().values()] == [5, 6, 6, 5]


@pytest.mark.parametrize(
    ("features", "weights", "message"),
    [
        ("history.item", None, "features: expected a list"),
        ([], None, "features: expected a list"),
        (["stream", "stream"], None, "a name stands twice"),
        (["histry.item"], None, "there is no input 'histry'.*Did you mean 'history'"),
        (["history.itme"], None, "history.itme: name one of the input's fields.*Did you mean 'item'"),
        (["history"], None, "name one of the input's fields"),
        (["history.price"], None, "history.price: holds torch.float64, and no ids"),
        (["stream"], None, "stream: has padding.*Use the layout `packed`"),
        (["own.plan"], {"plan": "history.price"}, "weights: 'plan' is no key of `features`"),
        (["own.plan"], {"own.plan": "history.price"}, "has 5 numbers, for the 4 ids of 'own.plan'"),
    ],
)
def test_what_torchrec_cannot_take_is_refused_by_name(torchrec, features, weights, message):
    with refused(message):
        eb.to_keyed_jagged_tensor(whole(prepare(), layouts={"stream": "padded"}), features, weights=weights)


def test_a_train_pipeline_takes_batches_with_the_features_in_them(torchrec):
    from torchrec.distributed.train_pipeline import TrainPipelineBase

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            table = torchrec.EmbeddingBagConfig(7, 2, name="goods", feature_names=["history.item"])
            self.bags = torchrec.EmbeddingBagCollection([table])

        def forward(self, batch):
            features = batch.inputs["sparse"]
            return self.bags(features).values().sum(1), lists_of(features)["history.item"]

    def with_features(batch):
        batch.inputs["sparse"] = eb.to_keyed_jagged_tensor(batch, ["history.item"])
        return batch

    model, loader = Model(), prepare().loader(batch_size=2, finalizer=with_features)
    pipeline = TrainPipelineBase(model, torch.optim.SGD(model.parameters(), lr=1), torch.device("cpu"))
    batches = iter(loader)
    assert [pipeline.progress(batches), pipeline.progress(batches)] == [ITEMS[:2], ITEMS[2:]]
    assert next(iter(loader)).to("meta").inputs["sparse"].values().is_meta


def test_record_stream_reaches_every_tensor_that_is_not_on_the_host(monkeypatch):
    recorded = []
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: recorded.append((id(tensor), stream)))
    batch = whole(prepare())
    batch.record_stream("side")
    assert recorded == []
    moved = batch.to("meta")
    moved.record_stream("side")
    assert recorded == [(id(tensor), "side") for tensor in tree_leaves(moved)]


def test_a_missing_torchrec_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchrec.sparse.jagged_tensor", None)
    with refused(r"torchrec did not import.*Install eventbatch\[torchrec\]"):
        eb.to_keyed_jagged_tensor(whole(prepare()), ["stream"])

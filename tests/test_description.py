"""`describe` says what every batch holds, from a dataset or from a fitted state alone."""

import pytest
import torch

import eventbatch as eb
from tests.support import sharding, small_shop
from tests.support.described import check_described
from tests.support.random_cases import random_case
from tests.support.random_shops import prepare_shop, random_samples, random_shop
from tests.support.small_datasets import TICKS, masked, prepare_lengths, refused, whole


def test_a_saved_state_describes_its_inputs_and_targets(device, tmp_path):
    small_shop.shop(device).fitted.save(tmp_path / "state")
    assert repr(eb.describe(eb.Fitted.load(tmp_path / "state"))).splitlines() == [
        "inputs.history.ids: int64 [samples, history.width], 8 ids",
        "inputs.history.lengths: int64 [samples]",
        "inputs.history.valid: bool [samples, history.width]",
        "inputs.profile.present.age: bool [samples]",
        "inputs.profile.values.age: float32 [samples]",
        "targets.mlm.labels: int64 [samples, history.width], 8 ids",
        "targets.tier.present: bool [samples]",
        "targets.tier.values: int64 [samples], 2 ids",
        "metadata.sample_index: int64 [samples]",
    ]


@pytest.mark.parametrize(
    ("layout", "axes"),
    [
        ("packed", ("history.slots",)),
        ({"kind": "rows", "width": 8}, ("history.rows", 8)),
        ({"kind": "padded", "width": 8}, ("samples", 8)),
        ({"kind": "padded", "width": [4, 8]}, ("samples", "history.width")),
    ],
)
def test_the_axes_follow_a_loaders_layouts(device, layout, axes):
    data = prepare_lengths([3, 0, 5, 1], device, target=masked())
    description = check_described(data, layouts={"history": layout})
    assert description["inputs.history.ids"].axes == description["targets.loss.labels"].axes == axes


@pytest.mark.parametrize("seed", range(8))
def test_random_specs_are_described_truly(seed):
    data = random_case(seed).prepare("cpu")
    for info in check_described(data).values():
        if info.path[-1] in ("ids", "labels"):
            assert info.vocab_size == data.vocab_size(info.path[1])
        elif info.vocab_size and info.path[-2] == "values":
            assert info.vocab_size == data.vocab_size(info.path[1], info.path[-1])


@pytest.mark.parametrize(("per", "axes"), [("position", ("history.slots", 3)), ("batch", (3,))])
def test_negatives_have_the_labels_ids(per, axes):
    target = {"kind": "next_token", "negatives": {"count": 3, "per": per}}
    negatives = check_described(prepare_lengths([4, 0, 3], "cpu", target=target, layout="packed"))[
        "targets.loss.negatives"
    ]
    assert (negatives.axes, negatives.vocab_size) == (axes, 11)


def test_a_number_for_each_id_is_a_vector_and_holds_no_ids():
    counts = {"kind": "vocabulary", "aggregate": "count_each"}
    spec = sharding.spec_of()
    spec["inputs"]["counts"] = {"kind": "columns", "entity": {"events": {"word": counts}}}
    spec["targets"] = {"until": {"kind": "time_to_event", "input": "history", "table": "events", "column": "word"}}
    data = eb.prepare(spec, tables={"events": sharding.events()}, samples=sharding.samples(), device="cpu")
    description = check_described(data)
    counts, until = description["inputs.counts.values.word"], description["targets.until.values"]
    assert (counts.axes, counts.vocab_size) == (("samples", 4 + 6), None)
    assert (until.axes, until.vocab_size) == (("samples", "history.width", 6), None)


def test_a_graph_has_an_axis_for_each_table_and_link(device):
    nodes = {"users": {}, "orders": {"product": "vocabulary"}}
    graph = {"kind": "graph", "root": "users", "nodes": nodes, "hops": [3]}
    data = prepare_shop(random_shop(0), random_samples(0, latest=5), {"around": graph}, device)
    description = check_described(data)
    products = description["inputs.around.nodes.orders.values.product"]
    assert (products.axes, products.vocab_size) == (("around.nodes.orders",), data.vocab_size("around", "product"))
    assert description["inputs.around.edges.orders.user"].axes == (2, "around.edges.orders.user")


@pytest.mark.parametrize(
    ("slate", "axes"),
    [
        ({"kind": "candidates", "given": "shown", "layout": "packed"}, ("samples",)),
        ({"kind": "candidates", "negatives": 1}, ("samples",)),
        ({"kind": "catalogue"}, ("next.items",)),
    ],
)
def test_items_to_rank_are_described(device, slate, axes):
    spec = {
        "tables": {"shops": {"key": "shop"}},
        "samples": TICKS,
        "inputs": {"slate": {"items": {"shops": {"shop": "vocabulary"}}, **slate}},
        "targets": {"next": {"kind": "item", "input": "slate", "column": "bought"}},
    }
    samples = {"key": [1, 2, 3], "time": [1, 1, 1], "shown": [["a", "b"], ["c"], []], "bought": [["a", "b"], [], ["c"]]}
    data = eb.prepare(spec, tables={"shops": {"shop": list("abc")}}, samples=samples, device=device)
    assert check_described(data)["targets.next.values"].axes == axes


def test_seen_items_have_an_axis_of_their_own(device):
    spec = {
        "tables": {"shops": {"key": "shop"}, "visits": TICKS},
        "samples": TICKS,
        "inputs": {"slate": {"kind": "catalogue", "items": {"shops": {}}, "seen": {"visits": "shop"}}},
    }
    tables = {"shops": {"shop": list("abc")}, "visits": {"key": [1, 1, 1, 3], "time": [0] * 4, "shop": list("abca")}}
    data = eb.prepare(spec, tables=tables, samples={"key": [1, 2, 3], "time": [1, 1, 1]}, device=device)
    description = check_described(data)
    axes = [description[f"inputs.slate.seen.{name}"].axes for name in ("index", "sample", "lengths", "offsets")]
    assert axes == [("slate.seen.items",), ("slate.seen.items",), ("samples",), ("samples + 1",)]


def test_shards_are_described_as_the_whole(device, tmp_path):
    given = {"tables": {"events": sharding.events()}, "samples": sharding.samples(), "device": device}
    in_shards = eb.prepare(sharding.spec_of(), cache=tmp_path, memory_limit="40KB", **given)
    assert sharding.shard_count(in_shards) > 1
    assert eb.describe(in_shards) == eb.describe(eb.prepare(sharding.spec_of(), **given))


class SumOfEmbeddings(torch.nn.Module):
    def __init__(self, ids):
        super().__init__()
        self.ids, self.embed = ids, torch.nn.Embedding(ids.vocab_size, 2)

    def forward(self, batch):
        return self.embed(self.ids.of(batch)).sum(1)


def test_an_export_with_the_dynamic_shapes_takes_other_batches():
    data = prepare_lengths([3, 2, 7, 1, 0], "cpu", target=masked())
    description = eb.describe(data.fitted)
    model, example = SumOfEmbeddings(description["inputs.history.ids"]), next(iter(data.loader(batch_size=2)))
    program = torch.export.export(model, (example,), dynamic_shapes=(description.dynamic_shapes(example),))
    assert torch.equal(program.module()(whole(data)), model(whole(data)))


def test_a_packed_export_takes_other_batches_under_one_limit_on_the_length():
    class Model(torch.nn.Module):
        def forward(self, batch):
            return batch.inputs["history"]["ids"] * 2

    def limited(batch):
        batch.inputs["history"]["max_seqlen"] = 8
        return batch

    data = prepare_lengths([3, 2, 7, 1, 0], "cpu", layout="packed")
    example = limited(next(iter(data.loader(batch_size=2))))
    program = torch.export.export(Model(), (example,), dynamic_shapes=(eb.describe(data).dynamic_shapes(example),))
    assert torch.equal(program.module()(limited(whole(data))), Model()(whole(data)))
    with pytest.raises(ValueError, match="tree spec"):
        program.module()(whole(data))


def test_what_does_not_fit_a_description_is_refused():
    data = prepare_lengths([3, 2], "cpu")
    description, packed = eb.describe(data), whole(data, layouts={"history": "packed"})
    with refused("the axis `samples` has the size 1 in this example"):
        description.dynamic_shapes(data[0])
    with refused("Describe the batch's layouts"):
        description.dynamic_shapes(packed)
    with refused("the batch has no inputs.history.valid"):
        description["inputs.history.valid"].of(packed)
    with refused("there is no tensor 'inputs.history.id'.*Did you mean 'inputs.history.ids'"):
        description["inputs.history.id"]
    with refused("expected a Dataset or its `fitted` state, got Spec"):
        eb.describe(data.spec)
    with refused("layouts: 'past' is no input of events"):
        eb.describe(data, layouts={"past": "packed"})

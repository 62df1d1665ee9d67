"""Hugging Face's models give a sample the same results, whichever samples share its row."""

import pytest
import torch

import eventbatch as eb
from tests.support.small_datasets import IGNORE, masked, plain, prepare_lengths, refused, whole

LENGTHS = [0, 5, 1, 2, 0, 9, 4, 2, 0]
NEXT = {"kind": "next_token"}
SMALL = {"vocab_size": 60, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}

shared_rows = pytest.mark.parametrize("layout", ["packed", {"kind": "rows", "width": 9}], ids=["packed", "rows"])


def model_of(name, attention):
    import transformers

    torch.manual_seed(0)
    # With the default weights, a slot's logits would hardly depend on the other slots.
    options = SMALL | {"attn_implementation": attention, "initializer_range": 0.5}
    if name == "llama":
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(**options)).eval()
    return transformers.BertForMaskedLM(transformers.BertConfig(**options)).eval()


def loss_and_logits(model, data, layout, **options):
    """Return the loss, and the logits of the real slots."""
    batch = whole(data, layouts={"history": layout}).to("cpu")
    history = batch.inputs["history"]
    output = model(**eb.to_hugging_face(data, "loss", **options)(batch))
    valid = torch.atleast_2d(history.get("valid", torch.ones_like(history["ids"], dtype=torch.bool)))
    return output.loss, output.logits[:, : valid.shape[1]][valid]


@shared_rows
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("keep_apart", [None, "mask"])
def test_llama_gives_the_results_of_the_padded_batch(device, layout, attention, keep_apart):
    data, model = prepare_lengths(LENGTHS, device, target=NEXT), model_of("llama", attention)
    shared = loss_and_logits(model, data, layout, keep_apart=keep_apart)
    torch.testing.assert_close(shared, loss_and_logits(model, data, "padded"), atol=1e-4, rtol=1e-4)


@shared_rows
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_bert_gives_the_results_of_the_padded_batch(device, layout, attention):
    data, model = prepare_lengths(LENGTHS, device, target=masked(token_rate=0.4)), model_of("bert", attention)
    shared = loss_and_logits(model, data, layout)
    torch.testing.assert_close(shared, loss_and_logits(model, data, "padded"), atol=1e-4, rtol=1e-4)


def test_packed_labels_stand_one_slot_after_the_ids_that_predict_them(device):
    data = prepare_lengths([3, 0, 2], device, target=NEXT, layout="packed")
    arguments = plain(eb.to_hugging_face(data, "loss")(whole(data)))
    assert arguments["input_ids"] == [[4, 5, 7, 0]]
    assert arguments["labels"] == [[IGNORE, 5, 6, 8]]
    assert arguments["position_ids"] == [[0, 1, 0, 0]]
    assert arguments["use_cache"] is False
    assert "attention_mask" not in arguments


@pytest.mark.parametrize(
    ("layout", "lengths", "runs"),
    [
        ("packed", [3, 0, 2], [2, 1, 1]),
        ("packed", [0, 1], [1]),
        ({"kind": "rows", "width": 3}, [3, 2, 0, 3, 0], [2, 1, 1, 2, 2]),
        ({"kind": "rows", "width": 3}, [4, 0, 4, 0], [3, 1, 3, 1]),
    ],
)
def test_flash_attention_gets_a_run_for_each_sample_and_for_the_padding(device, layout, lengths, runs):
    data = prepare_lengths(lengths, device, target=NEXT, layout=layout)
    arguments = eb.to_hugging_face(data, "loss")(whole(data))
    assert arguments["cu_seq_lens_q"].dtype == torch.int32
    assert [length for length in arguments["cu_seq_lens_k"].diff().tolist() if length] == runs
    assert arguments["max_length_q"] == arguments["max_length_k"] >= max(runs)


@shared_rows
@pytest.mark.parametrize(("name", "target"), [("llama", NEXT), ("bert", masked())])
def test_a_batch_of_empty_histories_has_finite_logits_and_no_label(layout, name, target):
    data = prepare_lengths([0, 0, 3], "cpu", target=target, layout=layout)
    arguments = eb.to_hugging_face(data, "loss")(next(iter(data.loader(batch_size=2))))
    assert model_of(name, "sdpa")(**arguments).logits.isfinite().all()
    assert arguments["labels"].eq(IGNORE).all()


@shared_rows
@pytest.mark.parametrize("keep_apart", ["positions", "mask"])
def test_nothing_is_read_back_from_the_device(layout, keep_apart):
    data = prepare_lengths(LENGTHS, "cpu", target=NEXT, layout=layout)
    assert eb.to_hugging_face(data, "loss", keep_apart=keep_apart)(whole(data).to("meta"))["position_ids"].is_meta


def test_an_unknown_way_to_keep_samples_apart_is_refused():
    with refused("keep_apart: unknown value 'masks'.*Did you mean 'mask'"):
        eb.to_hugging_face(prepare_lengths([2], "cpu", target=NEXT), "loss", keep_apart="masks")

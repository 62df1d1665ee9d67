"""In every layout, attention gives each sample what it would get alone, and padding stays finite."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import embedding, scaled_dot_product_attention

import eventbatch as eb
from tests.support.small_datasets import by_sample, prepare_lengths, refused, varied_lengths, whole

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:The PyTorch API of nested")

LENGTHS = [0, 5, 1, 0, 0, 11, 4, 12, 2, 0]
LAYOUTS = {
    "packed": "packed",
    "rows": {"kind": "rows", "width": 12},
    "padded": "padded",
    "left": {"kind": "padded", "side": "left"},
}
HEADS, DIM = 2, 8
TABLES = torch.randn(3, 60, HEADS, DIM, generator=torch.Generator().manual_seed(0))

each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def history_of(lengths, layout, device="cpu"):
    """One more sample follows the batch, as `prepare` needs some events."""
    loader = prepare_lengths([*lengths, 1], device).loader(batch_size=len(lengths), layouts={"history": layout})
    return next(iter(loader)).to("cpu").inputs["history"]


def real_slots(history, tensor):
    return tensor[history["valid"]] if "valid" in history else tensor


def of_the_padded_batch(lengths, causal):
    """Return [real slots, heads, dim]."""
    history = history_of(lengths, "padded")
    mask = history["valid"][:, None, None, :].expand(-1, -1, history["valid"].shape[1], -1)
    query, key, value = TABLES[:, history["ids"]].transpose(2, 3)
    attended = scaled_dot_product_attention(query, key, value, attn_mask=mask.tril() if causal else mask)
    return attended.transpose(1, 2)[history["valid"]]


def flex(history, mask):
    """Return a vector for each slot and head."""
    query, key, value = TABLES[:, torch.atleast_2d(history["ids"])].transpose(2, 3)
    attended = flex_attention(query, key, value, block_mask=mask).transpose(1, 2)
    return attended.reshape(*history["ids"].shape, HEADS, DIM)


@each_layout
@pytest.mark.parametrize("causal", [False, True])
def test_flex_attention_gives_the_results_of_the_padded_batch(device, layout, causal):
    history = history_of(LENGTHS, layout, device)
    attended = flex(history, eb.attention.block_mask(history, causal=causal, block_size=4))
    torch.testing.assert_close(real_slots(history, attended), of_the_padded_batch(LENGTHS, causal))
    assert "valid" not in history or not attended[~history["valid"]].any()


@pytest.mark.parametrize("layout", ["packed", {"kind": "rows", "width": 43}, LAYOUTS["left"]], ids=str)
@pytest.mark.parametrize("causal", [False, True])
def test_the_blocks_are_those_that_torch_finds_from_every_pair_of_slots(layout, causal):
    """Only a compiled kernel reads the lists of blocks."""
    history = history_of(varied_lengths(40), layout)
    ours = eb.attention.block_mask(history, causal=causal, block_size=4)
    row_count, _, width, _ = ours.shape
    theirs = create_block_mask(ours.mask_mod, row_count, None, width, width, device="cpu", BLOCK_SIZE=4)
    assert ours.full_kv_num_blocks.any()
    for side in ("kv", "full_kv", "q", "full_q"):
        assert torch.equal(getattr(ours, f"{side}_num_blocks"), getattr(theirs, f"{side}_num_blocks"))
        assert torch.equal(getattr(ours, f"{side}_indices"), getattr(theirs, f"{side}_indices"))


def test_a_batch_of_empty_histories_is_zeros_in_rows_and_is_refused_with_no_slot():
    history = history_of([0, 0], LAYOUTS["rows"])
    assert flex(history, eb.attention.block_mask(history)).eq(0).all()
    with refused("every history of this batch is empty.*Use the layout `rows`"):
        eb.attention.block_mask(history_of([0, 0], "packed"))


@each_layout
def test_jagged_tensors_give_the_results_of_the_padded_batch(device, layout):
    history = history_of(LENGTHS, layout, device)
    ids = eb.attention.jagged(history, history["ids"])
    assert [part.tolist() for part in ids.unbind()] == by_sample(history, history["ids"])

    query, key, value = (
        embedding(ids, table.flatten(1)).unflatten(-1, (HEADS, DIM)).transpose(1, 2) for table in TABLES
    )
    # On the CPU, torch has no causal attention for nested tensors.
    attended = scaled_dot_product_attention(query, key, value).transpose(1, 2)
    torch.testing.assert_close(attended.values(), of_the_padded_batch(LENGTHS, causal=False))


@each_layout
def test_a_jagged_tensor_of_empty_histories_has_a_part_for_each(layout):
    history = history_of([0, 0], layout)
    assert [len(part) for part in eb.attention.jagged(history, history["ids"]).unbind()] == [0, 0]


def test_jagged_tensors_of_one_packed_input_can_be_combined():
    history = history_of([2, 1], "packed")
    total = eb.attention.jagged(history, torch.tensor([1, 2, 3])) + eb.attention.jagged(
        history, torch.tensor([4, 5, 6])
    )
    assert [part.tolist() for part in total.unbind()] == [[5, 7], [9]]


@each_layout
@pytest.mark.parametrize("lengths", [LENGTHS, [0, 1, 0]], ids=["varied", "at most one"])
def test_the_runs_for_varlen_attention_cover_every_slot_and_keep_samples_apart(device, layout, lengths):
    """torch has no kernel for the CPU, so each run is attended to in turn, as its documentation defines it."""
    history = history_of(lengths, layout, device)
    arguments = eb.attention.varlen_arguments(history)
    bounds = arguments["cu_seq_q"]
    assert bounds.dtype == torch.int32
    assert bounds[0] == 0
    assert max(bounds.diff().max(), 2) <= arguments["max_q"]

    runs = TABLES[:, history["ids"].flatten()].transpose(1, 2).split(bounds.diff().tolist(), dim=2)
    attended = torch.cat([scaled_dot_product_attention(*run, is_causal=True) for run in runs], dim=1).transpose(0, 1)
    attended = attended.reshape(*history["ids"].shape, HEADS, DIM)
    torch.testing.assert_close(real_slots(history, attended), of_the_padded_batch(lengths, causal=True))


@each_layout
def test_masks_and_arguments_read_nothing_back_from_the_device(layout):
    """A tensor on `meta` has no values, so any read would raise."""
    history = whole(prepare_lengths(LENGTHS, "cpu", layout=layout)).to("meta").inputs["history"]
    assert eb.attention.block_mask(history).kv_indices.is_meta
    query = torch.empty(history["ids"].numel(), HEADS, DIM, device="meta")
    attended = varlen_attn(query, query, query, **eb.attention.varlen_arguments(history), window_size=(-1, 0))
    assert attended.shape == query.shape


@pytest.mark.parametrize("token_layout", ["padded", "packed"])
def test_a_nested_input_has_sequences_of_events_and_of_tokens(token_layout):
    data = prepare_lengths([2, 0, 1], "cpu", fields=2, kind="nested", token_layout=token_layout)
    history = whole(data).inputs["history"]
    owners = eb.attention.jagged(history["events"], history["events"]["owner"])
    assert [part.tolist() for part in owners.unbind()] == [[0, 0], [], [2]]
    tokens = eb.attention.jagged(history, history["ids"])
    assert [part.tolist() for part in tokens.unbind()] == [[4, 7], [5, 8], [], [], [6, 9], []]


def test_what_is_no_input_with_a_layout_is_refused():
    batch = whole(prepare_lengths([2, 1], "cpu"))
    with refused("expected an input with a layout.* got a Batch"):
        eb.attention.block_mask(batch)
    with refused("expected an input with a layout.* got the keys history"):
        eb.attention.varlen_arguments(batch.inputs)
    with refused(r"values: expected a tensor whose shape starts with \[2, 2\], got \[3\]"):
        eb.attention.jagged(batch.inputs["history"], torch.zeros(3))
    with refused("block_size: expected a positive integer, got 0"):
        eb.attention.block_mask(batch.inputs["history"], block_size=0)

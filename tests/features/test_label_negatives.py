"""Negatives for a sampled softmax: their distributions, their `log_q`, and the items that did not exist yet."""

import math
from itertools import islice

import numpy as np
import pytest
import torch

import eventbatch as eb
from eventbatch.gpu.emulator import torch_cuda
from tests.support.draws import assert_follows
from tests.support.sharding import compared, events, samples, spec_of
from tests.support.small_datasets import CHUNK, FIRST, TICKS, plain, prepare_lengths, refused, whole

A, B, C, D = range(FIRST, FIRST + 4)
COUNTS = {A: 4, B: 3, C: 2, D: 1}
ITEMS = list("dcbabcabaa")
HISTORY = {"kind": "tokens", "events": {"events": {"item": "vocabulary"}}}


def prepare(negatives, device, *, users=1, kind="next_token", history=HISTORY, **given):
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": history},
        "targets": {"next": {"kind": kind, "input": "history", "negatives": negatives}},
    }
    rows = {"key": np.arange(users).repeat(10), "time": list(range(10)) * users, "item": ITEMS * users}
    return eb.prepare(spec, tables={"events": rows | {"size": [None, 1, 2, 3, 3] * 2 * users}}, device=device, **given)


@pytest.mark.parametrize("by", ["uniform", "popularity"])
def test_a_positions_negatives_follow_their_log_q_and_are_never_its_label(by, device, monkeypatch):
    # An id then has more tickets than the guide has runs, as in large data.
    monkeypatch.setattr("eventbatch.features.ranking.id_pools._FEW_RUNS", 1)
    target = whole(prepare({"count": 200, "by": by}, device, users=30)).targets["next"]
    weights = COUNTS if by == "popularity" else dict.fromkeys(COUNTS, 1)
    for label in (A, B, C):
        is_label = target["labels"] == label
        others = {number: weight for number, weight in weights.items() if number != label}
        negatives = target["negatives"][is_label].flatten().tolist()
        assert_follows(negatives, others)
        log_q = [math.log(others[number] / sum(others.values())) for number in negatives]
        np.testing.assert_allclose(target["log_q"][is_label].flatten().cpu(), log_q, 1e-6)
        np.testing.assert_allclose(
            target["label_log_q"][is_label].cpu(), np.log(weights[label] / sum(weights.values())), 1e-6
        )


def test_draws_are_independent_across_numbers_positions_samples_and_epochs(device):
    data = prepare(2, device, users=2000)
    now, later = (whole(data, epoch=epoch).targets["next"]["negatives"].cpu() for epoch in (0, 1))
    # The last two labels of each user are both A.
    pairs = {(one, other): 1 for one in (B, C, D) for other in (B, C, D)}
    for other in (now[:, -1, 1], now[:, -2, 0], now[:, -1, 0].roll(1), later[:, -1, 0]):
        assert_follows(zip(now[:, -1, 0].tolist(), other.tolist(), strict=True), pairs)


def test_a_long_tail_is_drawn_as_often_as_its_counts_say(device, monkeypatch):
    monkeypatch.setattr("eventbatch.features.ranking.id_pools._FEW_RUNS", 1)
    counts = 20_000 // np.arange(1, 301) ** 2 + 1
    items = np.arange(300).repeat(counts)
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": HISTORY | {"max_events": 2}},
        "targets": {"next": {"kind": "next_token", "input": "history"}},
    }
    spec["targets"]["next"]["negatives"] = {"count": 300_000, "by": "popularity", "per": "batch"}
    rows = {"key": np.zeros_like(items), "time": np.arange(len(items)), "item": items}
    target = whole(eb.prepare(spec, tables={"events": rows}, device=device)).targets["next"]
    assert_follows((target["negatives"] - FIRST).tolist(), dict(enumerate(counts)))
    np.testing.assert_allclose(
        target["log_q"].cpu(), np.log(counts / len(items))[target["negatives"].cpu() - FIRST], 1e-6
    )


def test_counts_beyond_the_most_tickets_are_scaled_down_and_log_q_follows(device, monkeypatch):
    monkeypatch.setattr("eventbatch.features.ranking.id_pools._MOST_TICKETS", 6)
    target = whole(prepare({"count": 5000, "by": "popularity", "per": "batch"}, device)).targets["next"]
    halved = {A: 2, B: 2, C: 1, D: 1}
    assert_follows(target["negatives"].tolist(), halved)
    np.testing.assert_allclose(target["log_q"].exp().cpu(), [halved[n] / 6 for n in target["negatives"].tolist()], 1e-6)


def test_a_shared_set_flags_its_accidental_hits(device):
    target = whole(prepare({"count": 40, "per": "batch"}, device, users=3, kind="masked")).targets["next"]
    assert target["negatives"].shape == target["log_q"].shape == (40,)
    assert target["accidental_hits"].any()
    assert torch.equal(target["accidental_hits"], target["labels"][..., None] == target["negatives"])


def test_negatives_are_of_the_labels_own_field_even_where_it_is_missing(device):
    fields = {"item": "vocabulary", "size": "vocabulary"}
    data = prepare(50, device, history={"kind": "tokens", "events": {"events": fields}, "markers": {"after": "eos"}})
    *tokens, after_last = whole(data).targets["next"]["negatives"][0]
    sizes, items = (set(data.id_range("history", field)) for field in ("size", "item"))
    assert set(tokens[0].tolist()) == sizes
    assert set(torch.cat(tokens[::2]).tolist()) == sizes
    assert set(torch.cat(tokens[1::2]).tolist()) == items
    assert set(after_last.tolist()) == sizes | items


def dated(kind, per, device, *, shares_encoder=True):
    """The items a, b and c exist from the times 0, 5 and 8, and c has a second version. The catalogue lacks d."""
    item = {"item": {"encoder": "item"}}
    spec = {
        "tables": {"events": TICKS, "items": {"key": "item", "time": "time", "time_unit": "ticks"}},
        "samples": TICKS,
        "encoders": {"item": {"kind": "vocabulary", "values": list("abcd")}},
        "inputs": {
            "history": {"kind": "columns" if kind == "next_event" else "tokens", "events": {"events": item}},
            "items": {"kind": "catalogue", "items": {"items": item if shares_encoder else {}}},
        },
        "targets": {"next": {"kind": kind, "input": "history", "negatives": {"count": 60, "per": per}}},
    }
    tables = {
        "events": {"key": [1] * 6, "time": [1, 2, 5, 6, 9, 10], "item": list("aaddad")},
        "items": {"item": list("cbac"), "time": [8, 5, 0, 9]},
    }
    data = eb.prepare(spec, tables=tables, samples={"key": [1, 1], "time": [11, 7]}, device=device)
    return {key: own["item"] if isinstance(own, dict) else own for key, own in whole(data).targets["next"].items()}


@pytest.mark.parametrize("kind", ["next_token", "next_event"])
def test_no_negative_is_an_item_that_did_not_exist_at_its_labels_time(kind, device):
    target = dated(kind, "position", device)
    assert [set(own) for own in target["negatives"][0, :5].tolist()] == [{0}, {A}, {A, B}, {B, C}, {A, B, C}]
    np.testing.assert_allclose(target["log_q"][0, :5, 0].exp().cpu(), [1, 1, 1 / 2, 1 / 2, 1 / 3], 1e-6)
    np.testing.assert_allclose(target["label_log_q"][0, :5].exp().cpu(), [1, 1 / 2, 1 / 3, 1 / 3, 1 / 4], 1e-6)


def test_a_shared_set_has_the_items_of_the_earliest_cutoff_and_flags_those_too_new_for_a_position(device):
    target = dated("next_token", "batch", device)
    assert set(target["negatives"].tolist()) == {A, B}
    usable = [set(target["negatives"][~hits].tolist()) for hits in target["accidental_hits"][0]]
    assert usable == [set(), {A}, {A, B}, {B}, {A, B}]


def test_a_dated_catalogue_that_shares_no_encoder_is_warned_of(caplog):
    dated("next_token", "position", "cpu")
    assert "did not exist yet" not in caplog.text
    dated("next_token", "position", "cpu", shares_encoder=False)
    assert "targets.next.negatives: may be items that did not exist yet" in caplog.text


def test_popularity_is_fitted_state_that_is_saved_and_pinned(tmp_path):
    data = prepare({"count": 5, "by": "popularity"}, "cpu", users=2)
    data.fitted.save(tmp_path)
    rows = {"events": {"key": [0, 0], "time": [0, 1], "item": ["d", "d"]}}
    reused = eb.prepare(data.spec, tables=rows, fitted=eb.Fitted.load(tmp_path), device="cpu")
    pinned = eb.prepare(data.fitted.pinned_spec(), tables=rows, device="cpu")
    assert plain(whole(reused)) == plain(whole(pinned))
    assert whole(reused).targets["next"]["label_log_q"].exp().item() == pytest.approx(1 / 10)


@pytest.mark.parametrize("kind", ["tokens", "composite"])
def test_popularity_is_counted_over_all_shards(kind, tmp_path):
    spec = spec_of(history={"kind": kind})
    spec["targets"]["mlm"]["negatives"] = {"count": 4, "by": "popularity"}
    compared(spec, tmp_path, tables={"events": events()}, samples=samples())


@pytest.mark.parametrize("late_time", [3, 50])
def test_popularity_counts_a_linked_field_although_one_link_is_late(late_time, device):
    """One more row names the item `e` before it exists. That is in the history, or after the cut-off."""
    spec = {
        "tables": {
            "events": TICKS | {"links": {"item": "items"}},
            "items": TICKS | {"key": "item", "entity": None},
        },
        "samples": TICKS,
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"item.name": "vocabulary"}}}},
        "targets": {"next": {"kind": "next_token", "input": "history", "negatives": {"count": 1, "by": "popularity"}}},
    }
    tables = {
        "events": {"key": [0] * 11, "time": [*range(10), late_time], "item": [*ITEMS, "e"]},
        "items": {"item": list("abcde"), "name": list("abcde"), "time": [0, 0, 0, 0, 60]},
    }
    data = eb.prepare(spec, tables=tables, samples={"key": [0], "time": [20]}, device=device)
    target = whole(data).targets["next"]
    chances = dict(zip(target["labels"][0].tolist(), target["label_log_q"][0].exp().tolist(), strict=True))
    assert [chances[label] for label in (A, B, C)] == pytest.approx([0.4, 0.3, 0.2])


@pytest.mark.parametrize("per", ["position", "batch"])
def test_negatives_dropout_and_gap_tokens_need_no_copy_or_synchronisation(per):
    target = {"kind": "next_token", "negatives": {"count": 128, "by": "popularity", "per": per}}
    data = prepare_lengths([9] * 3 * CHUNK, "emulated", target=target, dropout=0.2, gap_token={})
    batches = iter(data.loader(batch_size=1))
    next(batches)
    with torch_cuda.watch() as counts:
        assert len(list(islice(batches, 2 * CHUNK))) == 2 * CHUNK
    assert (counts.copies, counts.synchronisations) == (0, 0)


def test_a_preview_lists_the_negatives_and_keeps_them_out_of_its_sheets():
    text = str(prepare({"count": 3, "per": "batch"}, "cpu").preview(sources=False))
    assert "targets.next.negatives" in text
    assert text.count("negatives") == 1


def test_negatives_need_ids_and_room():
    with refused("targets.next.negatives: are ids, and no predicted field has any"):
        prepare(3, "cpu", kind="next_event", history={"kind": "columns", "events": {"events": {"size": "raw"}}})
    with refused("Lower `count` or `batch_size`"):
        whole(prepare(2**31 - 1, "cpu", users=100))

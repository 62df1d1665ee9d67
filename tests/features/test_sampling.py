"""Event dropout, even windows, views and gap tokens, on small cases and by their statistics."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

import eventbatch as eb
from tests.support.draws import assert_follows
from tests.support.small_datasets import TICKS, by_sample, prepare_lengths, refused, whole

GAP = {"kind": "raw", "time": {"kind": "gap"}}


def numbered(samples, length, device, targets=None, **options):
    """Prepare equal histories, whose field `n` numbers the events. Event `n` is at the time `n * n`."""
    numbers = np.tile(np.arange(length), samples)
    spec = {
        "tables": {"events": TICKS},
        "inputs": {"history": {"kind": "columns", "events": {"events": {"n": "raw", "gap": GAP}}, **options}},
        "targets": {name: {"kind": "views", "input": "history", **own} for name, own in (targets or {}).items()},
    }
    events = {"key": np.arange(samples).repeat(length), "time": numbers**2, "n": numbers}
    return eb.prepare(spec, tables={"events": events}, device=device)


def runs(node, field="n"):
    return [tuple(own) for own in by_sample(node, node["values"][field])]


def test_an_even_window_is_any_of_the_runs_that_hang_over_the_ends(device):
    history = whole(numbered(7000, 5, device, max_events=3, keep="even")).inputs["history"]
    windows = [(0,), (0, 1), (0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 4), (4,)]
    assert_follows(runs(history), dict.fromkeys(windows, 1))


def test_an_even_window_keeps_a_history_that_fits(device):
    assert set(runs(whole(numbered(50, 3, device, max_events=3, keep="even")).inputs["history"])) == {(0, 1, 2)}


def test_under_an_even_window_the_newest_item_is_a_label_as_often_as_any_other(device):
    data = prepare_lengths([50] * 3000, device, target={"kind": "next_token"}, max_events=10, keep="even")
    labels = whole(data).targets["loss"]["labels"]
    shares = np.bincount(labels[labels >= 0].cpu())[5:] / 3000
    assert len(shares) == 49
    np.testing.assert_allclose(shares, 9 / 59, atol=0.03)


def test_dropout_draws_each_event_alone_and_spares_one(device):
    kept = runs(whole(numbered(8000, 3, device, dropout=0.6)).inputs["history"])
    chances = {own: 0.4**size * 0.6 ** (3 - size) for size in (1, 2, 3) for own in combinations(range(3), size)}
    assert_follows(kept, chances | {(n,): chances[n,] + 0.6**3 / 3 for n in range(3)})


def test_gaps_and_positions_follow_the_events_that_stay(device):
    history = whole(numbered(40, 9, device, dropout=0.5, extras=["position_ids"], layout="packed")).inputs["history"]
    kept = runs(history)
    assert len(set(kept)) > 20
    assert runs(history, "gap") == [(0, *(b * b - a * a for a, b in pairwise(own))) for own in kept]
    assert by_sample(history, history["position_ids"]) == [list(range(len(own))) for own in kept]


def test_dropout_is_new_in_each_epoch_and_the_same_in_any_batch(device):
    data = numbered(20, 12, device, dropout=0.5)
    first = runs(whole(data, epoch=0).inputs["history"])
    assert first != runs(whole(data, epoch=1).inputs["history"])
    assert first[1::2] == [runs(b.inputs["history"])[0] for b in data.loader(batch_size=1, rank=1, world_size=2)]


def test_view_lengths_in_events_are_even_and_stop_at_the_history(device):
    views = whole(numbered(3000, 6, device, {"views": {"count": 3, "min_events": 4, "max_events": 9}})).targets["views"]
    assert list(views) == ["first", "second", "view_3"]
    chances = {tuple(range(start, start + size)): 1 / (7 - size) for size in (4, 5, 6) for start in range(7 - size)}
    assert_follows(runs(views["view_3"]), chances)


def test_the_views_of_several_targets_are_independent_and_the_first_keeps_its_draws(device):
    one_event = {"min_events": 1, "max_events": 1}
    targets = whole(numbered(2000, 4, device, dict.fromkeys("abc", one_event))).targets
    views = [runs(view) for target in targets.values() for view in target.values()]
    for ours, theirs in combinations(views, 2):
        assert_follows(zip(ours, theirs, strict=True), {((a,), (b,)): 1 for a in range(4) for b in range(4)})
    assert views[0] == runs(whole(numbered(2000, 4, device, {"a": one_event})).targets["a"]["first"])


def test_views_drop_events_of_their_own_and_not_those_of_the_input(device):
    all_events = {"min_share": 1, "max_share": 1}
    batch = whole(numbered(200, 8, device, {"whole": all_events, "thin": all_events | {"dropout": 0.5}}, dropout=0.5))
    assert set(runs(batch.targets["whole"]["first"])) == {tuple(range(8))}
    first, second = map(runs, batch.targets["thin"].values())
    assert Counter(map(tuple.__eq__, first, second))[True] < 6


def stream(device, times, cutoff=99, table=None, columns=None, **options):
    """Return the tokens of one history, with the low end of its bucket for a gap."""
    spec = {
        "tables": {"events": TICKS | (table or {})},
        "samples": TICKS,
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"code": "vocabulary"}}, **options}},
    }
    events = {"key": [1] * len(times), "time": times, "code": list("abcdefg"[: len(times)]), **(columns or {})}
    data = eb.prepare(spec, tables={"events": events}, samples={"key": [1], "time": [cutoff]}, device=device)
    tokens = data.decode("history", whole(data).inputs["history"]["ids"])
    return [max(token.value[0], 0) if token.field == "gap" else token.value for token in tokens]


def test_a_gap_token_comes_once_for_an_event_and_only_from_the_least_gap_on(device):
    times, buckets = [0, 0, 4, 9, 9, 30], {"boundaries": [10]}
    assert stream(device, times, gap_token=buckets) == ["a", "b", 0, "c", 0, "d", "e", 10, "f"]
    assert stream(device, times, gap_token=buckets | {"min_gap": 5}) == ["a", "b", "c", 0, "d", "e", 10, "f"]
    grouped = stream(device, times, table={"group": "visit"}, columns={"visit": times}, gap_token=buckets)
    assert grouped == ["a", "b", 0, "c", 0, "d", "e", 10, "f"]


@pytest.mark.parametrize(("most", "expected"), [(1, "c"), (2, "c"), (3, "b0c"), (4, "b0c"), (5, "a0b0c")])
def test_max_tokens_counts_only_the_gap_tokens_that_are_shown(most, expected, device):
    assert "".join(map(str, stream(device, [0, 1, 2], gap_token={"bins": 1}, max_tokens=most))) == expected


def test_a_row_that_is_not_known_yet_has_no_say_in_a_gap_token(device):
    options = {"table": {"recorded": "recorded"}, "columns": {"recorded": [0, 50, 6]}}
    gap_token = {"min_gap": 5, "bins": 1}
    assert stream(device, [0, 3, 6], cutoff=20, gap_token=gap_token, **options) == ["a", 0, "c"]
    assert stream(device, [0, 3, 6], cutoff=60, gap_token=gap_token, **options) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropout": 1}, "dropout: should be less than 1"),
        ({"keep": "even"}, "a random window needs a size"),
        ({"gap_token": {}, "order": "descending"}, "gap_token: applies only to `events` in ascending"),
        ({"gap_token": {"min_gap": 5, "boundaries": [5]}}, "the first above `min_gap`"),
        ({"gap_token": {"boundaries": ["1h"]}}, "gap_token.boundaries: use plain numbers"),
        ({"append_mask": True, "max_events": 1}, "leaves no room"),
        ({"append_mask": True, "keep": "first"}, "must follow the newest event"),
        (
            {"gap_token": {}, "dropout": 0.1, "missing": "omit", "columns": {"code": ["a", None]}},
            "1 event would have no",
        ),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with refused(message):
        stream("cpu", [0, 1], **options)


def test_view_lengths_are_shares_or_events():
    with refused("in shares or in events, not both"):
        numbered(1, 1, "cpu", {"views": {"min_share": 0.5, "max_events": 3}})

"""Order bucketed batches so that the ranks of one step have equal work.

Bucketing makes batches of long histories and batches of short ones. Where a step has both, every rank waits for the one
with the long batch. So batches are sorted by length and grouped into *runs*, and it is the runs that are shuffled.
"""

import numpy as np

from eventbatch.backend.ragged import regroup, running_totals
from eventbatch.backend.randomness import order_of, random_words
from eventbatch.features.base import Sizing
from eventbatch.features.layouts import Rows
from eventbatch.load.plan import Plan


def even_out(plan: Plan, sizing: Sizing, run_size: int, budget: int | None, key: np.uint64 | None) -> Plan:
    """Return a plan of the same samples in as many batches, in which each `run_size` batches cost alike.

    With a `key`, the runs are shuffled. The few batches that fill no run come last.
    """
    if not len(plan):
        return plan
    by_cost = np.argsort(-_batch_costs(plan, sizing), kind="stable")
    run_count, left_over = divmod(len(plan), run_size)

    # The batches that are left over are neighbours too. Under `drop_last`, other ones are dropped in each epoch.
    words = None if key is None else random_words(key, run_count + 1)
    runs_before = run_count if words is None else int(words[-1] % np.uint64(run_count + 1))
    is_left_over = np.zeros(len(plan), np.bool_)
    is_left_over[runs_before * run_size :][:left_over] = True
    runs = by_cost[~is_left_over].reshape(run_count, run_size)
    if words is not None:
        runs = runs[order_of(words[:-1])]
    plan = plan.select(np.concatenate([runs.ravel(), by_cost[is_left_over]]))

    # Histories that were packed tightly into rows would not fit as well in another order.
    if run_size == 1 or (budget and isinstance(sizing.layout, Rows)):
        return plan
    dealt = _dealt(plan, sizing.lengths, run_size)
    return _within_budget(dealt, plan, sizing, run_size, budget) if budget else dealt


def _batch_costs(plan: Plan, sizing: Sizing) -> np.ndarray:
    """Attention costs the square of a history's length."""
    lengths = sizing.lengths[plan.rows[: plan.offsets[-1]]].astype(np.float64)
    return np.add.reduceat(lengths**2, plan.offsets[:-1])


def _dealt(plan: Plan, lengths: np.ndarray, run_size: int) -> Plan:
    """Deal each run's samples to its batches as cards are dealt, longest first, and back and forth.

    >>> dealt = _dealt(Plan(np.arange(4), np.array([0, 2, 4])), np.array([9, 8, 2, 1]), 2)
    >>> dealt.rows.tolist(), dealt.offsets.tolist()
    ([0, 3, 1, 2], [0, 2, 4])
    """
    first_batches = np.arange(0, len(plan), run_size)  # [runs]
    run_offsets = np.append(plan.offsets[first_batches], plan.offsets[-1])
    runs = np.arange(len(first_batches)).repeat(np.diff(run_offsets))  # [entries]
    rows = plan.rows[: plan.offsets[-1]]
    rows = rows[np.lexsort([-lengths[rows], runs])]

    hands = np.minimum(len(plan) - first_batches, run_size)[runs]  # [entries]
    turns, places = np.divmod(np.arange(len(rows)) - run_offsets[runs], hands)
    batches = first_batches[runs] + np.where(turns % 2 == 0, places, hands - 1 - places)
    return Plan(rows[np.argsort(batches, kind="stable")], running_totals(np.bincount(batches)))


def _within_budget(dealt: Plan, undealt: Plan, sizing: Sizing, run_size: int, budget: int) -> Plan:
    """Take each run as it was dealt, unless one of its batches would then be over the budget."""
    owned, _ = sizing.layout.place(sizing.lengths[dealt.rows], dealt.offsets)
    batch_slots = np.add.reduceat(owned, dealt.offsets[:-1])
    batches = np.arange(len(dealt))
    is_over = np.maximum.reduceat(batch_slots, batches[::run_size]) > budget  # [runs]

    both_offsets = np.concatenate([dealt.offsets[:-1], len(dealt.rows) + undealt.offsets])
    entries, offsets = regroup(both_offsets, batches + len(dealt) * is_over[batches // run_size])
    return Plan(np.concatenate([dealt.rows, undealt.rows])[entries], offsets)

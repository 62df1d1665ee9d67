"""A pass that needs its parent's threads raises an error in a forked process, and does not wait for them."""

import multiprocessing
import threading

import pytest

import eventbatch as eb
from eventbatch.load.assembler import Assembler
from tests.support.sharding import events, samples, spec_of
from tests.support.small_datasets import prepare_lengths, refused, rows_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FORKED = "began before the process forked.* Start a new loop"


def succeeds_in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


@pytest.mark.not_on_real_cupy
def test_a_prefetching_pass_is_refused_in_the_child_and_goes_on_in_the_parent(device):
    batches = iter(prepare_lengths([1] * 8, device).loader(batch_size=1, prefetch=2))
    next(batches)

    def go_on():
        with refused(FORKED):
            next(batches)

    assert succeeds_in_a_fork(go_on)
    assert rows_of(batches) == [[row] for row in range(1, 8)]


def test_a_fork_while_a_batch_is_being_made_gives_the_same_error_and_a_new_loop_works(monkeypatch):
    assemble, is_busy, may_finish = Assembler.tensors, threading.Event(), threading.Event()

    def pause_at_second(self, step):
        if step == 1 and not is_busy.is_set():
            is_busy.set()
            may_finish.wait()
        return assemble(self, step)

    monkeypatch.setattr(Assembler, "tensors", pause_at_second)
    loader = prepare_lengths([1] * 3, "cpu").loader(batch_size=1, prefetch=1)
    batches = iter(loader)
    next(batches)
    is_busy.wait()

    def start_again():
        with refused(FORKED):
            next(batches)
        assert rows_of(loader) == [[0], [1], [2]]

    succeeded = succeeds_in_a_fork(start_again)
    may_finish.set()
    assert succeeded


def test_a_pass_over_shards_is_refused_in_the_child(tmp_path):
    given = {"tables": {"events": events(500, 60)}, "samples": samples(60, 60)}
    data = eb.prepare(spec_of(), device="cpu", cache=tmp_path, memory_limit="30KB", **given)
    loader = data.loader(batch_size=1, in_order=False)
    batches = iter(loader)
    next(batches)

    def start_again():
        with refused(FORKED):
            list(batches)
        assert len(list(loader)) == 60

    assert succeeds_in_a_fork(start_again)


def test_a_pass_with_no_thread_goes_on_in_the_child():
    batches = iter(prepare_lengths([1] * 3, "cpu").loader(batch_size=1))
    next(batches)

    def go_on():
        assert rows_of(batches) == [[1], [2]]

    assert succeeds_in_a_fork(go_on)

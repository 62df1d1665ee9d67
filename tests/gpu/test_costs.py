"""What a batch costs on the device, as the emulator counts it."""

import gc

import pytest

import eventbatch as eb
from benches.shapes import variants
from benches.workload import write_workload
from eventbatch.gpu.emulator import cupy, torch_cuda
from eventbatch.gpu.emulator.machine import MACHINE, Counts
from tests.helpers import masked, prepare_lengths


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    write_workload(folder, scale=0.02)
    return folder / "bank.yaml"


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 256},
        {"batch_size": 256, "layouts": {"history": "packed"}},
        {"max_tokens": 32768, "bucket": True, "prefetch": 2},
        {"max_tokens": 32768, "layouts": {"history": {"kind": "rows", "width": 1024}}},
    ],
)
def test_a_steady_batch_of_bank_is_two_launches_with_no_copy_or_synchronisation(bank, options):
    batches = iter(eb.prepare(bank, device="emulated").loader(shuffle=True, **options))
    next(batches)
    for _ in range(4):
        with torch_cuda.watch() as counts:
            next(batches)
        assert counts == Counts(launches=2, copies=0, synchronisations=0)


def test_a_steady_nested_batch_with_times_and_three_draws_is_three_launches(bank):
    batches = iter(eb.prepare(variants(bank.parent)["nested"], device="emulated").loader(batch_size=64, shuffle=True))
    next(batches)
    with torch_cuda.watch() as counts:
        batch = next(batches)
    assert counts == Counts(launches=3, copies=0, synchronisations=0)
    assert list(batch.inputs["history"]["events"]["values"]) == ["age", "hour", "weekday", "day"]


def test_no_column_of_events_goes_through_the_host(bank, monkeypatch):
    eb.prepare(bank, device="emulated")
    sizes, download, upload = [], cupy.asnumpy, cupy.ndarray.set
    monkeypatch.setattr(cupy, "asnumpy", lambda array: sizes.append(array.size) or download(array))
    monkeypatch.setattr(cupy.ndarray, "set", lambda array, host: sizes.append(host.size) or upload(array, host))
    eb.prepare(bank, device="emulated")
    # Only dictionaries and samples cross. The smallest table has 10,000 rows, and the largest 60,000.
    assert 0 < max(sizes) < 10_000


def test_prepare_keeps_only_the_store_and_close_frees_that():
    gc.collect()
    gc.disable()
    try:
        before = MACHINE.bytes_in_use()
        data = prepare_lengths([500] * 4, "emulated", target=masked())
        assert MACHINE.bytes_in_use() - before == data.nbytes == 2000 * 4 + 4 * 5 * 8
        loader = data.loader(batch_size=2)
        assert sum(1 for _ in loader) == 2
        data.close()
        assert MACHINE.bytes_in_use() == before
    finally:
        gc.enable()

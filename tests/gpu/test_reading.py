"""The cuDF route and the Arrow route give the same store."""

import copy

import pytest

import eventbatch as eb
from eventbatch import devices
from eventbatch.gpu.backend import GpuBackend
from eventbatch.gpu.emulator import cudf as emulated_cudf
from eventbatch.gpu.emulator import emulated_runtime
from eventbatch.gpu.runtime import cuda_runtime
from tests.support.backend_agreement import assert_backends_agree
from tests.support.four_events import EVENTS, EXPECTED, SPEC, values, write
from tests.support.random_cases import random_case
from tests.support.small_datasets import plain, whole


@pytest.fixture
def runtime(gpu, monkeypatch):
    """A runtime of the test's own, which `prepare` then uses."""
    own = copy.copy(cuda_runtime(None) if gpu == "cuda" else emulated_runtime())
    monkeypatch.setattr(devices, "_gpu_backend", lambda _: GpuBackend(own))
    return own


@pytest.fixture
def cudf(runtime):
    return runtime.cudf or pytest.skip("no cuDF")


@pytest.mark.parametrize("seed", range(3))
def test_cupy_alone_gives_the_same_store_and_batches(gpu, runtime, tmp_path, seed):
    runtime.cudf = None
    assert_backends_agree(random_case(seed), gpu, tmp_path)


@pytest.mark.filterwarnings("error")
def test_cudf_reads_parquet_and_frames_without_arrow(gpu, cudf, tmp_path, monkeypatch):
    frame = cudf.DataFrame.from_arrow(EVENTS.set_column(2, "shop", EVENTS["shop"].dictionary_encode()))
    assert values(frame, "cpu") == EXPECTED
    monkeypatch.delattr("eventbatch.read.parquet.ParquetFragment.tables")
    monkeypatch.setattr("eventbatch.read.frames._CudfFrame.tables", None)
    monkeypatch.setattr("eventbatch.read.fragments.Fragment.tables", None)
    assert values(frame, gpu) == values(write(EVENTS, tmp_path / "[e].parquet"), gpu) == EXPECTED


def test_a_cudf_that_fails_its_check_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_backend", GpuBackend)
    monkeypatch.setattr(emulated_cudf.Series, "fillna", lambda series, value: series.astype("float64"))
    with pytest.warns(UserWarning, match="cuDF failed its check"):
        data = eb.prepare(SPEC, tables={"events": write(EVENTS, tmp_path / "e.parquet")}, device="emulated")
    assert plain(whole(data).inputs["history"]["values"]) == EXPECTED

"""Check the GPU backend on a real GPU, and write the record.

    python -m benches.gpu_check --out FOLDER

The steps run in this order, and those on one line run side by side:

    smoke, cold-start            small workloads beside the CPU backend; the first batch of a new process
    timings                      see `benches.gpu_timings`
    tests, memcheck, racecheck   every test that takes a device; compute-sanitizer on the kernels

Each step has a deadline. The record is rewritten after every test and figure, and says which steps were not run or
were cut short. If most of the smoke test fails, the later steps are not run.

With no GPU the steps run on the emulator, but for cold-start and racecheck, and memcheck uses ASan and UBSan. That
keeps the command working and checks the kernels' memory accesses, but its timings mean nothing and are not recorded.

It needs these libraries, with what they require: torch, CuPy, NumPy, pyarrow, pydantic, PyYAML, safetensors,
sqlglot, tokenizers, typer, rich, pytest, tzdata. Tests that need another are skipped or left out, and counted. It needs
neither an installed eventbatch nor a network. `make gpu-wheels` downloads what a CUDA image is likely to lack.
"""

import argparse
import ctypes
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benches.checking.record import EMULATOR, Record, Result
from benches.checking.running import Step, run_side_by_side
from benches.checking.steps import STAGES, emulated_steps, gpu_steps

RECORD = Path(__file__).with_name("gpu_record.json")
STEPS = [name for stage in STAGES for name in stage]
GPU_SECONDS = 8 * 60
# A busy host must not fail the emulated run.
EMULATED_SECONDS = 28 * 60


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="where to write gpu_record.json and gpu_check.log")
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE",
        help="where to write the record; on a GPU and with no --out, benches/gpu_record.json by default",
    )
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="run only these")
    parser.add_argument("--seconds", type=float, help=f"the time for all steps; on a GPU, {GPU_SECONDS} by default")
    parser.add_argument("--match", default="", help="in the step `tests`, run only those that match, as by pytest -k")
    options = parser.parse_args(arguments)
    if options.seconds is not None and not options.seconds > 0:
        parser.error("--seconds must be above 0")
    return options


def gpu_name() -> str | None:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        # With no driver there is no need to wait for torch's import.
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def open_record(options: argparse.Namespace, gpu: str | None) -> Record:
    paths, log = [], None
    if options.out:
        paths.append(options.out / RECORD.name)
        log = options.out / "gpu_check.log"
    if options.record:
        paths.append(options.record)
    if gpu and not paths:
        paths.append(RECORD)
    record = Record(gpu or EMULATOR, STEPS, paths, log)
    for name, result in record.results.items():
        result.note = "the check ended before it" if name in options.steps else "it was not chosen"
    return record


def is_hopeless(smoke: Result) -> bool:
    """One broken kind of input leaves much to learn from the other steps, and a broken backend does not."""
    return len(smoke.failed) > smoke.passed


def run_stages(steps: Sequence[Step], record: Record, scratch: Path, deadline: float) -> None:
    smoke = record.results["smoke"]
    for stage in STAGES:
        ready = []
        for step in steps:
            if step.name not in stage:
                continue
            result = record.results[step.name]
            if step.obstacle:
                result.note = step.obstacle
            elif is_hopeless(smoke):
                result.note = "the smoke test failed"
            elif time.monotonic() >= deadline:
                result.note = "no time was left"
            else:
                ready.append(step)
        run_side_by_side(ready, record, scratch, deadline)


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 if every chosen step that this machine can run has passed."""
    began = time.monotonic()
    options = parse_arguments(arguments)
    gpu = gpu_name()
    seconds = options.seconds or (GPU_SECONDS if gpu else EMULATED_SECONDS)
    record = open_record(options, gpu)
    record.log(f"Checking on {gpu or 'the emulator: these are no GPU results'}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        steps = gpu_steps(scratch, options.match) if gpu else emulated_steps(options.match)
        chosen = [step for step in steps if step.name in options.steps]
        try:
            run_stages(chosen, record, scratch, began + seconds)
        finally:
            if options.match:
                tests = record.results["tests"]
                tests.note = f"{tests.note} (only some tests were chosen)".strip()
            record.write()
            record.log(record.table())
    statuses = {record.results[step.name].status for step in chosen if not step.obstacle}
    return 0 if statuses == {"passed"} else 1


if __name__ == "__main__":
    # The workers have their own process groups, so a signal to this one would leave them running.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    sys.exit(main())

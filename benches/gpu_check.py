"""Check the GPU backend on a real GPU, and write the record.

    python -m benches.gpu_check

It runs the backend tests, the stream tests and compute-sanitizer side by side, stops them after seven minutes, and
then takes the timings. With no GPU the same steps run on the emulator, under ASan and UBSan in place of
compute-sanitizer. That keeps the command working and checks the kernels' memory accesses, but its timings mean
nothing and are not recorded.

It needs torch, CuPy, pyarrow, pydantic, PyYAML, safetensors, tokenizers, typer, rich, pytest and a time zone
database. torch brings filelock and fsspec. It needs neither an installed eventbatch nor a network.
"""

import argparse
import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

import torch

from benches.gpu_timings import measure
from eventbatch.gpu import program

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "benches" / "gpu_record.json"
TIME_LIMIT = 7 * 60
# CuPy compiles a kernel on the host for each new operation and dtype, so the tests mostly wait for a core.
MOST_PARTS = 8
KERNEL_TESTS = "tests/gpu/test_kernels.py"
STREAM_TESTS = "tests/gpu/test_streams.py"
# These need libraries that a GPU machine may lack, and have next to nothing that runs on a device.
HOST_TESTS = ("tests/test_training.py", "tests/test_cli.py", "tests/test_docs.py", "tests/test_packaging.py")


def backend_hash() -> str:
    """Hash `gpu/`, so that a record says which code it is about."""
    digest = hashlib.sha256()
    for path in sorted((ROOT / "gpu").rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh", ".h"):
            digest.update(path.relative_to(ROOT).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def host_sanitizer_environment() -> dict[str, str]:
    """Preload ASan, which makes the emulator build its kernels with ASan and UBSan."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return os.environ | {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}


def run_tests(command: list[str], deadline: float, environment: dict[str, str] | None = None) -> dict[str, object]:
    try:
        finished = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=deadline - time.monotonic()
        )
    except (subprocess.TimeoutExpired, FileNotFoundError) as error:
        print((getattr(error, "stdout", None) or b"")[-8000:].decode(errors="replace"))
        return {"ok": False, "summary": f"{Path(command[0]).name}: {type(error).__name__}"}
    summaries = re.findall(r"^\d+ (?:passed|failed).*", finished.stdout, re.MULTILINE)
    is_ok = finished.returncode == 0 and bool(summaries)
    if not is_ok:
        print(finished.stdout[-8000:], finished.stderr[-4000:], sep="\n")
    return {"ok": is_ok, "summary": summaries[-1] if summaries else f"exit status {finished.returncode}"}


def sanitize(device: str, pytest: list[str], deadline: float) -> dict[str, object]:
    # Capturing would lose the report of a process that aborts.
    files = [KERNEL_TESTS, *(f"tests/test_{name}.py" for name in ("oracle", "loader", "graphs", "ranking"))]
    tests = [*pytest, "--capture=no", *files, "-k", "oracle_says or launch or neighbour or crowded or outlive"]
    if device == "emulated":
        if sys.platform != "linux":
            return {"ok": True, "summary": "not run: ASan is preloaded on Linux only"}
        return run_tests(tests, deadline, host_sanitizer_environment() | {"ORACLE_SEEDS": "6"})
    tool = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    flags = ["--tool=memcheck", "--error-exitcode=1", "--report-api-errors=no"]
    flags += ["--kernel-name", "regex=(" + "|".join(program.kernel_names(program.source())) + ")"]
    # With torch's cache on, a stray access would land inside a larger allocation and pass.
    return run_tests([tool, *flags, *tests], deadline, os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"})


def report(name: str, step: Callable[[], dict[str, object]]) -> dict[str, object]:
    result = step()
    print(f"{name}: {'ok' if result['ok'] else 'FAILED'}, {result['summary']}", flush=True)
    return result


def library_versions() -> dict[str, str]:
    installed = importlib.metadata.packages_distributions()
    names = (name for module in ("torch", "cupy", "cudf", "numpy", "pyarrow") for name in installed.get(module, []))
    return {name: importlib.metadata.version(name) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", type=Path, help="where to write; on a GPU, benches/gpu_record.json by default")
    path = parser.parse_args().record
    is_real = torch.cuda.is_available()
    # Only time on a GPU is scarce, and a busy host must not fail the emulated run.
    deadline = time.monotonic() + TIME_LIMIT * (1 if is_real else 4)
    device = "cuda" if is_real else "emulated"
    print(f"Checking on {torch.cuda.get_device_name() if is_real else 'the emulator: these are no GPU results'}.")

    # The tests need no plugin, and a GPU image may carry many.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", f"--device={device}"]
    ignored = [f"--ignore={tests}" for tests in (STREAM_TESTS, *HOST_TESTS)]
    # The whole suite has its own emulated run, so there a few tests show that the step works.
    backend_tests = ["tests", "--continue-on-collection-errors", *ignored] if is_real else ["tests/test_histories.py"]
    parts = max(1, min((os.cpu_count() or 1) - 2, MOST_PARTS)) if is_real else 1
    steps = {
        "sanitizer": partial(sanitize, device, pytest, deadline),
        "stream tests": partial(run_tests, [*pytest, STREAM_TESTS], deadline),
    }
    for part in range(1, parts + 1):
        command = [*pytest, *backend_tests, f"--part={part}/{parts}"]
        steps[f"backend tests {part}/{parts}"] = partial(run_tests, command, deadline)
    with ThreadPoolExecutor(len(steps)) as threads:
        results = dict(zip(steps, threads.map(report, steps, steps.values()), strict=True))
    results["timings"] = report("timings", partial(time_backend, device))

    record = {
        "device": torch.cuda.get_device_name() if is_real else "emulator",
        "date": date.today().isoformat(),
        "gpu_sha256": backend_hash(),
        "libraries": library_versions(),
        "steps": results,
    }
    if path := path or (RECORD if is_real else None):
        path.write_text(json.dumps(record, indent=2) + "\n")
        print(f"Wrote {path}.")
    sys.exit(0 if all(result["ok"] for result in results.values()) else 1)


def time_backend(device: str) -> dict[str, object]:
    try:
        figures = measure(device, scale=1 if device == "cuda" else 0.005)
    except Exception as error:
        traceback.print_exc()
        return {"ok": False, "summary": type(error).__name__}
    if device != "cuda":
        return {"ok": True, "summary": f"{len(figures)} figures taken, and discarded as emulated"}
    return {"ok": True, "summary": {name: float(f"{value:.3g}") for name, value in figures.items()}}


if __name__ == "__main__":
    main()

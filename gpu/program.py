"""The CUDA source, and how to compile it."""

import re
from pathlib import Path

OPTIONS = ("--std=c++17", "--fmad=false")


def source() -> str:
    """Join the files, headers first. CuPy's cache is keyed on this text, and would miss a change to an include."""
    folder = Path(__file__).with_name("kernels")
    files = [*sorted(folder.glob("*.cuh")), *sorted(folder.glob("*.cu"))]
    return "".join(f'#line 1 "{file.name}"\n{file.read_text(encoding="utf-8")}' for file in files)


def kernel_names(code: str) -> tuple[str, ...]:
    return tuple(re.findall(r"^__global__ void (\w+)", code, re.MULTILINE))

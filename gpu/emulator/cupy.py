"""The part of CuPy that eventbatch may use. `tests/real_cupy` runs the same calls on the real one.

`bincount` is left out because its scratch can take gigabytes: use `Backend.find_offsets`.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from eventbatch.gpu.emulator import cupy_cuda as cuda
from eventbatch.gpu.emulator.array import DeviceArray, allocate, flushed, launch, operand, wait
from eventbatch.gpu.emulator.kernels import RawModule
from eventbatch.gpu.emulator.machine import MACHINE, EmulatorError, poisoned

ndarray = DeviceArray

__all__ = ["RawModule", "cuda"]


def asnumpy(a: DeviceArray) -> np.ndarray:
    values = np.array(operand(a))
    MACHINE.counts.copies += 1
    wait()
    return values


def from_dlpack(array: torch.Tensor) -> DeviceArray:
    buffer = MACHINE.buffer_at(array.data_ptr())
    if buffer is None:
        raise EmulatorError("the tensor is not on the device")
    return DeviceArray(array.numpy(), buffer)


def copyto(dst: DeviceArray, src: DeviceArray) -> None:
    dst[:] = src


def empty(shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
    return allocate(poisoned(shape, dtype))


def zeros(shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
    return full(shape, 0, dtype)


def full(shape: int | tuple[int, ...], fill_value: Any, dtype: Any) -> DeviceArray:
    return launch(lambda value: np.full(shape, value, dtype), fill_value)


def arange(start: int, *, dtype: Any = None) -> DeviceArray:
    return launch(lambda: np.arange(start, dtype=dtype))


def ascontiguousarray(a: DeviceArray) -> DeviceArray:
    return a if a.memory.flags.c_contiguous else launch(np.copy, a)


def _one_dtype(*arrays: DeviceArray) -> None:
    if len({array.dtype for array in arrays}) > 1:
        raise EmulatorError(f"mixed dtypes would be converted silently: {[str(array.dtype) for array in arrays]}")


def concatenate(tup: Sequence[DeviceArray]) -> DeviceArray:
    _one_dtype(*tup)
    return launch(lambda *parts: np.concatenate(parts), *tup)


def stack(tup: Sequence[DeviceArray], axis: int) -> DeviceArray:
    _one_dtype(*tup)
    return launch(lambda *parts: np.stack(parts, axis), *tup)


def take(a: DeviceArray, indices: DeviceArray, axis: int) -> DeviceArray:
    if axis != 0:
        raise EmulatorError("only rows can be taken")
    return a[indices]


def repeat(a: DeviceArray, repeats: DeviceArray) -> DeviceArray:
    wait()
    return launch(np.repeat, a, repeats)


def where(condition: DeviceArray, x: Any, y: Any) -> DeviceArray:
    chosen = launch(np.where, condition, x, y)
    if chosen.dtype.kind in "iu":
        limits = np.iinfo(chosen.dtype)
        if any(type(value) is int and not limits.min <= value <= limits.max for value in (x, y)):
            raise EmulatorError(f"a number does not fit {chosen.dtype}: NumPy may wrap it around, and CuPy refuses")
    return chosen


def minimum(x1: DeviceArray, x2: Any) -> DeviceArray:
    return launch(np.minimum, x1, x2)


def maximum(x1: DeviceArray, x2: Any) -> DeviceArray:
    return launch(np.maximum, x1, x2)


def _into(out: DeviceArray | None, result: DeviceArray) -> DeviceArray:
    if out is None:
        return result
    if (out.dtype, out.shape) != (result.dtype, result.shape):
        raise EmulatorError(f"a result of {result.dtype} {result.shape} does not fit `out`, {out.dtype} {out.shape}")
    out[:] = result
    return out


def add(x1: DeviceArray, x2: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, operator.add(x1, x2))


def subtract(x1: DeviceArray, x2: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, operator.sub(x1, x2))


def multiply(x1: DeviceArray, x2: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, operator.mul(x1, x2))


def true_divide(x1: DeviceArray, x2: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, operator.truediv(x1, x2))


def floor(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, launch(np.floor, x))


def ceil(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, launch(np.ceil, x))


def trunc(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, launch(np.trunc, x))


def fmod(x1: DeviceArray, x2: DeviceArray) -> DeviceArray:
    if x1.dtype.kind != "f":
        raise EmulatorError("CuPy takes the fmod of integers by way of floats, which rounds them")
    return launch(np.fmod, x1, x2)


def copysign(x1: float, x2: DeviceArray) -> DeviceArray:
    return launch(np.copysign, x1, x2)


def rint(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, launch(np.rint, x))


def sqrt(x: DeviceArray) -> DeviceArray:
    return launch(np.sqrt, x)


def absolute(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return _into(out, launch(np.absolute, x))


def isnan(x: DeviceArray) -> DeviceArray:
    return launch(np.isnan, x)


def isfinite(x: DeviceArray) -> DeviceArray:
    return launch(np.isfinite, x)


def cumsum(a: DeviceArray) -> DeviceArray:
    return launch(np.cumsum, a)


def flatnonzero(a: DeviceArray) -> DeviceArray:
    wait()
    return launch(np.flatnonzero, a)


def sort(a: DeviceArray) -> DeviceArray:
    return launch(lambda values: np.sort(flushed(values)), a)


def argsort(a: DeviceArray) -> DeviceArray:
    return launch(lambda values: np.argsort(flushed(values), kind="stable"), a)


def searchsorted(a: DeviceArray, v: DeviceArray, side: Any = "left") -> DeviceArray:
    _one_dtype(a, v)
    return launch(lambda edges, values: np.searchsorted(flushed(edges), flushed(values), side), a, v)


def unique(ar: DeviceArray, *, return_inverse: bool) -> tuple[DeviceArray, DeviceArray]:
    if not return_inverse:
        raise EmulatorError("unique is offered with its inverse only")
    wait()
    distinct, inverse = np.unique(flushed(operand(ar)), return_inverse=True)
    return launch(lambda: distinct), launch(lambda: inverse)

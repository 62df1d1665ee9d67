"""Check a kernel's arguments against its C++ signature, which CuPy does not do."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from eventbatch.gpu.emulator.array import DeviceArray
from eventbatch.gpu.emulator.machine import MACHINE, Buffer, EmulatorError


@dataclass(frozen=True)
class Parameter:
    """A parameter or a struct's member, as `host.h` describes it."""

    offset: int
    count: int
    size: int
    form: str
    element: str | list[Parameter]

    @classmethod
    def parse(cls, described: list[Any]) -> list[Parameter]:
        return [
            cls(offset, count, size, form, element if isinstance(element, str) else cls.parse(element))
            for offset, count, size, form, element in described[:-1]
        ]


def check_argument(argument: object, parameter: Parameter, where: str) -> np.ndarray:
    """Return the bytes that CuPy would pass, if they suit the parameter."""
    if isinstance(argument, DeviceArray):
        if parameter.form == "value" or not argument.memory.flags.c_contiguous:
            raise EmulatorError(f"{where}: an array must be contiguous, and go to a pointer")
        _check_memory(argument.buffer, argument.dtype, parameter, where)
        return np.array(argument.memory.ctypes.data, np.uint64)

    cell = np.asarray(argument)
    if isinstance(parameter.element, list) and parameter.form == "value":
        if cell.size != 1 or cell.nbytes != parameter.size:
            raise EmulatorError(f"{where}: the struct takes {parameter.size} bytes, not {cell.size} x {cell.itemsize}")
        _check_members(cell.tobytes(), parameter.element, where)
    elif parameter.form != "value" and type(argument) is int:
        _check_pointer(argument, parameter, where)
    elif parameter.form != "value" or cell.ndim or cell.dtype != parameter.element:
        raise EmulatorError(f"{where}: wants {parameter.form} {parameter.element}, got {argument!r:.60}")
    return cell


def _check_members(struct: bytes, members: list[Parameter], where: str) -> None:
    for member in members:
        if member.form != "value":
            for address in np.frombuffer(struct, np.uint64, member.count, member.offset).tolist():
                _check_pointer(address, member, f"{where}, byte {member.offset}")


def _check_table(address: int, buffer: Buffer, members: list[Parameter], where: str) -> None:
    """Check each struct of an array of them in device memory."""
    size = members[-1].offset + members[-1].count * members[-1].size
    if buffer.size % size or (address - buffer.address) % size:
        raise EmulatorError(f"{where}: does not point to structs of {size} bytes")
    MACHINE.use(buffer, MACHINE.current.cupy, writing=False)
    for start in range(address, buffer.address + buffer.size, size):
        _check_members(ctypes.string_at(start, size), members, where)


def _check_pointer(address: int, parameter: Parameter, where: str) -> None:
    if not address:
        return
    buffer = MACHINE.buffer_at(address)
    if buffer is None:
        raise EmulatorError(f"{where}: points to no live device memory")
    if (address - buffer.address) % buffer.dtype.itemsize:
        raise EmulatorError(f"{where}: is misaligned")
    if isinstance(parameter.element, list):
        _check_table(address, buffer, parameter.element, where)
    else:
        _check_memory(buffer, buffer.dtype, parameter, where)


def _check_memory(buffer: Buffer, dtype: np.dtype, parameter: Parameter, where: str) -> None:
    if parameter.element != "any" and dtype != parameter.element:
        raise EmulatorError(f"{where}: wants a pointer to {parameter.element}, got one to {dtype}")
    MACHINE.use(buffer, MACHINE.current.cupy, writing=parameter.form == "out")

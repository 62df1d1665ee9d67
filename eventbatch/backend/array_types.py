"""The types of device arrays, and the array functions that shared code may call.

A backend has two kinds of array. A *working* array is NumPy's or CuPy's. Code computes with it, and it lives no longer
than its workspace. A *persistent* array outlives the workspace: on a GPU it is a torch tensor. `backend.persist` makes
one from a working array, and `backend.as_working` goes the other way.

A host array is annotated `np.ndarray`.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

ON_DEVICE = "on the device"
"""Marks the annotations by which `device_tree.py` finds the device arrays among a dataclass's fields."""

Array: TypeAlias = Annotated[NDArray[Any], ON_DEVICE]
"""A working array. CuPy's has the interface of NumPy's, so NumPy's annotations check both."""


class _Persistent(Protocol):
    """What shared code may ask of a persistent array. Only its backend may look inside."""

    @property
    def nbytes(self) -> int: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self: ...

    def _is_persistent(self) -> None:
        """No array has this method. It keeps the type checker from taking a working array for a persistent one."""


PersistentArray: TypeAlias = Annotated[_Persistent, ON_DEVICE]
"""An array that outlives the workspace."""

StoredArray: TypeAlias = Array | PersistentArray
"""A field of a store: a working array while the store is being built, and a persistent one afterwards.

To compute with one, call `backend.as_working`. To read it on the host, call `backend.fetch`. Both take either kind.
"""

Scalar: TypeAlias = int | float | np.generic
Shape: TypeAlias = int | tuple[int, ...]


class ArrayModule(Protocol):
    """The functions of NumPy and CuPy that shared code may call, as `backend.xp`.

    They take working arrays only. To use another, add it here and to `gpu/emulator/cupy.py`.
    """

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array: ...

    def zeros(self, shape: Shape, dtype: DTypeLike) -> Array: ...

    def full(self, shape: Shape, fill_value: Scalar, dtype: DTypeLike) -> Array: ...

    def arange(self, stop: int, /, *, dtype: DTypeLike | None = None) -> Array: ...

    def concatenate(self, arrays: Sequence[Array], /) -> Array: ...

    def stack(self, arrays: Sequence[Array], /, axis: int) -> Array: ...

    def take(self, values: Array, indices: Array, /, axis: int) -> Array: ...

    def repeat(self, values: Array, repeats: Array, /) -> Array: ...

    def where(self, condition: Array, if_true: Array | Scalar, if_false: Array | Scalar, /) -> Array: ...

    def minimum(self, values: Array, others: Array | Scalar, /) -> Array: ...

    def maximum(self, values: Array, others: Array | Scalar, /) -> Array: ...

    def add(self, values: Array, others: Array, /, out: Array | None = None) -> Array: ...

    def subtract(self, values: Array, others: Array, /, out: Array | None = None) -> Array: ...

    def multiply(self, values: Array, others: Array, /, out: Array | None = None) -> Array: ...

    def true_divide(self, values: Array, others: Array, /, out: Array | None = None) -> Array: ...

    def floor(self, values: Array, /, out: Array | None = None) -> Array: ...

    def ceil(self, values: Array, /, out: Array | None = None) -> Array: ...

    def trunc(self, values: Array, /, out: Array | None = None) -> Array: ...

    def fmod(self, values: Array, divisors: Array, /) -> Array: ...

    def copysign(self, magnitude: float, signs: Array, /) -> Array: ...

    def rint(self, values: Array, /, out: Array | None = None) -> Array: ...

    def sqrt(self, values: Array, /) -> Array: ...

    def absolute(self, values: Array, /, out: Array | None = None) -> Array: ...

    def isnan(self, values: Array, /) -> Array: ...

    def isfinite(self, values: Array, /) -> Array: ...

    def cumsum(self, values: Array, /) -> Array: ...

    def flatnonzero(self, flags: Array, /) -> Array: ...

    def sort(self, values: Array, /) -> Array: ...

    def argsort(self, values: Array, /) -> Array: ...

    def searchsorted(self, ordered: Array, values: Array, /, side: Literal["left", "right"] = "left") -> Array: ...

    def unique(self, values: Array, /, *, return_inverse: Literal[True]) -> tuple[Array, Array]: ...

"""Give freed memory back to the system.

Arrow and NumPy have an allocator each, and each keeps what was freed for its own next use. Steps that use one follow
steps that use the other, so a process would otherwise hold the largest need of both at once.
"""

import ctypes
import sys

import pyarrow as pa

_WORTH_RELEASING = 2**22

# NumPy uses the C library's heap. `pa.system_memory_pool().release_unused()` does not trim that, but the default pool.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory(used: float) -> None:
    """Call this between two steps, of which the first has `used` about this many bytes."""
    if used <= _WORTH_RELEASING:
        return
    pa.default_memory_pool().release_unused()
    if _trim_heap is not None:
        _trim_heap(ctypes.c_size_t(0))

"""Give freed memory back to the system.

Arrow and NumPy have an allocator each, and each keeps what was freed for its own next use. Steps that use one follow
steps that use the other, so a process would otherwise hold the largest need of both at once.
"""

import pyarrow as pa

_WORTH_RELEASING = 2**22


def release_freed_memory(used: float) -> None:
    """Call this between two steps, of which the first has `used` about this many bytes."""
    if used > _WORTH_RELEASING:
        pa.default_memory_pool().release_unused()
        # This pool is the C library's heap, which NumPy uses.
        pa.system_memory_pool().release_unused()

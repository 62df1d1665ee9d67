"""Assemble the columns that have one value for each sample, many in each launch."""

from collections.abc import Sequence

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.sources import Stored
from eventbatch.backend.stores import Entries, StoredColumn
from eventbatch.backend.tracks import Output
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.sources import Outputs
from eventbatch.gpu.structs import pointer


def gather_samples(runtime: Runtime, columns: Sequence[StoredColumn], entries: Entries) -> Gather:
    outputs = Outputs(runtime.device, [Output(c.address, Stored(c.data), c.dtype) for c in columns])
    launch = Launcher(runtime, [entries.rows, outputs.table, *(column.data for column in columns)])
    rows = pointer(entries.rows)

    def gather(step: int) -> Tensors:
        first = entries.edges[step]
        count = entries.edges[step + 1] - first
        tensors: Tensors = {}
        outputs.allocate((count,), tensors)
        for struct in outputs.structs:
            launch("gather_samples_kernel", blocks_for(count), rows + WORD * first, count, struct.packed)
        return tensors

    return gather

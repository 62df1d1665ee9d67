"""Assemble the columns that have one value for each sample, many in each launch."""

from collections.abc import Sequence

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.sources import Stored
from eventbatch.backend.stores import Entries, StoredColumn
from eventbatch.backend.tracks import Output
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, pointer
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.sources import Outputs


def gather_samples(runtime: Runtime, columns: Sequence[StoredColumn], entries: Entries) -> Gather:
    outputs = Outputs(runtime.device, [Output(c.address, Stored(c.data), c.dtype) for c in columns])
    launch = Launcher(runtime, [entries.rows, outputs.table, *(column.data for column in columns)])
    rows = pointer(entries.rows)

    def gather(step: int) -> Tensors:
        first, last = entries.edges[step : step + 2]
        tensors: Tensors = {}
        for struct in outputs.allocate((last - first,), tensors):
            launch("gather_samples_kernel", blocks_for(last - first), rows + WORD * first, last - first, struct)
        return tensors

    return gather

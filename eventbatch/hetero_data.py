"""Hand a graph to PyTorch Geometric."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eventbatch.errors import EventbatchError, choices
from eventbatch.spec import Graph

if TYPE_CHECKING:
    from eventbatch.batch import Batch
    from eventbatch.spec import Spec

_RENAMED = {"values": "features", "sample": "batch"}
"""PyG's stores have a method `values`, and its pooling goes by `batch`."""


def to_hetero_data(batch: Batch, spec: Spec, name: str | None = None) -> Any:
    """Return a graph input as PyG's `HeteroData`, which shares its nodes' tensors. Nothing synchronises.

    A table's nodes keep their keys, but `values` is called `features`, and `sample` is called `batch`. A link gives the
    edge types `(table, link, target)` and `(target, rev_link, table)`.

    Args:
        batch: From a loader.
        spec: The dataset's `.spec`.
        name: The input, where several are graphs.
    """
    try:
        from torch_geometric.data import HeteroData
    except ImportError as error:
        raise EventbatchError(f"PyG did not import ({error}). Install torch-geometric.") from error
    graphs = {each: part for each, part in spec.inputs.items() if isinstance(part, Graph)}
    name = next(iter(graphs)) if name is None and len(graphs) == 1 else name
    if name not in graphs or name not in batch.inputs:
        raise EventbatchError(f"name: say which of the batch's `graph` inputs to convert {choices(name, graphs)}")

    graph, data = batch.inputs[name], HeteroData()
    for table, nodes in graph["nodes"].items():
        data[table].num_nodes = len(nodes["sample"])
        for key, tensors in nodes.items():
            data[table][_RENAMED.get(key, key)] = tensors
        for link, declared in spec.tables[table].links.items():
            if (edges := graph.get("edges", {}).get(f"{table}.{link}")) is not None:
                data[table, link, declared.table].edge_index = edges
                data[declared.table, f"rev_{link}", table].edge_index = edges.flip(0)
    data[graphs[name].root].batch_size = len(batch.metadata["sample_index"])
    return data

"""Convert a batch's `graph` input for PyTorch Geometric (PyG)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eventbatch.errors import EventbatchError, choices
from eventbatch.spec import Graph

if TYPE_CHECKING:
    from eventbatch.batch import Batch
    from eventbatch.spec import Spec

_PYG_KEYS = {"values": "features", "sample": "batch"}
"""The keys that PyG needs under other names: its stores have a method `values`, and its pooling reads `batch`."""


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
        raise EventbatchError(f"PyG did not import ({error}). Install eventbatch[pyg].") from error

    graph_inputs = {key: options for key, options in spec.inputs.items() if isinstance(options, Graph)}
    if name is None and len(graph_inputs) == 1:
        (name,) = graph_inputs
    if name not in graph_inputs or name not in batch.inputs:
        raise EventbatchError(f"name: say which of the batch's `graph` inputs to convert {choices(name, graph_inputs)}")

    graph = batch.inputs[name]
    edges_by_link = graph.get("edges", {})
    data = HeteroData()
    for table, nodes in graph["nodes"].items():
        data[table].num_nodes = len(nodes["sample"])
        for key, tensors in nodes.items():
            data[table][_PYG_KEYS.get(key, key)] = tensors
        for link_name, link in spec.tables[table].links.items():
            edge_index = edges_by_link.get(f"{table}.{link_name}")  # [2, edges]
            if edge_index is not None:
                data[table, link_name, link.table].edge_index = edge_index
                data[link.table, f"rev_{link_name}", table].edge_index = edge_index.flip(0)

    root_table = graph_inputs[name].root
    data[root_table].batch_size = len(batch.metadata["sample_index"])
    return data

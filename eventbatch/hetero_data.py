"""Graph inputs for PyTorch Geometric."""

from eventbatch.integrations.hetero_data import to_hetero_data

__all__ = ["to_hetero_data"]

"""Masks and arguments that keep a batch's samples apart in torch's attention functions."""

from eventbatch.integrations.attention import block_mask, jagged, varlen_arguments

__all__ = ["block_mask", "jagged", "varlen_arguments"]

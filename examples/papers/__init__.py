"""Sequence models as their papers train and evaluate them. Each is a spec and a short model, with no sampling code."""

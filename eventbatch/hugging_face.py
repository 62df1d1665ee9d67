"""Batches and loaders for Hugging Face's models and its `Trainer`."""

from eventbatch.integrations.hugging_face import to_hugging_face
from eventbatch.integrations.trainer import TrainerMixin

__all__ = ["TrainerMixin", "to_hugging_face"]

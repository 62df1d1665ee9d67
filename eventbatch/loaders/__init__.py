"""Loaders from configuration: `create({"kind": ..., ...}, datasets)`."""

from eventbatch.loaders.base import ConfiguredLoader, LoaderOptions
from eventbatch.loaders.device import DeviceLoader
from eventbatch.loaders.pytorch import TorchLoader
from eventbatch.loaders.registry import create, register

register("device")(DeviceLoader)
register("pytorch")(TorchLoader)

__all__ = ["ConfiguredLoader", "LoaderOptions", "create", "register"]

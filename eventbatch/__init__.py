"""Event tables in, PyTorch batches out, already on the GPU.

`prepare` takes a spec and its tables, and returns a `Dataset`, whose `loader` yields batches. The folders follow the
data: `spec`, `read`, `join`, `encode`, `features`, `load`. `pipeline` runs those stages, `backend` and `storage`
support them, and `tools` inspects the result.

Start reading at `_prepare.py`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from eventbatch._version import __version__ as __version__
from eventbatch.errors import EventbatchError

if TYPE_CHECKING:
    from eventbatch import attention, dumps, encodings, loaders, spec, traces
    from eventbatch._prepare import prepare
    from eventbatch.batch import Batch
    from eventbatch.dataset import Dataset
    from eventbatch.description.tensors import Description, TensorInfo, describe
    from eventbatch.fitted import Fitted
    from eventbatch.generated import Generated
    from eventbatch.hetero_data import to_hetero_data
    from eventbatch.hugging_face import TrainerMixin, to_hugging_face
    from eventbatch.integrations import meds, relbench
    from eventbatch.integrations.keyed_jagged import to_keyed_jagged_tensor
    from eventbatch.load.loader import Loader
    from eventbatch.pipeline.serving.onnx import export_onnx, to_onnx_inputs
    from eventbatch.predictions import predict
    from eventbatch.spec import Spec
    from eventbatch.storage import Cache
    from eventbatch.tools.audit import audit

__all__ = [
    "Batch",
    "Cache",
    "Dataset",
    "Description",
    "EventbatchError",
    "Fitted",
    "Generated",
    "Loader",
    "Spec",
    "TensorInfo",
    "TrainerMixin",
    "attention",
    "audit",
    "describe",
    "dumps",
    "encodings",
    "export_onnx",
    "loaders",
    "meds",
    "predict",
    "prepare",
    "relbench",
    "spec",
    "to_hetero_data",
    "to_hugging_face",
    "to_keyed_jagged_tensor",
    "to_onnx_inputs",
    "traces",
]

# Names load on first use, so that importing the package does not import torch. This table has the module that defines
# each class and function. The other public names are modules themselves.
_DEFINED_IN = {
    "Batch": "batch",
    "Cache": "storage",
    "Dataset": "dataset",
    "Description": "description.tensors",
    "Generated": "generated",
    "Fitted": "fitted",
    "Loader": "load.loader",
    "Spec": "spec",
    "TensorInfo": "description.tensors",
    "TrainerMixin": "hugging_face",
    "audit": "tools.audit",
    "describe": "description.tensors",
    "export_onnx": "pipeline.serving.onnx",
    "prepare": "_prepare",
    "predict": "predictions",
    "to_hetero_data": "hetero_data",
    "to_hugging_face": "hugging_face",
    "to_keyed_jagged_tensor": "integrations.keyed_jagged",
    "to_onnx_inputs": "pipeline.serving.onnx",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'eventbatch' has no attribute {name!r}")
    if name in ("meds", "relbench"):
        return importlib.import_module(f"eventbatch.integrations.{name}")
    if name not in _DEFINED_IN:
        return importlib.import_module(f"eventbatch.{name}")
    module = importlib.import_module(f"eventbatch.{_DEFINED_IN[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__

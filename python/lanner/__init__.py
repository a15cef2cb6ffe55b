"""Run ONNX and ncnn networks.

>>> model = lanner.load("model.onnx")  # doctest: +SKIP
>>> outputs = model.run({"x": array})  # doctest: +SKIP
"""

import importlib
import importlib.util
from types import ModuleType

from lanner._builder import Builder
from lanner._calibration import Calibration, LayerReport, calibrate
from lanner._convert import Error
from lanner._devices import Device, devices
from lanner._model import Model, Step, Summary, TensorInfo, load
from lanner._native import version as __version__
from lanner._operator import Operator
from lanner._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "Builder",
    "Calibration",
    "Device",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "LayerReport",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "RunOptions",
    "SessionOptions",
    "Step",
    "Summary",
    "TensorInfo",
    "__version__",
    "calibrate",
    "devices",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> ModuleType:
    """Import a submodule when it is first named: some need packages that the rest do not."""
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

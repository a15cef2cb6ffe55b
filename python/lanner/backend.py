"""Lanner as an ONNX backend, for ONNX's test suite and tools. It needs the onnx package.

The module can itself be passed wherever a backend is asked for.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnx.backend import base

from lanner._convert import Error
from lanner._model import Model, load


def _as_array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


class BackendRep(base.BackendRep):
    """A prepared model.

    Attributes
    ----------
    model : lanner.Model
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **_options: Any) -> tuple[NDArray[Any], ...]:
        """Run the model.

        Parameters
        ----------
        inputs : mapping, list or array
            The inputs by name or in order, or the only one.

        Returns
        -------
        tuple of ndarray
            The outputs, which can also be indexed by name.
        """
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [tensor.name for tensor in self.model.inputs]
            if len(listed) != len(names):
                raise Error(f"expected {len(names)} inputs, found {len(listed)}")
            inputs = dict(zip(names, listed, strict=True))
        outputs = self.model.run({name: _as_array(value) for name, value in inputs.items()})
        named: tuple[NDArray[Any], ...] = base.namedtupledict("Outputs", list(outputs))(
            *outputs.values()
        )
        return named


class Backend(base.Backend):
    """The interface of `onnx.backend.base.Backend`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Return whether `device` is "CPU"."""
        return device == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Load a model.

        Parameters
        ----------
        model : onnx.ModelProto
        device : str
        **options
            Those of `lanner.load`. The tolerances that ONNX's test runner adds are ignored.

        Returns
        -------
        BackendRep
        """
        if not cls.supports_device(device):
            raise Error(f"expected the device CPU, found {device!r}", "unsupported")
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return BackendRep(load(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[NDArray[Any], ...]:
        """Run one node on its inputs, at the newest opset or the option `opset_version`."""
        del outputs_info
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(_as_array(value)) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = options.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.prepare(model, device, **options).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

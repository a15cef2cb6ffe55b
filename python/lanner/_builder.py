"""Building a model in code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lanner import _native
from lanner._convert import Error, as_dense, as_name, as_shape, type_code
from lanner._model import Model, open_model
from lanner._options import Options, Shape


@dataclass(frozen=True)
class _Parts:
    """A built model's inputs, constants, nodes and outputs, as graphs.c reads them."""

    parts: tuple[Any, ...]

    def open(self, options: Options) -> object:
        return _native.build_model(self.parts, options)

    def contents(self) -> "_Parts":
        return self


def _own_array(value: ArrayLike) -> NDArray[Any]:
    """Return a dense copy, in which Python's floats are float32."""
    array = as_dense(value, 0, "")[0]
    is_literal = not hasattr(value, "dtype") and array.dtype.kind == "f"
    return array.astype(np.float32 if is_literal else array.dtype)


def _attribute(name: str, value: Any) -> tuple[bytes, object, bool]:
    if isinstance(value, str):
        return as_name(name), as_name(value), False
    if isinstance(value, list | tuple) and value and isinstance(value[0], str):
        return as_name(name), b"\n".join(map(as_name, value)), False
    array = _own_array(value)
    if isinstance(value, np.ndarray):
        return as_name(name), array, True
    if array.dtype == np.uint64 and (array >= 2**63).any():
        raise Error(f'attribute "{name}": expected int64, found {array.max()}')
    is_real = array.dtype.kind == "f" and array.size
    return as_name(name), array.astype(np.float32 if is_real else np.int64), False


class Builder:
    """Builds a model from ONNX operators, with the meaning that the newest opset gives them.

    Tensors are named by strings. Arrays are copied. Mistakes in the graph are reported by `finish`,
    and those of shape by the first run.

    Examples
    --------
    >>> builder = Builder()
    >>> x = builder.input("x", [None, 2])
    >>> builder.output(builder.node("Relu", builder.node("Add", x, [1.0, -5.0])), "y")
    >>> builder.finish().run({"x": [[1, 2]]})["y"]
    array([[2., 0.]], dtype=float32)
    """

    def __init__(self) -> None:
        self._parts: list[tuple[str, tuple[Any, ...]]] = []

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> str:
        """Add an input and return its name. None in `shape` is a free axis."""
        self._parts.append(("input", (as_name(name), type_code(dtype), as_shape(shape))))
        return name

    def constant(self, value: ArrayLike) -> str:
        """Add a constant and return its name. Python's floats become float32, its ints int64."""
        name = f"constant#{len(self._parts)}"
        self._parts.append(("constant", (as_name(name), _own_array(value))))
        return name

    def node(self, kind: str, /, *inputs: str | ArrayLike | None, **attributes: Any) -> str:
        """Add an operator that has one output.

        Parameters
        ----------
        kind : str
            "Conv", or "domain.Name" outside the default domain.
        *inputs : str, array_like or None
            A tensor's name, a constant, or None to skip an optional input.
        **attributes
            Numbers, strings and lists of either; a NumPy array is a tensor attribute.

        Returns
        -------
        str
            The name of the output.
        """
        return self.node_with_outputs(kind, 1, *inputs, **attributes)[0]

    def node_with_outputs(
        self, kind: str, count: int, /, *inputs: str | ArrayLike | None, **attributes: Any
    ) -> list[str]:
        """Add an operator as `node` does, and return the names of its `count` outputs."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [f"{kind}#{len(self._parts)}.{index}" for index in range(count)]
        self._add_node(kind, names, outputs, attributes)
        return outputs

    def _add_node(
        self, kind: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any]
    ) -> None:
        names = ([as_name(name) for name in side] for side in (inputs, outputs))
        listed = [_attribute(name, value) for name, value in attributes.items()]
        self._parts.append(("node", (as_name(kind), *names, listed)))

    def output(self, tensor: str, name: str) -> None:
        """Make a tensor the model's output called `name`."""
        if tensor != name:
            self._add_node("Identity", [tensor], [name], {})
        self._parts.append(("output", (as_name(name),)))

    def finish(self, **options: Any) -> Model:
        """Make the model. The builder may be used further.

        Parameters
        ----------
        **options
            The keyword arguments of `load`.

        Returns
        -------
        Model

        Raises
        ------
        Error
            If a tensor is not defined, or an operator is not supported.
        """
        unknown = options.keys() - Options.__dataclass_fields__.keys()
        if unknown:
            raise Error(f"there is no option named {min(unknown)!r}")
        return open_model(_Parts(tuple(self._parts)), Options(**options))

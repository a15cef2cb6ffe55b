"""Operators written in Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanner import _native
from lanner._convert import Error, as_dense, as_name, as_shape, dtype_of, type_code


class _Description(NamedTuple):
    """An input whose contents only a run will tell."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _like_first_input(first: Any, /, *_inputs: object, **_attributes: object) -> tuple[Any, Any]:
    return first.dtype, first.shape


class Operator:
    """An operator of your own, for the `operators` of `load`.

    Parameters
    ----------
    name : str
        As the model names it: "domain.Name" in ONNX, or an ncnn layer's type. It takes the place
        of a built-in operator of that name.
    run : callable
        ``run(*inputs, **attributes)`` returns an array, or a list of them if the node has several
        outputs. An absent input is None. An attribute of one number is that number.
    shape : callable, optional
        ``shape(*inputs, **attributes)`` returns ``(dtype, shape)``, or a list of those. Each input
        has a `dtype` and a `shape`, and is an array if it is a constant. By default there is one
        output, like the first input.

    Examples
    --------
    >>> cube_root = Operator("my.CubeRoot", np.cbrt)
    >>> model = lanner.load("model.onnx", operators=[cube_root])  # doctest: +SKIP
    """

    def __init__(
        self, name: str, run: Callable[..., Any], shape: Callable[..., Any] | None = None
    ) -> None:
        self.name, self.run, self.shape = name, run, shape or _like_first_input
        self.handle = _native.operator_handle(as_name(name), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.name, self.run, self.shape)

    @staticmethod
    def _call(
        function: Callable[..., Any], inputs: list[Any], attributes: list[Any], count: int
    ) -> list[Any]:
        """Call one of the user's functions, and return its result for each output."""
        results = function(
            *(_Description(dtype_of(x[0]), x[1]) if isinstance(x, tuple) else x for x in inputs),
            **{key: x[0] if isinstance(x, list) and len(x) == 1 else x for key, x in attributes},
        )
        is_list = isinstance(results, list) or (count > 1 and isinstance(results, tuple))
        listed = list(results) if is_list else [results]
        if len(listed) < count:
            raise Error(f"expected {count} results, found {len(listed)}")
        return listed[:count]

    def _describe(self, inputs: list[Any], attributes: list[Any], outputs: list[Any]) -> list[Any]:
        results = self._call(self.shape, inputs, attributes, len(outputs))
        return [(type_code(dtype), as_shape(shape)) for dtype, shape in results]

    def _compute(
        self, inputs: list[Any], attributes: list[Any], outputs: list[Any]
    ) -> list[NDArray[Any]]:
        results = [np.asarray(x) for x in self._call(self.run, inputs, attributes, len(outputs))]
        for found, (code, shape) in zip(results, outputs, strict=True):
            if (type_code(found.dtype), found.shape) != (code, shape):
                raise Error(
                    f"expected a result of {dtype_of(code)} {shape}, as the shape rule says, "
                    f"found {found.dtype} {found.shape}"
                )
        return [as_dense(found, 0, "")[0] for found in results]

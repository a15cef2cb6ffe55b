"""Loading a model, and what can be asked of it."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lanner import _native
from lanner._convert import FREE_AXIS, Error, as_dict, as_name, dtype_of
from lanner._options import CustomOperator, Options, Shape
from lanner._source import Bytes, Contents, File


class TensorInfo(NamedTuple):
    """An input or output as the model declares it.

    Attributes
    ----------
    name : str
    dtype : numpy.dtype or None
        None if only a run will tell.
    shape : tuple or None
        A free axis is None. So is the whole shape if only a run will tell the rank.
    axis_names : tuple
        What the file calls each axis, such as "batch", or None.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    axis_names: tuple[str | None, ...]


class Step(NamedTuple):
    """One step of a plan, which may compute several nodes.

    Attributes
    ----------
    name, kind : str
        The name and the operator of its first node.
    kernel, device : str
        How and where it is computed.
    multiply_adds : int
    start, seconds : float
        Counted from the beginning of the run; zero unless it was profiled.
    """

    name: str
    kind: str
    kernel: str
    device: str
    multiply_adds: int
    start: float
    seconds: float


class Summary(NamedTuple):
    """The plan for one set of input shapes.

    Attributes
    ----------
    multiply_adds, weight_bytes, workspace_bytes : int
    partial : bool
        Whether more steps follow, which depend on the inputs' contents.
    threads : int
    instruction_set : str
    steps : list of Step
    """

    multiply_adds: int
    weight_bytes: int
    workspace_bytes: int
    partial: bool
    threads: int
    instruction_set: str
    steps: list[Step]


class Source(Protocol):
    """What a model is made from."""

    def open(self, options: Options) -> object:
        """Make the model and return its handle."""

    def contents(self) -> "Source":
        """Return the same in a form that can be pickled."""


class Model(_native.Model):
    """A network that is ready to run. `load` makes one.

    Threads may share it, it keeps working after a fork, and it can be pickled.
    """

    def __init__(self, _handle: object, source: Source, options: Options) -> None:
        self._source = source
        self._options = options

    def _declared(self, *, outputs: bool) -> list[TensorInfo]:
        return [
            TensorInfo(
                name,
                dtype_of(code) if code else None,
                shape and tuple(None if size == FREE_AXIS else size for size in shape),
                tuple(self._axis_name(as_name(name), i) or None for i in range(len(shape or ()))),
            )
            for name, code, shape in self._tensors(outputs)
        ]

    @cached_property
    def inputs(self) -> list[TensorInfo]:
        """The inputs, in order. An ncnn blob has a batch axis in front, and its size is a hint."""
        return self._declared(outputs=False)

    @cached_property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in order."""
        return self._declared(outputs=True)

    @property
    def properties(self) -> dict[str, str]:
        """What the file says of itself: "format", "producer" and so on, then "user." entries."""
        return dict(self._properties())

    @property
    def operator_counts(self) -> dict[str, int]:
        """How often each operator stands in the file, most frequent first."""
        return dict(self._operator_counts())

    def profile(self, inputs: Mapping[str, ArrayLike]) -> list[Step]:
        """Run the model once and time each step.

        Parameters
        ----------
        inputs : mapping of str to array_like
            As for `run`.

        Returns
        -------
        list of Step
        """
        steps: list[Any] = []
        self._profile(inputs, steps)
        return [Step(*fields) for fields in steps]

    def describe(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Summary:
        """Plan for inputs of some shapes, and run nothing.

        Parameters
        ----------
        shapes : mapping of str to shape, optional
            An input that is left out has its declared shape, with 1 for each free axis.

        Returns
        -------
        Summary
        """
        declared = {
            tensor.name: [1 if size is None else size for size in tensor.shape]
            for tensor in self.inputs
            if tensor.shape is not None
        }
        steps: list[Any] = []
        totals = self._describe(declared | as_dict(shapes or {}), steps)
        return Summary(*totals, [Step(*fields) for fields in steps])

    def __reduce__(self) -> tuple[Any, ...]:
        return open_model, (self._source.contents(), self._options)

    def __repr__(self) -> str:
        inputs, outputs = ([name for name, *_ in self._tensors(side)] for side in (False, True))
        return f"<lanner.Model {inputs} -> {outputs}>"


def open_model(source: Source, options: Options) -> Model:
    """Make a model from its source."""
    return Model(source.open(options), source, options)


def load(
    path: str | os.PathLike[str] | Bytes,
    *,
    threads: int | None = None,
    precision: str = "fp32",
    device: str = "cpu",
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Shape] | None = None,
    calibration: str | os.PathLike[str] | None = None,
    inputs: Sequence[str] | None = None,
    weights: Bytes | None = None,
    operators: Sequence[CustomOperator] = (),
    reference: bool = False,
    memory_budget: int | None = None,
) -> Model:
    """Load an ONNX or ncnn model.

    Parameters
    ----------
    path : path or bytes
        An ONNX file, an ncnn ``.param`` whose ``.bin`` lies beside it, or the contents of either.
    threads : int, optional
        By default, as many as the affinity mask and the cgroup quota allow.
    precision : {"fp32", "bf16", "fp16", "int8"}
    device : str
        "cpu", "vulkan" or "vulkan:N".
    outputs : sequence of str, optional
        The tensors to return, intermediate ones too. By default, the model's outputs.
    shapes : mapping of str to shape, optional
        Replaces the declared shapes of inputs. None is a free axis.
    calibration : path, optional
        The table that "int8" needs to quantise a float model.
    inputs : sequence of str, optional
        Intermediate tensors that the caller will supply as inputs.
    weights : bytes, optional
        The ``.bin`` of an ncnn model that is given as bytes. Without it every weight is zero.
    operators : sequence, optional
        Operators of the caller's own.
    reference : bool
        Run the plain reference kernels, unfused. This is slow, and meant for checking.
    memory_budget : int, optional
        The most bytes for one tensor or one run's workspace. By default, all RAM.

    Returns
    -------
    Model

    Raises
    ------
    Error
        If the file is missing or damaged, or an option is wrong. If operators are not supported,
        the message lists them all.
    """
    source: Source
    if not isinstance(weights, Bytes | None):
        raise Error(f"expected weights to be the bytes of a .bin file, found {weights!r:.80}")
    if isinstance(path, Bytes):
        source = Contents(bytes(path), None if weights is None else bytes(weights))
    elif weights is None:
        source = File(path)
    else:
        raise Error("weights are taken only with a model that is given as bytes")
    options = Options(
        threads=threads,
        precision=precision,
        device=device,
        outputs=outputs,
        shapes=shapes,
        calibration=calibration,
        inputs=inputs,
        operators=operators,
        reference=reference,
        memory_budget=memory_budget,
    )
    return open_model(source, options)

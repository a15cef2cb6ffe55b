"""Making a float model int8, from samples of its input."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lanner import _native
from lanner._convert import Error, as_name, as_path, type_code
from lanner._model import Model, open_model
from lanner._options import CustomOperator, Options, Shape
from lanner._source import File

Sample = Mapping[str, ArrayLike] | ArrayLike


class LayerReport(NamedTuple):
    """How one layer takes to int8.

    Attributes
    ----------
    name : str
    error : float
        The relative L2 error of its output, given the input that it has in fp32.
    is_int8 : bool
        False if the table leaves it in float.
    """

    name: str
    error: float
    is_int8: bool


class Calibration(NamedTuple):
    """What `calibrate` found.

    Attributes
    ----------
    model : Model
        The model, loaded with the new table.
    layers : list of LayerReport
    error : float
        The relative L2 error of the float32 outputs against fp32, on the samples.
    """

    model: Model
    layers: list[LayerReport]
    error: float


@dataclass
class _Job:
    """What the C extension calls back."""

    samples: Sequence[Sample]
    types: dict[str, int]
    progress: Callable[[int, int], object] | None
    layers: list[LayerReport] = field(default_factory=list)

    def sample(self, index: int) -> list[tuple[bytes, int, ArrayLike]]:
        given = self.samples[index]
        if not isinstance(given, Mapping):
            if len(self.types) != 1:
                raise Error(f"expected each sample to be a mapping with keys {list(self.types)}")
            given = dict.fromkeys(self.types, given)
        return [(as_name(name), self.types.get(name, 0), given[name]) for name in given]

    def advance(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)

    def note(self, name: str, error: float, is_int8: int) -> None:
        self.layers.append(LayerReport(name, error, bool(is_int8)))


def calibrate(
    path: str | os.PathLike[str],
    samples: Iterable[Sample],
    table: str | os.PathLike[str],
    *,
    most_error: float = 0.05,
    progress: Callable[[int, int], object] | None = None,
    threads: int | None = None,
    shapes: Mapping[str, Shape] | None = None,
    operators: Sequence[CustomOperator] = (),
) -> Calibration:
    """Write the table with which ``load(path, calibration=table)`` runs a float model in int8.

    Parameters
    ----------
    path : path
        An ONNX file or an ncnn ``.param``.
    samples : iterable
        Each is what `Model.run` takes or, for a model with one input, an array. They are read four
        times: a sequence may load each when it is asked for, and anything else is listed first. One
        array or mapping alone is one sample, which may be a batch.
    table : path
        The file to write. An older table is replaced at once or not at all; no other file is.
    most_error : float
        A layer whose relative error is greater stays in float.
    progress : callable, optional
        Called with the runs that are done and their total.
    threads, shapes, operators
        As for `load`.

    Returns
    -------
    Calibration

    Raises
    ------
    Error
        If the model cannot be loaded or has no float layer, or a sample does not suit it.
    """
    if not most_error > 0:
        raise Error(f"expected most_error to be positive, found {most_error}")
    source, options = File(path), Options(threads=threads, shapes=shapes, operators=operators)
    inputs = open_model(source, options).inputs
    types = {x.name: 0 if x.dtype is None else type_code(x.dtype) for x in inputs}
    if not isinstance(samples, Iterable):
        raise Error(f"expected samples, found {type(samples).__name__}")
    listed = [samples] if isinstance(samples, np.ndarray | Mapping) else samples
    job = _Job(listed if isinstance(listed, Sequence) else list(listed), types, progress)
    options = dataclasses.replace(options, precision="int8", calibration=table)
    handle, error = _native.calibrate(
        as_path(path), as_path(table), options, job, len(job.samples), most_error
    )
    return Calibration(Model(handle, source, options), job.layers, error)

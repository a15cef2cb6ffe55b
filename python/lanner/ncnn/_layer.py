"""Layers: their parameters and weights, the caller's own, and built-in ones used alone."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanner
from lanner.ncnn._machine import FAILED, Backend, Option, choose_backend, report
from lanner.ncnn._mat import Mat, wrap

_OLD_ARRAY_KEY = -23300
_INT32 = np.dtype(np.int32)
_EVERY_CORE = Backend(None, "cpu", "fp32")


def param_text(lines: Sequence[bytes]) -> bytes:
    """Return a .param file of these layers."""
    return b"\n".join([b"7767517", b"%d 0" % len(lines), *lines])


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


class ParamDict:
    """A layer's numbered parameters: integers, floats, strings, and arrays as a Mat."""

    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def type(self, id: int) -> int:
        """Return 0 if absent, 2 for an integer, 3 for a float, 4 for an array, 7 for a string."""
        return {int: 2, float: 3, Mat: 4, str: 7}.get(self._values.get(id).__class__, 0)

    def get(self, id: int, default: Any) -> Any:
        """Return a parameter, as a float if `default` is one."""
        found = self._values.get(id, default)
        return float(found) if isinstance(default, float) and isinstance(found, int) else found

    def set(self, id: int, value: Any) -> None:
        """Set a parameter."""
        self._values[id] = value.item() if isinstance(value, np.generic) else value


def read_parameters(words: Iterable[str]) -> ParamDict:
    """Parse the key=value words of a line."""
    parameters = ParamDict()
    for word in words:
        key, _, text = word.partition("=")
        is_old_array = int(key) < 0
        if text[:1] == '"' or text[:1].isalpha():
            parameters.set(int(key), text.strip('"'))
        elif is_old_array or "," in text:
            items = [_number(item) for item in text.split(",") if item][is_old_array:]
            is_float = any(isinstance(item, float) for item in items)
            array = Mat(np.array(items, np.float32 if is_float else np.int32))
            parameters.set(_OLD_ARRAY_KEY - int(key) if is_old_array else int(key), array)
        else:
            parameters.set(int(key), _number(text))
    return parameters


def _write_parameter(key: int, value: Any) -> str:
    if not isinstance(value, Mat):
        return f'{key}="{value}"' if isinstance(value, str) else f"{key}={value + 0}"
    # A Mat does not say whether it holds integers. Small ones are not normal floats.
    integers, floats = value.numpy("i").ravel(), value.numpy().ravel()
    items = integers if (np.abs(integers) < 1 << 23).all() else floats
    return f"{_OLD_ARRAY_KEY - key}={','.join(map(str, [len(items), *items.tolist()]))}"


class DataReaderFromEmpty:
    """Endless zeros, which stand for a model's weights."""


class ModelBin:
    """A source of weights. `Net.load_model` gives one to each custom layer."""

    def __init__(self, weights: bytes | None = None, offset: int = 0) -> None:
        self._weights, self._offset = weights, offset

    def load(self, *sizes_and_type: int) -> Mat:
        """Read the next buffer: load(w, [h, [d,] [c,]] type). Type 0 has a tag and 1 is bare."""
        *sizes, kind = sizes_and_type
        count = int(np.prod(sizes))
        text = param_text([b"MemoryData m 0 1 m 0=%d 21=%d" % (count, kind)])
        longest = 4 * (count + 257)
        part = self._weights and self._weights[self._offset : self._offset + longest]
        try:
            model = lanner.load(text, weights=part, threads=1)
        except lanner.Error as error:
            report(error)
            return Mat()
        self._offset += int(model.properties["bytes read"])
        return wrap(model.run({})["m"]).reshape(*sizes)


class ModelBinFromDataReader(ModelBin):
    """Weights that are all zero."""

    def __init__(self, dr: DataReaderFromEmpty) -> None:
        super().__init__()


class ModelBinFromMatArray(ModelBin):
    """Weights from one Mat, or from several in the order in which the layer reads them."""

    def __init__(self, weights: Mat | Sequence[Mat]) -> None:
        super().__init__()
        self._mats = [weights] if isinstance(weights, Mat) else list(weights)

    def load(self, *sizes_and_type: int) -> Mat:
        """Return the next Mat in these sizes."""
        return self._mats.pop(0).reshape(*sizes_and_type[:-1]) if self._mats else Mat()


class Layer:
    """The base of custom layers. Each method returns 0 for success.

    Attributes
    ----------
    one_blob_only : bool
        Whether the forward methods take one Mat, and not a list of them.
    support_inplace : bool
        Whether a network calls `forward_inplace`, and not `forward`.
    type, name : str
    bottoms, tops : list of int
        The indices of its input and output blobs.
    """

    one_blob_only = support_inplace = support_vulkan = support_packing = False
    support_bf16_storage = support_fp16_storage = False

    def __init__(self) -> None:
        self.type = self.name = ""
        self.bottoms: list[int] = []
        self.tops: list[int] = []

    def load_param(self, pd: ParamDict) -> int:
        """Take the layer's parameters."""
        return 0

    def load_model(self, mb: ModelBin) -> int:
        """Read the layer's weights."""
        return 0

    def create_pipeline(self, opt: Option) -> int:
        """Prepare to run."""
        return 0

    def destroy_pipeline(self, opt: Option) -> int:
        """Release what `create_pipeline` made."""
        return 0

    def forward(self, bottom_blob: Any, top_blob: Any, opt: Option) -> int:
        """Fill the outputs. By default, runs `forward_inplace` on copies of the inputs."""
        if not self.support_inplace:
            return FAILED
        for source, copy in zip(as_list(bottom_blob), as_list(top_blob), strict=False):
            copy.clone_from(source)
        return self.forward_inplace(top_blob, opt)

    def forward_inplace(self, bottom_top_blob: Any, opt: Option) -> int:
        """Replace the inputs by the outputs."""
        return FAILED


def as_list(blobs: Mat | Sequence[Mat]) -> Sequence[Mat]:
    """Return one Mat as a list of it."""
    return [blobs] if isinstance(blobs, Mat) else blobs


def run_model(model: lanner.Model, blobs: dict[str, NDArray[Any]]) -> Iterable[NDArray[Any]]:
    """Run a model on the elements of Mats, shown as integers where it expects those."""
    for tensor in model.inputs:
        if tensor.dtype == _INT32 and tensor.name in blobs and blobs[tensor.name].itemsize == 4:
            blobs[tensor.name] = blobs[tensor.name].view(_INT32)
    return model.run(blobs).values()


@functools.lru_cache(maxsize=32)
def _lone_layer(
    kind: str, parameters: str, inputs: int, outputs: int, weights: bytes | None, backend: Backend
) -> lanner.Model:
    names = [f"x{i}" for i in range(inputs)] + [f"y{i}" for i in range(outputs)]
    lines = [f"Input {name} 0 1 {name}" for name in names[:inputs]]
    lines.append(f"{kind} {kind} {inputs} {outputs} {' '.join(names)} {parameters}")
    text = param_text([line.encode() for line in lines])
    return lanner.load(text, weights=weights, outputs=names[inputs:], **backend._asdict())


def run_layer(
    kind: str,
    parameters: str,
    sources: Sequence[Mat],
    results: Sequence[Mat],
    opt: Option | None,
    weights: bytes | None = b"",
) -> int:
    """Run one built-in layer on the CPU and return ncnn's code."""
    backend = choose_backend(opt)._replace(device="cpu", precision="fp32") if opt else _EVERY_CORE
    try:
        model = _lone_layer(kind, parameters, len(sources), len(results), weights, backend)
        made = run_model(model, {f"x{i}": mat._items for i, mat in enumerate(sources)})
    except lanner.Error as error:
        return report(error)
    for result, items in zip(results, made, strict=True):
        result._items = items
    return 0


def _has_tag(kind: str, index: int) -> bool:
    """Whether a .bin file has a tag before this buffer of a layer's."""
    if kind == "MultiHeadAttention":
        return index % 2 == 0
    has_main = kind.startswith(("Conv", "Deconv", "Deformable", "InnerProduct", "Embed"))
    return kind in ("Gemm", "GRU", "LSTM", "RNN") or (has_main and index == 0)


class _BuiltIn(Layer):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.type = kind
        self._parameters = ""
        self._weights: bytes | None = b""

    def load_param(self, pd: ParamDict) -> int:
        self._parameters = " ".join(_write_parameter(*entry) for entry in pd._values.items())
        return 0

    def load_model(self, mb: ModelBin) -> int:
        if isinstance(mb, ModelBinFromMatArray):
            tags = (bytes(4 * _has_tag(self.type, i)) for i in range(len(mb._mats)))
            self._weights = b"".join(
                tag + m._items.tobytes() for tag, m in zip(tags, mb._mats, strict=True)
            )
        else:
            self._weights = mb._weights and mb._weights[mb._offset :]
        return 0

    def forward(self, bottom_blob: Any, top_blob: Any, opt: Option) -> int:
        sources, results = as_list(bottom_blob), as_list(top_blob)
        return run_layer(self.type, self._parameters, sources, results, opt, self._weights)

    def forward_inplace(self, bottom_top_blob: Any, opt: Option) -> int:
        blob, result = as_list(bottom_top_blob)[0], Mat()
        if status := self.forward(bottom_top_blob, result, opt):
            return status
        if result._items.shape == blob._items.shape and blob._items.flags.writeable:
            blob._items[...] = result._items
        else:
            blob._items = result._items
        return 0


def create_layer(type: str) -> Layer | None:
    """Return a built-in layer to use alone, or None if there is none of that name."""
    if not type.isalnum():
        return None
    try:
        lanner.load(param_text([f"{type} layer 0 0".encode()]), threads=1)
    except lanner.Error as error:
        if error.status == "unsupported":
            return None
    return _BuiltIn(type)

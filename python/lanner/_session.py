"""The part of ONNX Runtime's Python API that ordinary programs use, over `lanner.load`."""

import enum
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from lanner._convert import Error
from lanner._devices import devices
from lanner._model import TensorInfo, load
from lanner._source import Bytes

CPU_PROVIDER = "CPUExecutionProvider"
VULKAN_PROVIDER = "VulkanExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted and ignored: Lanner always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted and ignored."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Only `intra_op_num_threads` has an effect; the others tune ONNX Runtime's internals.

    Attributes
    ----------
    intra_op_num_threads : int
        0 asks for every core that is allowed.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    optimized_model_filepath: str = ""
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep an entry, which has no effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Return an entry that was added."""
        if key not in self._entries:
            raise Error(f"the session options have no entry {key!r}")
        return self._entries[key]


@dataclass
class RunOptions:
    """Options for one run.

    Attributes
    ----------
    terminate : bool
        Runs that start while this is set fail.
    """

    terminate: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or output.

    Attributes
    ----------
    name : str
    type : str
        Such as "tensor(float)".
    shape : list
        A free axis is its name, or None if it has none.
    """

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says of itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    """Return the providers to pick from. A GPU is used only by name, so Vulkan comes last."""
    return [CPU_PROVIDER, VULKAN_PROVIDER] if devices() else [CPU_PROVIDER]


def get_device() -> str:
    """Return the kind of device that sessions use by default."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Set the level of the "lanner" logger, from 0 for everything to 4 for fatal errors."""
    logging.getLogger("lanner").setLevel(logging.DEBUG * (1 + severity))


def _as_node_arg(tensor: TensorInfo) -> NodeArg:
    element = "undefined" if tensor.dtype is None else tensor.dtype.name
    element = {"float32": "float", "float64": "double"}.get(element, element)
    axes = zip(tensor.shape or (), tensor.axis_names, strict=True)
    shape = [name if size is None else size for size, name in axes]
    return NodeArg(tensor.name, f"tensor({element})", shape)


def _choose_device(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]) -> str:
    """Return the device of the first provider that is available, as ONNX Runtime would."""
    for index, provider in enumerate(providers):
        given = options[index] if index < len(options) else {}
        name, settings = (provider, given) if isinstance(provider, str) else provider
        if name == CPU_PROVIDER:
            break
        if name == VULKAN_PROVIDER and devices():
            return f"vulkan:{settings['device_id']}" if "device_id" in settings else "vulkan"
        warnings.warn(f"{name} is not available in Lanner here; passing over it", stacklevel=3)
    return "cpu"


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`.

    Parameters
    ----------
    path_or_bytes : path or bytes
    sess_options : SessionOptions, optional
        ONNX Runtime's own will do.
    providers : sequence, optional
        Names, or pairs of a name and its options. The first that is available is used, and the CPU
        if none is.
    provider_options : sequence of dict, optional
        One for each provider. Vulkan's takes "device_id".
    **_ignored
        ONNX Runtime's other arguments, which tune its internals.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | Bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_ignored: object,
    ) -> None:
        self._source = path_or_bytes
        self._options = sess_options or SessionOptions()
        self._open(_choose_device(providers or (), provider_options or ()))

    def _open(self, device: str) -> None:
        threads = self._options.intra_op_num_threads or None
        self._model = load(self._source, threads=threads, device=device)
        self._device = device

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Run the model.

        Parameters
        ----------
        output_names : sequence of str or None
            None or an empty list asks for all of them.
        input_feed : mapping of str to array_like
        run_options : RunOptions, optional

        Returns
        -------
        list of numpy.ndarray
        """
        if run_options is not None and run_options.terminate:
            raise Error("the run was cancelled: its terminate flag is set", "cancelled")
        outputs = self._model.run(input_feed)
        if not output_names:
            return list(outputs.values())
        try:
            return [outputs[name] for name in output_names]
        except KeyError as unknown:
            raise Error(f"the model has no output {unknown}; it has {list(outputs)}") from None

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs, in order."""
        return [_as_node_arg(tensor) for tensor in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, in order."""
        return [_as_node_arg(tensor) for tensor in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return nothing: an initializer is a constant, even if it is listed as an input."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """Return what the file says of itself."""
        facts = self._model.properties
        own = {k.removeprefix("user."): v for k, v in facts.items() if k.startswith("user.")}
        return ModelMetadata(
            producer_name=facts.get("producer", ""),
            graph_name=facts.get("graph", ""),
            graph_description=facts.get("graph description", ""),
            domain=facts.get("domain", ""),
            description=facts.get("description", ""),
            version=int(facts.get("version", 2**63 - 1)),  # ONNX Runtime's mark for none
            custom_metadata_map=own,
        )

    def get_session_options(self) -> SessionOptions:
        """Return the options that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """Return the providers in use. The CPU runs whatever a GPU cannot."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the options of each provider in use."""
        kind, _, number = self._device.partition(":")
        gpu = {VULKAN_PROVIDER: {"device_id": number} if number else {}} if kind == "vulkan" else {}
        return gpu | {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Load the model again if these providers mean another device."""
        device = _choose_device(providers or (), provider_options or ())
        if device != self._device:
            self._open(device)

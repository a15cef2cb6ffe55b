"""ncnn's Net and Extractor. Like ncnn's, their methods return 0, -1 or -100 and print the cause."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, overload

from numpy.typing import NDArray

import lanner
from lanner.ncnn._layer import DataReaderFromEmpty, Layer, run_model
from lanner.ncnn._machine import Option, VulkanDevice, choose_backend, report
from lanner.ncnn._mat import NOTHING, Mat, wrap
from lanner.ncnn._network import Blob, Network, Part

_FAILURES = (lanner.Error, OSError, MemoryError)


class Net:
    """A network. Set `opt`, then call `load_param` and `load_model`."""

    def __init__(self) -> None:
        self._opt = Option()
        self._gpu: VulkanDevice | None = None
        self._network: Network | None = None
        self._creators: dict[str, Callable[[], Layer]] = {}
        self._destroyers: dict[str, Callable[[Layer], object] | None] = {}

    @property
    def opt(self) -> Option:
        """The options. Assigning copies them."""
        return self._opt

    @opt.setter
    def opt(self, opt: Option) -> None:
        self._opt = copy.copy(opt)

    def set_vulkan_device(self, device: int | VulkanDevice | None) -> None:
        """Choose the GPU that `Option.use_vulkan_compute` means."""
        self._gpu = VulkanDevice(device) if isinstance(device, int) else device

    def vulkan_device(self) -> VulkanDevice | None:
        """Return the GPU that was chosen."""
        return self._gpu

    def register_custom_layer(
        self,
        type: str,
        creator: Callable[[], Layer],
        destroyer: Callable[[Layer], object] | None = None,
    ) -> int:
        """Give a layer type to the next `load_param`. It may replace a built-in one."""
        self._creators[type], self._destroyers[type] = creator, destroyer
        return 0

    def load_param(self, protopath: str | os.PathLike[str]) -> int:
        """Read a .param file."""
        try:
            return self.load_param_mem(Path(protopath).read_bytes())
        except OSError as error:
            self.clear()
            return report(error)

    def load_param_mem(self, mem: str | bytes) -> int:
        """Read the text of a .param file."""
        self.clear()
        try:
            self._network = Network(os.fsencode(mem), self._creators)
        except _FAILURES as error:
            return report(error)
        return 0

    def load_model(self, modelpath: str | os.PathLike[str] | DataReaderFromEmpty) -> int:
        """Read a .bin file, or make every weight zero."""
        try:
            is_empty = isinstance(modelpath, DataReaderFromEmpty)
            return self.load_model_mem(None if is_empty else Path(modelpath).read_bytes())  # type: ignore[arg-type]
        except _FAILURES as error:
            return report(error)

    def load_model_mem(self, mem: bytes | None) -> int:
        """Read the contents of a .bin file."""
        try:
            weights = None if mem is None else bytes(mem)
            self._loaded().take_weights(weights, self.opt, choose_backend(self.opt, self._gpu))
        except _FAILURES as error:
            return report(error)
        return 0

    def _loaded(self) -> Network:
        if not self._network:
            raise lanner.Error("no .param file has been loaded")
        return self._network

    def clear(self) -> None:
        """Forget the network, and destroy its custom layers."""
        network, self._network = self._network, None
        for layer in [network.layers[index] for index in sorted(network.custom)] if network else []:
            layer.destroy_pipeline(self.opt)
            if destroyer := self._destroyers[layer.type]:
                destroyer(layer)

    def create_extractor(self) -> "Extractor":
        """Return an extractor, for one set of inputs."""
        return Extractor(self)

    def blobs(self) -> list[Blob]:
        """Return the blobs, in the file's order."""
        return list(self._network.blobs) if self._network else []

    def layers(self) -> list[Layer]:
        """Return the layers' types, names and blobs, in the file's order."""
        return list(self._network.layers) if self._network else []

    def input_indexes(self) -> list[int]:
        """Return the indices of the Input layers' blobs."""
        return self._network.inputs() if self._network else []

    def output_indexes(self) -> list[int]:
        """Return the indices of the blobs that no layer reads."""
        return self._network.outputs() if self._network else []

    def input_names(self) -> list[str]:
        """Return the names of the Input layers' blobs."""
        return [self._loaded().blobs[i].name for i in self.input_indexes()]

    def output_names(self) -> list[str]:
        """Return the names of the blobs that no layer reads."""
        return [self._loaded().blobs[i].name for i in self.output_indexes()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def __del__(self) -> None:
        if getattr(self, "_network", None):
            self.clear()


class Extractor:
    """Computes blobs from the ones that it is given, and remembers what it has computed."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._backend = choose_backend(net.opt, net._gpu)
        self._known: dict[int, NDArray[Any]] = {}
        self._done: list[Part] = []

    def input(self, blob_name: str | int, mat: Mat) -> int:
        """Give any blob, by name or index. Its memory is read when something is extracted."""
        if not isinstance(mat, Mat):
            raise TypeError(f"expected a Mat, found {type(mat).__name__}")
        try:
            self._known[self._net._loaded().find(blob_name)] = mat._items
        except lanner.Error as error:
            return report(error)
        return 0

    @overload
    def extract(self, blob_name: str | int, feat: Mat, type: int = 0) -> int: ...
    @overload
    def extract(self, blob_name: str | int, feat: int = 0, type: int = 0) -> tuple[int, Mat]: ...
    def extract(
        self, blob_name: str | int, feat: Mat | int = 0, type: int = 0
    ) -> int | tuple[int, Mat]:
        """Compute any blob. Return a code and the blob, or fill `feat` and return the code."""
        status, result = 0, feat if isinstance(feat, Mat) else wrap(NOTHING)
        try:
            network = self._net._loaded()
            items = self._compute(network, network.find(blob_name))
            result._items = items.view("f4").copy() if items.dtype.char == "i" else items.copy()
        except _FAILURES as error:
            status = report(error)
        return status if result is feat else (status, result)

    def _compute(self, network: Network, target: int) -> NDArray[Any]:
        if not network.has_weights:
            network.take_weights(b"", self._net.opt, self._backend)
        pending = [target]
        while pending:
            route = network.route(pending[-1], self._known)
            if route.custom is None:
                if route.part:
                    self._run_part(network, route.part, route.source)
                self._known[pending.pop()] = self._known[route.source]
                continue
            layer = network.layers[route.custom]
            missing = [blob for blob in layer.bottoms if blob not in self._known]
            pending += missing
            if not missing:
                self._run_custom(layer)
        return self._known[target]

    def _run_part(self, network: Network, part: Part, target: int) -> None:
        if self._done and any(network.blobs[target].producer in done.layers for done in self._done):
            network.keep_in_future(target)
        blobs = {network.blobs[blob].name: self._known[blob] for blob in part.inputs}
        results = run_model(network.model(part, self._backend), blobs)
        self._known.update(zip(part.outputs, results, strict=True))
        self._done.append(part)

    def _run_custom(self, layer: Layer) -> None:
        bottoms = [wrap(self._known[blob].copy()) for blob in layer.bottoms]
        tops = bottoms if layer.support_inplace else [Mat() for _ in layer.tops]
        given, made = (side[0] if layer.one_blob_only else side for side in (bottoms, tops))
        if layer.support_inplace:
            status = layer.forward_inplace(given, self._net.opt)
        else:
            status = layer.forward(given, made, self._net.opt)
        if status or len(tops) < len(layer.tops):
            cause = "out_of_memory" if status == -100 else "invalid_argument"
            raise lanner.Error(f'{layer.type} "{layer.name}" failed with code {status}', cause)
        for blob, top in zip(layer.tops, tops, strict=False):
            self._known.setdefault(blob, top._items)

    def clear(self) -> None:
        """Forget every blob."""
        self._known, self._done = {}, []

    def set_num_threads(self, num_threads: int) -> None:
        """Use another number of threads than the network's."""
        self._backend = self._backend._replace(threads=num_threads)

    def set_light_mode(self, enable: bool) -> None:
        """Do nothing: Lanner plans its own memory."""

    def set_blob_allocator(self, allocator: object) -> None:
        """Do nothing: Lanner plans its own memory."""

    set_workspace_allocator = set_kvcache_allocator = set_blob_allocator

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

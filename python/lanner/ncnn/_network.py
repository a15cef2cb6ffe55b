"""A network's layers and blobs, and the parts of it that are loaded as Lanner models.

A model has fixed inputs and outputs, while an extractor may be given or asked for any blob. So
each extraction runs a *part*: the layers between what the extractor has and what it is asked for.
A part also returns what the layers outside it read, so a later extraction starts from there.
Custom layers run in Python between parts, and their outputs are inputs to Lanner.
"""

import codecs
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import lanner
from lanner.ncnn._layer import Layer, ModelBin, param_text, read_parameters
from lanner.ncnn._machine import Backend, Option
from lanner.ncnn._mat import Mat

# Loaded parts may hold this many times the network's layers, before the oldest go.
_CACHED_NETWORKS = 3
_CACHED_ROUTES = 256


@dataclass
class Blob:
    """A blob's name, and the indices of the layers that make and read it (-1 for none)."""

    name: str = ""
    producer: int = -1
    consumer: int = -1
    shape: Mat = field(default_factory=Mat)


class Part(NamedTuple):
    """Layers that run as one model. Blobs and layers are given by index."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    layers: frozenset[int]


class Route(NamedTuple):
    """The next thing to do on the way to a blob: a custom layer, a part, or nothing."""

    source: int  # the blob that holds the same elements, before any Split
    custom: int | None = None
    part: Part | None = None


def _check(status: int | None, layer: Layer, method: str) -> None:
    if status:
        raise lanner.Error(f'{layer.type} "{layer.name}": {method} returned {status}')


class Network:
    """The contents of a .param file, and of its .bin once `take_weights` has been called."""

    def __init__(self, text: bytes, creators: Mapping[str, Callable[[], Layer]]) -> None:
        self.layers: list[Layer] = []
        self.blobs: list[Blob] = []
        self.indices: dict[str, int] = {}
        self.custom: set[int] = set()
        self.has_weights = False
        self._weights: bytes | None = None
        self._wanted: set[int] = set()
        self._routes: dict[tuple[int, ...], Route] = {}
        self._models: OrderedDict[tuple[Part, Backend], lanner.Model] = OrderedDict()
        self._lock = threading.Lock()

        text = text.removeprefix(codecs.BOM_UTF8)
        if not text.lstrip().startswith(b"7767517"):
            raise lanner.Error(
                "expected 7767517, which starts an ncnn .param file", "invalid_model"
            )
        lines = text.splitlines()
        filled = [i for i, line in enumerate(lines) if line.split()]
        words = [[os.fsdecode(word) for word in lines[i].split()] for i in filled[2:]]
        for i, line in zip(filled[2:], words, strict=True):
            if line[0] in creators and "".join(line[2:4]).isdecimal() and len(line) > 3:
                made = line[4 + int(line[2]) :][: int(line[3])]
                lines[i] = os.fsencode(" ".join(["Input", line[1], "0", line[3], *made]))
        self._text = b"\n".join(lines)
        self._lines = [lines[i] for i in filled[2:]]
        # Loading the first blob alone checks every line and prepares no weights.
        self._first = [line[4] for line in words[:1] if len(line) > 4]
        lanner.load(self._text, outputs=self._first, threads=1)
        for line in words[: int(lines[filled[1]].split()[0])]:
            self._add_layer(line, creators)

    def _add_layer(self, words: list[str], creators: Mapping[str, Callable[[], Layer]]) -> None:
        kind, name, reads, makes, *rest = words
        index, split, end = len(self.layers), int(reads), int(reads) + int(makes)
        layer = creators.get(kind, Layer)()
        layer.type, layer.name = kind, name
        layer.bottoms = [self.find(blob) for blob in rest[:split]]
        layer.tops = list(range(len(self.blobs), len(self.blobs) + end - split))
        for bottom in layer.bottoms:
            self.blobs[bottom].consumer = index
        for top, blob in zip(layer.tops, rest[split:end], strict=True):
            self.blobs.append(Blob(blob, index))
            self.indices.setdefault(blob, top)
        self.layers.append(layer)
        if kind in creators:
            self.custom.add(index)
            try:
                parameters = read_parameters(rest[end:])
            except (ValueError, OverflowError) as error:
                raise lanner.Error(f'{kind} "{name}": {error}', "invalid_model") from None
            _check(layer.load_param(parameters), layer, "load_param")

    def find(self, blob: str | int) -> int:
        """Return the index of a blob that is given by name or by index."""
        index = self.indices.get(blob, -1) if isinstance(blob, str) else blob
        if not 0 <= index < len(self.blobs):
            raise lanner.Error(f'the model has no blob "{blob}"')
        return index

    def inputs(self) -> list[int]:
        """Return the blobs of the Input layers."""
        return [top for layer in self.layers if layer.type == "Input" for top in layer.tops]

    def outputs(self) -> list[int]:
        """Return the blobs that no layer reads."""
        return [i for i, blob in enumerate(self.blobs) if blob.consumer < 0]

    def _without_custom_weights(self, index: int, weights: bytes | None) -> bytes | None:
        """Let a custom layer read its weights, and cut them out."""
        layer = self.layers[index]
        if type(layer).load_model is Layer.load_model:
            return weights
        before = param_text(self._lines[: index + 1])
        model = lanner.load(before, weights=weights, outputs=self._first, threads=1)
        start = int(model.properties["bytes read"])
        reader = ModelBin(weights, start)
        _check(layer.load_model(reader), layer, "load_model")
        return weights and weights[:start] + weights[reader._offset :]

    def take_weights(self, weights: bytes | None, opt: Option, backend: Backend) -> None:
        """Check the weights, and load the network if it is clear what will be asked of it."""
        self.has_weights = False
        self._models.clear()
        for index in sorted(self.custom):
            weights = self._without_custom_weights(index, weights)
            _check(self.layers[index].create_pipeline(opt), self.layers[index], "create_pipeline")
        self._weights = weights
        outputs = self.outputs()
        part = self.route(outputs[0], self.inputs()).part if len(outputs) == 1 else None
        if part:
            self.model(part, backend)
        else:
            lanner.load(self._text, weights=weights, outputs=self._first, threads=1)
        self.has_weights = True

    def _source(self, blob: int, known: Collection[int]) -> int:
        while blob not in known:
            producer = self.blobs[blob].producer
            if self.layers[producer].type != "Split" or producer in self.custom:
                break
            blob = self.layers[producer].bottoms[0]
        return blob

    def _find_route(self, target: int, known: Collection[int]) -> Route:
        source = self._source(target, known)
        layers: set[int] = set()
        inputs: set[int] = set()
        pending = [source]
        while pending:
            blob = self._source(pending.pop(), known)
            producer = self.blobs[blob].producer
            if blob in known:
                inputs.add(blob)
            elif producer in self.custom:
                return Route(source, custom=producer)
            elif self.layers[producer].type == "Input":
                raise lanner.Error(f'input "{self.blobs[blob].name}" is missing')
            elif producer not in layers:
                layers.add(producer)
                pending += self.layers[producer].bottoms
        if not layers:
            return Route(source)
        read_later = {source, *self.outputs(), *self._wanted}
        for index, layer in enumerate(self.layers):
            if index not in layers and (layer.type != "Split" or index in self.custom):
                read_later.update(layer.bottoms)
        sources = {self._source(blob, known) for blob in read_later}.difference(known)
        outputs = (blob for blob in sources if self.blobs[blob].producer in layers)
        return Route(
            source, part=Part(tuple(sorted(inputs)), tuple(sorted(outputs)), frozenset(layers))
        )

    def route(self, target: int, known: Collection[int]) -> Route:
        """Return what to do next for a blob, given those that are known."""
        key = (target, *known)
        route = self._routes.get(key)
        if route is None:
            route = self._find_route(target, known)
            if len(self._routes) >= _CACHED_ROUTES:
                self._routes = {}
            self._routes[key] = route
        return route

    def keep_in_future(self, blob: int) -> None:
        """Make every part that passes through this blob return it."""
        with self._lock:
            self._wanted = self._wanted | {blob}
            self._routes = {}

    def model(self, part: Part, backend: Backend) -> lanner.Model:
        """Return a part as a model, which is loaded on first use."""
        with self._lock:
            if (part, backend) not in self._models:
                inputs, outputs = ([self.blobs[i].name for i in side] for side in part[:2])
                self._models[part, backend] = lanner.load(
                    self._text,
                    weights=self._weights,
                    inputs=inputs,
                    outputs=outputs,
                    **backend._asdict(),
                )
                most = _CACHED_NETWORKS * len(self.layers)
                while sum(len(held.layers) for held, _ in self._models) > most:
                    self._models.popitem(last=False)
            self._models.move_to_end((part, backend))
            return self._models[part, backend]

"""Small generated ncnn networks, and the ncnn wheel as their oracle."""

import struct
from dataclasses import dataclass
from pathlib import Path

import ncnn
import numpy as np

from support import noise


def param_text(*layers):
    """The text of a .param file with these lines."""
    blobs = sum(int(line.split()[3]) for line in layers)
    return "\n".join(["7767517", f"{len(layers)} {blobs}", *layers, ""])


def binary_param(text):
    """The .param.bin of that text. Blobs are numbered as they are made."""
    lines = [line.split() for line in text.splitlines()]
    words, blobs = [*map(int, lines[0] + lines[1])], []
    for kind, _, reads, makes, *rest in lines[2:]:
        count = int(reads) + int(makes)
        blobs += rest[int(reads) : count]
        words += [
            ncnn.layer_to_index(kind),
            int(reads),
            int(makes),
            *map(blobs.index, rest[:count]),
        ]
        for key, _, given in (word.partition("=") for word in rest[count:]):
            if given.startswith('"'):
                letters = given.strip('"').encode()
                words += [-23400 - int(key), len(letters), letters + bytes(-len(letters) % 4)]
                continue
            items = [int(x) if x.lstrip("-").isdigit() else np.float32(x) for x in given.split(",")]
            is_new_array = len(items) > 1 and int(key) >= 0
            words += [-23300 - int(key), len(items), *items] if is_new_array else [int(key), *items]
        words.append(-233)
    return b"".join(
        struct.pack("<i", min(word, 2**31 - 1))
        if isinstance(word, int)
        else bytes(memoryview(word))
        for word in words
    )


def bare(count, seed=0, *, positive=False):
    """A buffer of random float32 weights."""
    weights = noise(count, seed=seed) * np.float32(0.5)
    return (np.abs(weights) + np.float32(0.1) if positive else weights).tobytes()


def tagged(count, seed=0):
    """The same, with the tag that a layer's main weights have."""
    return bytes(4) + bare(count, seed)


def save(folder, text, weights=b""):
    """Write a model and return the path of its .param."""
    path = Path(folder) / "model.param"
    path.write_text(text)
    path.with_suffix(".bin").write_bytes(weights)
    return path


def exact_net(module=ncnn):
    """A Net that computes in float32 on one thread."""
    net = module.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    return net


def load_net(path, module=ncnn):
    net = exact_net(module)
    assert net.load_param(str(path)) == 0
    assert net.load_model(str(path.with_suffix(".bin"))) == 0
    return net


def run_ncnn(path, inputs, outputs=None):
    """The wheel's results for a batch of one, as Model.run() would give them."""
    net = load_net(path)
    results = {}
    with net.create_extractor() as extractor:
        for name, batch in inputs.items():
            item = np.ascontiguousarray(batch[0])
            extractor.input(name, ncnn.Mat(item).clone() if item.size else ncnn.Mat())
        for name in outputs or net.output_names():
            status, blob = extractor.extract(name)
            assert status == 0
            results[name] = None if blob.empty() else np.array(blob)[None]
    return results


@dataclass
class Case:
    """One layer: its type and parameters, and a blob or the shape of one for each input."""

    layer: str
    blobs: tuple
    weights: bytes
    outputs: int

    @property
    def kind(self):
        return self.layer.split()[0]

    @property
    def text(self):
        inputs = [f"x{i}" for i in range(len(self.blobs))]
        names = " ".join(inputs + [f"y{i}" for i in range(self.outputs)])
        parameters = self.layer.removeprefix(self.kind)
        line = f"{self.kind} layer {len(inputs)} {self.outputs} {names}{parameters}"
        return param_text(*(f"Input {name} 0 1 {name}" for name in inputs), line)

    def inputs(self, seed=0):
        return {
            f"x{i}": noise(1, *blob, seed=seed * 10 + i) if isinstance(blob, tuple) else blob[None]
            for i, blob in enumerate(self.blobs)
        }

    def __str__(self):
        shapes = ("x".join(map(str, getattr(blob, "shape", blob))) for blob in self.blobs)
        return f"{self.layer[:80]} on {' '.join(shapes)}"


def case(layer, *blobs, weights=b"", outputs=1):
    return Case(layer, blobs, weights, outputs)

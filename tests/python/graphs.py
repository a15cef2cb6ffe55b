"""Writes ONNX graphs as expressions, and checks tuned runs against the plain reference."""

import numpy as np
import pytest

import lanner
from support import assert_close, node, noise, onnx_model

INSTRUCTION_SETS = ["portable", "avx2", "avx512", "neon"]


class Graph:
    """`g.Add(x, 1.0)` adds a node and names its output. Numbers and arrays become constants."""

    def __init__(self, opset=17):
        self.nodes, self.feeds, self.constants, self.opset = [], {}, {}, opset

    def input(self, *shape, data=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = noise(*shape, seed=len(self.feeds)) if data is None else data
        return name

    def constant(self, data):
        if isinstance(data, str):
            return data
        name = f"c{len(self.constants)}"
        self.constants[name] = np.float32(data) if isinstance(data, float) else np.asarray(data)
        return name

    def weights(self, *shape):
        return self.constant(noise(*shape, seed=100 + len(self.constants)) / np.float32(3))

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)

        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            operands = [self.constant(each) for each in inputs]
            self.nodes.append(node(operator, operands, names, name=names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def bytes(self, *outputs):
        return onnx_model(self.nodes, self.feeds, self.constants, outputs=outputs, opset=self.opset)

    def check(self, *outputs, tolerance=2e-5, threads=1):
        """Compares every instruction set with the reference. Returns the steps of the last."""
        source = self.bytes(*outputs)
        expected = lanner.load(source, reference=True).run(self.feeds)
        for model in each_instruction_set(source, threads):
            for name, found in model.run(self.feeds).items():
                assert_close(found, expected[name], tolerance)
        return model.profile(self.feeds)


def each_instruction_set(source, threads):
    """The model loaded once for each set that this machine has."""
    seen = set()
    for isa in INSTRUCTION_SETS:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LANNER_ISA", isa)
            model = lanner.load(source, threads=threads)
        chosen = model.describe().instruction_set
        if chosen not in seen:
            seen.add(chosen)
            yield model


def kinds(steps):
    """The operator that names each step that computes something."""
    return [step.kind for step in steps if step.kernel != "copy"]

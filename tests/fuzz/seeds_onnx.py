"""Write the tests' ONNX models into the folder that is named, and twisted copies of them.

Changing bytes seldom gives valid protobuf with a longer number or another rank, so the copies do
that. A second argument says how many to make of each model.
"""

import random
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from onnx_cases import FAMILIES

EXTREMES = [*range(-4, 10), 64, -(2**31), 2**31, 2**24, 2**40, 2**62, 2**63 - 1, -(2**63)]
TYPES = [*range(1, 8), *range(9, 14), 16]
MOST_OF_A_KIND, MOST_BYTES = 4, 6000
chance = random.Random(1)


def test_models() -> Iterator[onnx.ModelProto]:
    """Yield this project's cases and ONNX's, with the latter's integer inputs made constants."""
    for family in FAMILIES:
        yield from (onnx.load_from_string(case.model) for case in family())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        if not case.model or not case.data_sets or len(case.model.graph.node) > 1:
            continue
        graph = case.model.graph
        for declared, given in zip(graph.input[1:], case.data_sets[0][0][1:], strict=True):
            if isinstance(given, np.ndarray | np.generic) and given.dtype.kind in "iu":
                graph.initializer.append(numpy_helper.from_array(np.asarray(given), declared.name))
        yield case.model


def twisted_shape(shape: list[int]) -> list[int]:
    """Return the shape with an axis changed, added or dropped."""
    at = chance.randrange(len(shape) + 1)
    new = chance.choice([[], [0], [1], [2], [3], [1, 1], [5, 1, 1, 1], [0, 2**18]])
    return [*shape[:at], *new, *shape[at + chance.randrange(2) :]]


def twist_attribute(attribute: onnx.AttributeProto) -> None:
    """Give an attribute an extreme value, or a list of another length."""
    at = chance.randrange(len(attribute.ints) + 1)
    if attribute.type == attribute.INTS:
        attribute.ints[at : at + 1] = chance.choices(EXTREMES, k=chance.choice([0, 1, 1, 1, 2]))
    elif attribute.type == attribute.INT:
        attribute.i = chance.choice(EXTREMES)
    elif attribute.type == attribute.FLOAT:
        attribute.f = chance.choice([0, -1, 1e30, 1e-30, np.inf, np.nan])
    elif attribute.type == attribute.GRAPH:
        twist(attribute.g)


def twist_constant(tensor: onnx.TensorProto) -> None:
    """Give a constant an extreme element, another shape or another type."""
    array = numpy_helper.to_array(tensor).copy()
    if chance.random() < 0.3 and array.size:
        array = np.resize(array, [min(size, 9) for size in twisted_shape(list(array.shape))])
    elif chance.random() < 0.1:
        array = array.astype(helper.tensor_dtype_to_np_dtype(chance.choice(TYPES)))
    elif array.size:
        array.flat[chance.randrange(array.size)] = np.array(chance.choice(EXTREMES)).astype(
            array.dtype
        )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def twist_input(declared: onnx.ValueInfoProto) -> None:
    """Give an input another shape or type."""
    tensor = declared.type.tensor_type
    shape = twisted_shape([axis.dim_value for axis in tensor.shape.dim])
    if chance.random() < 0.2:
        tensor.elem_type = chance.choice(TYPES)
    else:
        declared.CopyFrom(helper.make_tensor_value_info(declared.name, tensor.elem_type, shape))


def twist_wiring(node: onnx.NodeProto) -> None:
    """Drop, skip or repeat one of a node's inputs, or add or drop an output."""
    at = chance.randrange(len(node.input) + 1)
    if chance.random() < 0.2:
        node.output[-1:] = chance.choice([[], [*node.output[-1:], f"extra{at}"]])
    else:
        node.input[at : at + 1] = chance.choice([[], [""], *([name] for name in node.input)])


def twist(graph: onnx.GraphProto) -> None:
    """Make one change to a graph."""
    changes = [(twist_constant, tensor) for tensor in graph.initializer]
    changes += [(twist_input, declared) for declared in graph.input]
    changes += [(twist_wiring, node) for node in graph.node]
    changes += [(twist_attribute, item) for node in graph.node for item in node.attribute]
    change, part = chance.choice(changes)
    change(part)


def main(folder: Path, copies: int) -> None:
    """Write a few models of each operator."""
    kinds: dict[str, list[onnx.ModelProto]] = {}
    for model in test_models():
        if model.ByteSize() < MOST_BYTES:
            kinds.setdefault(" ".join(node.op_type for node in model.graph.node), []).append(model)
    for index, models in enumerate(kinds.values()):
        for number, model in enumerate(chance.sample(models, min(len(models), MOST_OF_A_KIND))):
            for copy in range(copies + 1):
                twisted = onnx.load_from_string(model.SerializeToString())
                for _ in range(chance.randint(1, 3) if copy else 0):
                    twist(twisted.graph)
                (folder / f"{index}-{number}-{copy}.onnx").write_bytes(twisted.SerializeToString())


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 4)

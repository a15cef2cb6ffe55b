"""ONNX's own backend tests, and the support tables of docs/onnx.md."""

import re
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest

import lanner
from support import ROOT, assert_close, node, noise, onnx_model


def documented(heading):
    """The names in code font in the table under a heading of the manual."""
    section = (ROOT / "docs/onnx.md").read_text().split(f"## {heading}\n")[1].split("\n#")[0]
    rows = (line for line in section.splitlines() if line.startswith("|"))
    return {name for row in rows for name in re.findall(r"`([\w.]+)`", row)}


REFUSED = documented("Refused operators")
FOREIGN_TYPE = re.compile(r"string|sequence|complex|float[468]e|\bu?int[24]\b|has no value")


class Backend(lanner.backend.Backend):
    """Skips a test only for a reason that the manual gives."""

    @classmethod
    def prepare(cls, model, device="CPU", **options):
        if any(value.type.HasField("optional_type") for value in model.graph.output):
            raise unittest.SkipTest("an optional output")
        try:
            return super().prepare(model, device, threads=1, **options)
        except lanner.Error as error:
            lacking = str(error).partition("unsupported operators: ")[2].split(", ")
            if error.status == "unsupported" and (
                all(name in REFUSED or name.startswith("ai.onnx.") for name in lacking)
                or FOREIGN_TYPE.search(str(error))
            ):
                raise unittest.SkipTest(str(error)) from None
            raise


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    SUITE = onnx.backend.test.BackendTest(Backend, __name__).test_cases

# These expect NumPy's own random series, or leave out an optional input.
LEFT_OUT = re.compile("bernoulli|training_dropout(?!_zero)|empty_optional_input")
DISPUTED = {f"{name}_cpu" for name in documented("Tests that Lanner fails")}


@pytest.mark.parametrize("kind", ["OnnxBackendNodeModelTest", "OnnxBackendSimpleModelTest"])
def test_backend_suite(kind):
    names = {
        name for name in dir(SUITE[kind]) if name.endswith("_cpu") and not LEFT_OUT.search(name)
    }
    result = unittest.TestResult()
    unittest.TestSuite(map(SUITE[kind], sorted(names))).run(result)
    failed = {test.id().rpartition(".")[2]: text for test, text in result.failures + result.errors}
    assert failed.keys() == DISPUTED & names, [failed[name] for name in failed.keys() - DISPUTED]
    assert len(result.skipped) < len(names) / 2


def is_supported(name):
    domain, _, kind = name.rpartition(".")
    try:
        lanner.load(onnx_model([node(kind, [], ["y"], domain=domain)], {}))
    except lanner.Error as error:
        return "unsupported operators" not in str(error)
    return True


def test_support_tables_are_true():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert {name for name in standard if not is_supported(name)} == REFUSED
    assert documented("Supported operators") == standard - REFUSED
    sources = "".join(path.read_text() for path in (ROOT / "src/import/onnx").rglob("*.c"))
    microsoft = set(re.findall(r'"com\.microsoft\.(\w+)",', sources))
    assert all(is_supported(f"com.microsoft.{name}") for name in microsoft)
    assert documented("Microsoft's operators") == microsoft


def test_backend_runs_a_node_or_a_model():
    x = noise(2, 3)
    subtract = node("Sub", ["a", "b"], ["y"])
    assert_close(lanner.backend.run_node(subtract, [x, np.float32(1)])["y"], x - 1)
    model = onnx.load_from_string(onnx_model([subtract], {"a": x, "b": x}))
    assert_close(lanner.backend.run_model(model, {"b": x, "a": 2 * x})[0], x)
    with pytest.raises(lanner.Error, match="expected 2 inputs, found 1"):
        lanner.backend.run_model(model, x)
    with pytest.raises(lanner.Error, match="CUDA"):
        lanner.backend.prepare(model, "CUDA")

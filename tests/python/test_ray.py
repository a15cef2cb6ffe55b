"""The Ray example, on a cluster of its own that uses only loopback."""

import importlib.util
import ipaddress
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import lanner
from support import ROOT, assert_close, code_blocks, node, noise, onnx_model

EXAMPLE = ROOT / "examples/ray"
PICTURES = 240


def load_example():
    spec = importlib.util.spec_from_file_location("example", EXAMPLE / "classify_folder.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def drive_cluster(folder):
    """Runs as the main module, as Ray changes the process that it runs in."""
    example = load_example()

    class Doomed(example.Classifier):
        def __call__(self, batch):
            (folder / f"threads.{os.getpid()}").write_text(str(self.model.describe().threads))
            rows = super().__call__(batch)
            fatal = any(path.endswith("/150.png") for path in batch["path"])
            if fatal and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return rows

    with example.cluster(None, cpus=4):
        import psutil

        model = folder / "model.onnx"
        sizes = {"batch_size": 4, "cpus_per_actor": 2, "actors": 2}
        example.classify_folder(
            model, folder / "pictures", folder / "results", predictor=Doomed, **sizes
        )
        sockets = [s for p in psutil.Process().children(True) for s in open_sockets(p)]
        addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
        (folder / "addresses").write_text(json.dumps(sorted(addresses)))


def open_sockets(process):
    import psutil

    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:
        return []


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    pytest.importorskip("pyarrow", reason="needs lanner[ray]")
    folder = tmp_path_factory.mktemp("ray")
    nodes = [node("Flatten", ["x"], ["flat"]), node("MatMul", ["flat", "w"], ["y"])]
    (folder / "model.onnx").write_bytes(
        onnx_model(nodes, {"x": [1, 3, 8, 8]}, {"w": noise(192, 7)})
    )
    (folder / "pictures").mkdir()
    for index in range(PICTURES):
        pixels = np.random.default_rng(index).integers(0, 256, (12, 16, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "pictures" / f"{index}.png")
    (folder / "pictures" / "bad.jpg").write_text("not a picture")
    subprocess.run([sys.executable, __file__, folder], cwd=ROOT, check=True, timeout=600)
    return folder


def test_each_picture_has_one_right_row_though_a_worker_is_killed(job):
    import pyarrow.parquet

    assert (job / "killed").exists()
    rows = pyarrow.parquet.read_table(job / "results").to_pylist()
    assert sorted(row["path"] for row in rows) == sorted(map(str, (job / "pictures").iterdir()))
    assert [Path(row["path"]).name for row in rows if row["error"]] == ["bad.jpg"]
    model, example = lanner.load(job / "model.onnx"), load_example()
    for row in (row for row in rows if not row["error"]):
        scores = model.run({"x": example.read_picture(row["path"], 8, 8)[None]})["y"][0]
        assert row["class_1"] == scores.argmax()
        assert row["score_1"] == pytest.approx(scores.max(), abs=1e-3)


def test_threads_match_an_actors_cpus(job):
    assert {path.read_text() for path in job.glob("threads.*")} == {"2"}


def test_the_cluster_uses_only_loopback(job):
    addresses = [ipaddress.ip_address(ip) for ip in json.loads((job / "addresses").read_text())]
    assert addresses
    assert [a for a in addresses if not (getattr(a, "ipv4_mapped", None) or a).is_loopback] == []


def test_a_private_cluster_is_guarded_before_ray_starts(monkeypatch):
    """A stand-in takes Ray's place, so nothing starts."""
    example, started = load_example(), []

    def init(*_, **__):
        started.append((Path.home() / "ray_bootstrap_config.yaml").is_file())

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init, shutdown=list))
    monkeypatch.setattr(os, "environ", os.environ | {example.OTHER_MACHINES: "1"})
    with pytest.raises(lanner.Error, match="before ray is imported"), example.cluster(None):
        pass
    home, os.environ[example.OTHER_MACHINES] = Path.home(), "0"
    with example.cluster(None):
        assert started == [True]
    assert Path.home() == home


def test_the_manuals_input_columns_become_output_columns(tmp_path):
    pytest.importorskip("pyarrow", reason="needs lanner[ray]")
    (page,) = code_blocks("ray.md", "python")
    assert page.index("with cluster(None):") < page.index("import ray")
    keep = "import pickle, sys; pickle.dump((rows, results), open(sys.argv[1], 'wb'))"
    words = [sys.executable, "-Bc", page + keep, tmp_path / "kept"]
    subprocess.run(words, cwd=ROOT, check=True, timeout=600)
    rows, results = pickle.loads((tmp_path / "kept").read_bytes())
    assert sorted(result["id"] for result in results) == [row["id"] for row in rows]
    model = lanner.load(ROOT / "examples/digits/digits.onnx")
    for result in results:
        assert sorted(result) == ["id", "scores"]
        expected = model.run({"picture": rows[result["id"]]["picture"][None]})["scores"][0]
        assert_close(result["scores"], expected)


if __name__ == "__main__":
    drive_cluster(Path(sys.argv[1]))

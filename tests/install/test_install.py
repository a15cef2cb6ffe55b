"""Each way to install Lanner, used from outside the checkout. Run by `make test-install`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lanner

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = Path(__file__).parent / "consumer"
MODEL = ROOT / "examples/digits/digits.onnx"
SEVEN = ROOT / "examples/digits/samples/7.png"
SCRIPT = """
import json, sys, numpy, lanner
model = lanner.load(sys.argv[1])
(scores,) = model.run({model.inputs[0].name: numpy.zeros((1, 1, 28, 28), "f4")}).values()
try:
    lanner.load(sys.argv[1], device="vulkan:99")
except lanner.Error as error:
    print(json.dumps([lanner.__file__, scores.ravel().tolist(), str(error)]))
"""
NO_VULKAN = "has no Vulkan back end"


def run(*command, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_scores(scores):
    model = lanner.load(MODEL, reference=True)
    (expected,) = model.run({model.inputs[0].name: np.zeros((1, 1, 28, 28), "f4")}).values()
    np.testing.assert_allclose(np.float32(scores), expected[0], atol=1e-4)


def check_command(command):
    options = ["--stretch", "--mean", "0", "--std", "1", "--top", "1"]
    assert "class 7" in run(command, "classify", MODEL, SEVEN, *options)
    assert NO_VULKAN.encode() not in Path(command).read_bytes()


def only(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_pip(way, tmp_path):
    if way == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    source = {
        "wheel": [only("*.whl")],
        "sdist": [only("*.tar.gz"), "--no-build-isolation"],
        "git": [f"git+{ROOT.as_uri()}"],
    }[way]
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "-t", "site", *source
    )
    path, scores, refusal = json.loads(run(sys.executable, "-c", SCRIPT, MODEL, PYTHONPATH="site"))
    assert Path(path).resolve().is_relative_to(tmp_path)
    assert NO_VULKAN not in refusal
    check_scores(scores)
    check_command("site/bin/lanner")


def test_the_wheel_is_manylinux_and_needs_no_picture_library():
    assert "-abi3-manylinux" in only("*.whl").name
    shutil.unpack_archive(only("*.whl"), "wheel", "zip")
    (command,) = Path("wheel").glob("*.data/scripts/lanner")
    needed = run("readelf", "--dynamic", command)
    assert "libc.so" in needed
    assert not any(name in needed for name in ("jpeg", "png", "exif"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved to another."""
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_installed_command(prefix):
    check_command(prefix / "bin/lanner")


def test_find_package(prefix):
    run("cmake", "-S", CONSUMER, "-B", ".", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", ".")
    check_scores(run("./shared", MODEL).split())
    check_scores(run("./static", MODEL).split())
    assert "liblanner" not in run("readelf", "--dynamic", "static")
    run("./openvx")


def test_pkg_config(prefix):
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    paths = {"PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}

    def build_and_run(source, *query):
        flags = run("pkg-config", "--cflags", "--libs", *query, **paths).split()
        if "--static" in query:
            flags[flags.index("-llanner")] = "-l:liblanner.a"
        run("cc", "-std=c99", "-Wall", "-pedantic", "-Werror", CONSUMER / source, *flags)
        return run("./a.out", MODEL, **paths)

    check_scores(build_and_run("main.c", "lanner").split())
    check_scores(build_and_run("main.c", "lanner", "--static").split())
    build_and_run("openvx.c", "lanner-openvx")


@pytest.mark.parametrize(
    ("library", "start"),
    [("liblanner.a", "lanner_"), ("liblanner.so", "lanner_"), ("libopenvx.so", "vx")],
)
def test_only_public_symbols_are_exported(prefix, library, start):
    (path,) = prefix.rglob(library)
    table = "--dynamic" if path.suffix == ".so" else "--extern-only"
    names = [
        line.split()[-1] for line in run("nm", "-A", "--defined-only", table, path).splitlines()
    ]
    assert names
    assert [name for name in names if not name.startswith(start)] == []


def test_the_stripped_library_is_small(prefix, tmp_path):
    (library,) = prefix.rglob("liblanner.so")
    run("strip", "-o", tmp_path / "stripped.so", library)
    assert (tmp_path / "stripped.so").stat().st_size < 2_500_000

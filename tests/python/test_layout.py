"""The source tree keeps to the map in docs/architecture.md."""

import re

import pytest

from support import ROOT

# What each folder may include beside itself and the public headers. Front doors get nothing.
USES = {
    "base": [],
    "graph": ["base"],
    "points": ["base"],
    "ops": ["base", "graph", "points"],
    "import": ["base", "graph", "ops"],
    "passes": ["base", "graph", "ops"],
    "cpu": ["base", "graph", "points", "ops", "passes"],
    "vulkan": ["base", "graph", "ops", "passes"],
    "runtime": ["base", "graph", "ops", "import", "passes", "cpu", "vulkan"],
}
FOLDERS = [*(ROOT / "src").iterdir(), ROOT / "cli", ROOT / "python" / "native"]


def includes(folder):
    for path in sorted(folder.rglob("*.[ch]")):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), name


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_includes_point_one_way(folder):
    barred = {"..", *USES} - {folder.name, *USES.get(folder.name, [])}
    assert [each for each in includes(folder) if each[1].partition("/")[0] in barred] == []


def test_the_importers_do_not_include_each_other():
    for own, other in [("onnx", "ncnn"), ("ncnn", "onnx")]:
        found = includes(ROOT / "src" / "import" / own)
        assert [each for each in found if each[1].startswith(f"import/{other}/")] == []


def test_the_map_lists_the_folders_in_that_order():
    listed = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert listed == [*USES, "openvx"]
    assert sorted(listed) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    assert all(listed.index(used) < listed.index(name) for name in USES for used in USES[name])

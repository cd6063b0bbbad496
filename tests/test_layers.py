"""Each module imports only from the layers below its own, and start-up stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "slowmo"
LAYERS = [
    {"errors", "frame", "timeline", "device", "metrics", "paths"},
    {"media"},
    {"model"},
    {"runtime"},
    {"render"},
    {"job"},
    {"training"},
    {"api", "evaluation", "export", "vapoursynth"},
    {"cli"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
MODULES = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or path.stem[0] != "_"]


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_no_module_imports_from_a_higher_layer():
    upward = [
        (path.name, ".".join(name))
        for path in MODULES
        for name in imports(path)
        if name[0] == "slowmo" and HEIGHT.get("".join(name[1:2]), 0) > HEIGHT[part_of(path)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("libraries", "owner"),
    [
        ({"av", "imageio", "tifffile"}, "media"),
        ({"typer", "rich", "tqdm"}, "cli"),
        ({"vapoursynth"}, "vapoursynth"),
    ],
)
def test_each_library_has_one_owner(libraries, owner):
    users = {part_of(path) for path in MODULES for name in imports(path) if name[0] in libraries}
    assert users == {owner}


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import slowmo.cli.app", {"torch", "av", "numpy", "llvmlite"}),
        ("from slowmo import interpolate", {"torch"}),
        ("from slowmo import play", {"torch"}),
        ("from slowmo import Interpolator", {"av"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(statement, absent):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert absent.isdisjoint(loaded)

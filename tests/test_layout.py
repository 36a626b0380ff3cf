"""The structure that docs/design.md promises."""

import ast
from pathlib import Path

import halpnorm as hn

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "geometry",
    "models",
    "sources",
    "engine",
    "inference",
    "analysis",
    "solving",
    "studies",
    "plots",
    "cli",
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "halpnorm":
            yield node


def test_imports_run_one_way():
    upwards = [
        (path.name, node.module)
        for rank, layer in enumerate(LAYERS)
        for path in (ROOT / "halpnorm" / layer).glob("*.py")
        for node in imported(path)
        if node.module.partition(".")[2].split(".")[0] in LAYERS[rank + 1 :]
        and not (node.module.startswith("halpnorm.plots") and node.col_offset)
    ]
    assert upwards == []


def test_built_in_plugins_use_only_the_public_names():
    assert {node.module for path in ROOT.glob("norms/*.py") for node in imported(path)} == {
        "halpnorm"
    }


def test_every_export_loads_and_is_typed():
    typed = {alias.name for node in imported(ROOT / "halpnorm/__init__.py") for alias in node.names}
    assert typed == {getattr(hn, name).__name__ for name in hn.__all__}

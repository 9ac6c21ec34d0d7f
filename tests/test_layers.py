"""Imports run one way."""

import ast
from pathlib import Path

import dualwire

LAYERS = [
    "_base",
    "_distributions",
    "_plant",
    "_model",
    "_belief",
    "_agent",
    "_trials",
    "_store",
    "_cache",
    "_learner",
    "_logs",
    "_sources",
    "_methods",
    "_judging",
    "_baselines",
    "_controller",
    "_train",
    "_evaluate",
    "_compare",
    "_gym",
    "_python_control",
    "_export",
    "_report",
    "_identify",
    "_sweep",
    "gallery",
    "reproduce",
    "cli",
    "__main__",
]


def test_each_part_imports_only_from_those_before_it():
    root, upward = Path(dualwire.__file__).parent, []
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = LAYERS.index(file.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dualwire"):
                parts = node.module.split(".")[1:2] or [name.name for name in node.names]
                upward += [(file.name, part) for part in parts if LAYERS.index(part) > own]
    assert not upward

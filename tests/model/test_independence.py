"""The `vulkan` and `tile` backends work out their own addresses. Imports are held by import-linter, and calls here."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

ORACLE = {"reference", "numpy", "assign", "positions", "in_use", "boxes", "written_region"}
OF_A_LAYOUT = {"pack", "unpack", "read", "write", "locate"}  # common words, so only of something called a layout


def uses_of_the_oracle(source):
    def is_one(node):
        return node.attr in ORACLE or (node.attr in OF_A_LAYOUT and "layout" in ast.unparse(node.value).lower())

    calls = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return [ast.unparse(node) for node in calls if isinstance(node, ast.Attribute) and is_one(node)]


@pytest.mark.parametrize("backend", ["vulkan", "tile"])
def test_kernels_never_call_the_oracles_arithmetic(backend):
    files = list(Path(import_module(f"tensor_conformance.backends.{backend}").__file__).parent.rglob("*.py"))
    assert len(files) > 10
    assert {file.name: uses for file in files if (uses := uses_of_the_oracle(file.read_text()))} == {}


def test_such_a_call_would_be_seen():
    source = "out.assign(x.layout.unpack(x.storage, x.shape)); struct.unpack('i', data)"
    assert uses_of_the_oracle(source) == ["out.assign", "x.layout.unpack"]

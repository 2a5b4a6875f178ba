"""The SPIR-V that ships in the package."""

import json
import shutil

from tensor_conformance.backends.vulkan import Shader, VulkanBackend
from tensor_conformance.shaders import _catalog
from tensor_conformance.shaders._shader import glsl_files


def test_it_is_not_stale():
    message = "run: python -m tensor_conformance.shaders"
    assert json.loads(_catalog.MANIFEST.read_text()) == _catalog.fingerprints(), message
    assert set(_catalog.MANIFEST.parent.glob("*.spv")) == set(_catalog.SHIPPED.values()), message


def test_every_source_file_is_used():
    used = {file for shader in _catalog.SHIPPED for file in glsl_files(shader)}
    assert used == {*_catalog.FOLDER.glob("*.comp"), *_catalog.FOLDER.glob("*.glsl")}


def test_a_change_to_a_nested_include_makes_it_stale(tmp_path, monkeypatch):
    folder = shutil.copytree(_catalog.FOLDER, tmp_path / "shaders")
    monkeypatch.setattr(_catalog, "SHIPPED", {Shader(folder / "rows.comp"): folder / "spirv" / "rows.width4.spv"})
    before = _catalog.fingerprints()
    with open(folder / "divide.glsl", "a") as file:
        file.write("\n")
    assert _catalog.fingerprints() != before


def test_it_loads_without_a_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    library = VulkanBackend()._library
    for shader, spirv in _catalog.SHIPPED.items():
        assert library.load(shader).code == spirv.read_bytes()

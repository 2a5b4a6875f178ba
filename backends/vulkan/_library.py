"""The one place where shaders are loaded, and where tools can put other text in the place of a GLSL file."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tensor_conformance.backends.vulkan._cache import CachedFile
from tensor_conformance.backends.vulkan._spirv import Interface, reflect
from tensor_conformance.shaders._catalog import SHIPPED
from tensor_conformance.shaders._shader import Shader, ShaderError, compile_glsl, glsl_files

__tracebackhide__ = True  # an author's traceback shows their own code, not this layer


@dataclass(frozen=True, eq=False)
class LoadedShader:
    """A loaded shader. Pipelines are cached by its identity."""

    name: str
    code: bytes
    interface: Interface


class Library:
    def __init__(self) -> None:
        self._substitutes: dict[Path, str] = {}
        self._files: dict[Shader, list[Path]] = {}
        # Errors are kept too, or every case would run the compiler again.
        self._loaded: dict[Shader, LoadedShader | str] = {}

    def files(self) -> dict[Shader, list[Path]]:
        """The GLSL files of each shader that has been loaded so far."""
        return dict(self._files)

    def substitute(self, texts: Mapping[Path, str]) -> None:
        """Replaces all earlier substitutes. The shaders that this touches are compiled again when next used."""
        new = {path.resolve(): text for path, text in texts.items()}
        changed = {path for path, _ in new.items() ^ self._substitutes.items()}
        self._substitutes = new
        self._loaded = {
            shader: kept for shader, kept in self._loaded.items() if changed.isdisjoint(self._files[shader])
        }

    def load(self, shader: Shader) -> LoadedShader:
        program = self._loaded.get(shader)
        if program is None:
            try:
                program = self._read(shader)
            except ShaderError as error:
                program = str(error)
            self._loaded[shader] = program
        if isinstance(program, str):
            raise ShaderError(program)
        return program

    def _read(self, shader: Shader) -> LoadedShader:
        files = self._files[shader] = glsl_files(shader)
        substitutes = {file: self._substitutes[file] for file in files if file in self._substitutes}
        if substitutes:
            code = compile_glsl(shader, substitutes)
        elif files and shader not in SHIPPED:
            code = _compiled(shader, files)
        else:
            code = SHIPPED.get(shader, shader.path).read_bytes()
        try:
            return LoadedShader(shader.path.name, code, reflect(code))
        except ShaderError as error:
            raise ShaderError(f"{shader.path.name}: {error}") from None


def _compiled(shader: Shader, files: list[Path]) -> bytes:
    """The SPIR-V. It comes from the cache if this compiler has met these very sources before."""
    glslc = shutil.which("glslc")
    entry = CachedFile(glslc, glslc and os.path.getmtime(glslc), shader, [(file, file.read_bytes()) for file in files])
    if not (code := entry.read()):
        try:
            code = compile_glsl(shader, {})  # so it cannot depend on a file that the entry's name does not
        except ShaderError:
            return compile_glsl(shader)  # an error then names the author's own files
        entry.write(code)
    return code

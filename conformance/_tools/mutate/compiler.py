"""Compiles mutants, and tells which leave a shader as it was."""

import shutil
import subprocess
from functools import cache

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.mutate.mutants import Mutant
from tensor_conformance.shaders._shader import Shader, ShaderError, compile_glsl


def require_tools() -> None:
    for tool, package in ("glslc", "glslc"), ("spirv-opt", "spirv-tools"):
        if shutil.which(tool) is None:
            raise BadInput(f"mutation needs {tool} (Debian: apt install {package})")


class Compiler:
    def __init__(self) -> None:
        self.original = cache(compile_glsl)
        self._optimized_original = cache(lambda shader: _optimized(self.original(shader)))

    def changed_code(self, mutant: Mutant, shader: Shader) -> bytes | None:
        """The mutant's SPIR-V, or None if it optimizes to the same as the original's. Raises `ShaderError`."""
        code = compile_glsl(shader, {mutant.path: mutant.text()})
        is_same = code == self.original(shader) or _optimized(code) == self._optimized_original(shader)
        return None if is_same else code

    def is_compiled_into(self, mutant: Mutant, shader: Shader) -> bool:
        """False for code that the preprocessor leaves out, where even nonsense compiles."""
        try:
            compile_glsl(shader, {mutant.path: mutant.text(" ) ] ( ")})
        except ShaderError:
            return True
        return False


def _optimized(code: bytes) -> bytes:
    """The optimized code. Where the optimizer gives up it is the code as it is, which excuses no mutant."""
    command = ["spirv-opt", "--target-env=vulkan1.1", "--strip-debug", "-O", "--compact-ids", "-", "-o", "-"]
    result = subprocess.run(command, input=code, capture_output=True, check=False)
    return code if result.returncode else result.stdout

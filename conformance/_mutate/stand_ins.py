"""Runs in the worker: has a live backend name the shaders that it uses, and use a mutant in the place of one."""

from functools import lru_cache
from typing import Any

from tensor_conformance._backend import Backend
from tensor_conformance._errors import BadInput
from tensor_conformance.backends.vulkan import Shader, ShaderBackend
from tensor_conformance.backends.vulkan._library import Library, Program
from tensor_conformance.backends.vulkan._spirv import reflect

PATH_PREFIX = "shader "  # then its number in `traced_shaders`


def trace(backend: Backend) -> None:
    """From now on each case's outcome has a path for each shader that it loaded."""
    library, numbers = _library(backend), vars(backend).setdefault("_conformance_shaders", {})

    def load(shader: Shader) -> Program:
        backend.reached(f"{PATH_PREFIX}{numbers.setdefault(shader, len(numbers))}")
        return Library.load(library, shader)

    library.load = load


def traced_shaders(backend: Backend) -> list[Shader]:
    return list(vars(backend)["_conformance_shaders"])


def substitute(backend: Backend, codes: dict[Shader, bytes]) -> None:
    """Replaces earlier substitutes. The originals stay loaded, so going back to them compiles no pipeline."""
    library = _library(backend)

    def load(shader: Shader) -> Program:
        return _program(shader.path.name, codes[shader]) if shader in codes else Library.load(library, shader)

    library.load = load


@lru_cache(maxsize=64)
def _program(name: str, code: bytes) -> Program:
    """Pipelines are cached by a program's identity."""
    return Program(name, code, reflect(code))


def _library(backend: Backend) -> Any:
    if not isinstance(backend, ShaderBackend):
        raise BadInput(f"backend {backend.name} has no shaders to mutate: it is not a ShaderBackend")
    return backend._library

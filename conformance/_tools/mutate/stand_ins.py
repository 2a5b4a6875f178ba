"""Has the worker's live backend name the shaders that it uses, and use a mutant in the place of one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Backend
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import TensorSpec
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend
from tensor_conformance.backends.vulkan._library import Library, LoadedShader
from tensor_conformance.backends.vulkan._spirv import reflect

PATH_PREFIX = "shader "  # then its number in `traced_shaders`


@dataclass
class _Notes:
    numbers: dict[Shader, int] = field(default_factory=dict)  # of the shaders that the backend has loaded
    marks: Array = field(default_factory=lambda: np.zeros(0))  # the words that marked code sets


def apply(worker: Worker, function: Callable[..., None], *arguments: Any) -> None:
    """Has the worker call one of the functions below."""
    try:
        worker.call("apply", function, *arguments)
    except BadInput:  # the damage of an earlier mutant has killed it, and this starts another
        worker.call("apply", function, *arguments)


def trace(backend: Backend) -> None:
    """From now on each case's outcome has a path for each shader that it loaded."""
    library, numbers = _library(backend), context_of(backend).kept(_Notes).numbers

    def load(shader: Shader) -> LoadedShader:
        backend.reached(f"{PATH_PREFIX}{numbers.setdefault(shader, len(numbers))}")
        return Library.load(library, shader)

    library.load = load


def traced_shaders(backend: Backend) -> list[Shader]:
    return list(context_of(backend).kept(_Notes).numbers)


def substitute(backend: ShaderBackend, codes: dict[Shader, bytes]) -> None:
    """Replaces earlier substitutes. The originals stay loaded, so going back to them compiles no pipeline."""
    library = _library(backend)
    vars(backend._runner).pop("run", None)  # that of `substitute_marked`

    def load(shader: Shader) -> LoadedShader:
        return _program(shader.path.name, codes[shader]) if shader in codes else Library.load(library, shader)

    library.load = load


def substitute_marked(backend: ShaderBackend, shader: Shader, code: bytes, binding: int, count: int) -> None:
    """Like `substitute`, for code that takes a further buffer of `count` words."""
    substitute(backend, {shader: code})
    runner, run = backend._runner, backend._runner.run
    # A tensor, because only those come back from the device.
    words = Tensor(TensorSpec([count]), np.zeros(count, np.uint32), 0, count)

    def with_words(dispatch: Dispatch) -> Dispatch:
        if dispatch.shader != shader:
            return dispatch
        own = [*dispatch.bindings, *[None] * binding][:binding]
        return replace(dispatch, bindings=[*own, words], independent=False)

    vars(runner)["run"] = lambda dispatches, *tensors: run(map(with_words, dispatches), *tensors)
    context_of(backend).kept(_Notes).marks = words.storage


def marks(backend: Backend) -> list[int]:
    """The numbers of the words that the code has set."""
    return np.flatnonzero(context_of(backend).kept(_Notes).marks).tolist()


@lru_cache(maxsize=64)
def _program(name: str, code: bytes) -> LoadedShader:
    """Pipelines are cached by a program's identity."""
    return LoadedShader(name, code, reflect(code))


def _library(backend: Backend) -> Any:
    if not isinstance(backend, ShaderBackend):
        raise BadInput(f"backend {backend.name} has no shaders to mutate: it is not a ShaderBackend")
    return backend._library

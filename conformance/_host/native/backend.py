"""The base of backends that run source code, so that a failure's script holds the very code that failed."""

import linecache
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import ml_dtypes
import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.compiled import Programs
from tensor_conformance._host.native.code import RESULT, NativeCode, Operand, absent_from, operands_of, returns_a_list
from tensor_conformance._model.backend import Backend, Violation
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import as_declared
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops import Op

Variables = dict[str, Any]


class NativeBackend(Backend):
    """Write `native_code` in place of `run`, and `--bug-reports` can write a stand-alone script for each failure."""

    def native_code(self, op: Op, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> NativeCode:
        """The code for a case. It must not call the runtime itself, and may raise `Unsupported`."""
        raise NotImplementedError(f"{type(self).__name__} has no native_code(op, inputs, outputs) method")

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.execute(inputs, outputs)

    def execute(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Variables:
        """Runs the code of the case in hand, and returns its variables. It is built at the first of its passes."""
        context = context_of(self)
        built = context.kept(_Built)
        if built.latest is None or built.latest.case != context.case:
            built.latest = None  # cleans up before the next is built, as a script does
            built.latest = self.program(context.case)
        return built.latest(inputs, outputs)

    def program(self, case: Case) -> "BuiltCode":
        """Builds the case's code. A subclass of `CompiledBackend` too returns these from `compile`."""
        code, context = code_of(self, case), context_of(self)
        setups = context.kept(_Built).setups
        if code.setup not in setups:
            with context.setting_up():  # imports may take longer than any call
                variables = {"__name__": "__main__", "np": np, "ml_dtypes": ml_dtypes}
                setups[code.setup] = _run("setup", code.setup, variables)
        return BuiltCode(case, code, _run("build", code.build, dict(setups[code.setup])))

    def teardown(self) -> None:
        """Cleans up what was built."""
        context = context_of(self)
        context.kept(_Built).latest = None
        context.drop(Programs)


@dataclass
class _Built:
    setups: dict[str, Variables] = field(default_factory=dict)  # by their source
    latest: "BuiltCode | None" = None


class BuiltCode:
    """A case's code, built. It is cleaned up when it is dropped."""

    def __init__(self, case: Case, code: NativeCode, variables: Variables) -> None:
        self.case, self._code, self._variables = case, code, variables
        self._names = [operand.name for side in operands_of(case) for operand in side]
        self._absent: Variables = dict.fromkeys(absent_from(case))
        if code.cleanup:
            weakref.finalize(self, _run, "cleanup", code.cleanup, variables)

    def __call__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Variables:
        variables, mentioned = self._variables | self._absent, self._code._variables
        inputs, outputs = present(inputs), present(outputs)
        for name, tensor in zip(self._names, [*inputs, *outputs], strict=True):
            for suffix, member in ("storage", "storage"), ("memory", "allocation"):
                if f"{name}_{suffix}" in mentioned:  # code that takes no raw memory is spared the fenced passes
                    variables[f"{name}_{suffix}"] = getattr(tensor, member)
            variables[f"{name}_offset"] = tensor.offset
            if name in mentioned:
                variables[name] = _view(tensor) if has_view(tensor) else tensor.numpy()
        _run("call", self._code.call, variables)
        if RESULT in mentioned:
            results = present(variables[RESULT]) if returns_a_list(self.case) else [variables[RESULT]]
            if len(results) != len(outputs):
                raise Violation("wrong_shape", f"there are {len(results)} results, not {len(outputs)}")
            for tensor, result in zip(outputs, results, strict=True):
                tensor.assign(result)
        return variables


def code_of(backend: Backend, case: Case) -> NativeCode:
    assert isinstance(backend, NativeBackend)
    with context_of(backend).about(case):  # for its knobs
        code = backend.native_code(case._sent.op, *as_declared(case._sent, *operands_of(case._sent)))
    if not isinstance(code, NativeCode):
        raise BadInput(f"backend {backend.name}: native_code must return a NativeCode, not {code!r:.60}")
    return code


def has_view(tensor: Tensor | Operand) -> bool:
    """Whether numpy can address its elements where they lie."""
    return tensor.strides is not None and not BY_DTYPE[tensor.dtype].is_packed


def present(items: Iterable[Any]) -> list[Any]:
    """Without the optional operands that a case lacks."""
    return [item for item in items if item is not None]


def _view(tensor: Tensor) -> Array:
    width, first = tensor.dtype.itemsize, tensor.offset + tensor.storage_offset
    strides = [stride * width for stride in tensor.strides or ()]
    return np.ndarray(tensor.shape, tensor.dtype, tensor.allocation.view(np.uint8), first * width, strides)


def _run(part: str, source: str, variables: Variables) -> Variables:
    file = f"<native {part}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # so tracebacks show the line
    exec(_compiled(source, file), variables)
    return variables


@lru_cache(maxsize=16)  # the parts of the latest few cases
def _compiled(source: str, file: str) -> CodeType:
    return compile(source, file, "exec")

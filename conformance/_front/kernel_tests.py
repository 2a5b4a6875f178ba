"""`kernel_test`: a backend made of one function, which takes its operands by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tensor_conformance._basics.dtypes import Array, element_type
from tensor_conformance._basics.fields import exception_types, field_types, one_of, refuse
from tensor_conformance._front.pytest.roll_call import enrol
from tensor_conformance._model.backend import Backend, Hooks, Refused, Unsupported, Violation
from tensor_conformance._model.case import shares_a_dtype
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.backends.torch import TorchBackend
from tensor_conformance.backends.torch._backend import Returned
from tensor_conformance.ops import Op
from tensor_conformance.ops._signatures.calling import ARRAYS, ByName, as_numpy, as_torch, results_by_name
from tensor_conformance.ops._signatures.op import Stated


def kernel_test(
    op: type[Op],
    *,
    arrays: str = "numpy",
    device: str | None = None,
    carriers: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Callable[[Callable[..., Any]], type[Backend]]:
    """Turns a function that calls a kernel into a backend, and into a pytest test of it.

    `op` is made by `signature`, and the other keywords are those of `Supports`, but `refuses` lists the exception types
    that count as a refusal. The function gets numpy arrays, or with `arrays="torch"` tensors on `device`, which is the
    CPU by default. `carriers` has the dtypes in which it takes those of the op, as in `TorchBackend`.
    """
    if not (isinstance(op, type) and issubclass(op, Stated)):
        raise TypeError(f"kernel_test takes an op that @signature has made, as in @kernel_test(write_kv), not {op!r}")

    def as_backend(kernel: Callable[..., Any]) -> type[Backend]:
        name = getattr(kernel, "__name__", repr(kernel))
        try:
            one_of("arrays", arrays, ARRAYS)
            if device is not None and arrays != "torch":
                refuse("device", 'it is for arrays="torch"; numpy arrays are on the CPU')
            if carriers is not None and arrays != "torch":
                refuse("carriers", 'it is for arrays="torch"')
            carried = {element_type(str(dtype).removeprefix("torch.")).name: c for dtype, c in (carriers or {}).items()}
            refusals = _refusals(keywords)
            row = _row(op, {**keywords, "refuses": bool(keywords.get("refuses"))})
            members = {"capabilities": [row], "_kernel": _checked(kernel, op, row), "_device_name": device or "cpu"}
        except (TypeError, ValueError) as error:
            raise ValueError(f"kernel_test {name}: {error}") from None
        members |= {"_refusals": refusals, "carriers": carried}
        # The function's own attributes are such as pytest's marks.
        members |= vars(kernel) | {key: getattr(kernel, key) for key in ("__module__", "__qualname__", "__doc__")}
        members.pop("__wrapped__", None)
        backend = type(name, (_OnTorchTensors if arrays == "torch" else _OnArrays,), members)
        enrol(backend)
        return backend

    return as_backend


def _row(op: type[Stated], keywords: Mapping[str, Any]) -> Supports:
    row = Supports(ops=[op], **keywords)
    if shares_a_dtype(op):
        return row
    if "dtypes" in keywords and set(row.dtypes) != set(row._dtypes_of(op)):
        refuse("dtypes", f"each operand of {op.name} has a dtype of its own, so these would apply to none")
    return Supports(ops=[op], **{**keywords, "dtypes": row._dtypes_of(op)})


def _refusals(keywords: Mapping[str, Any]) -> tuple[type[Exception], ...]:
    """The types that count besides `Refused`."""
    given = keywords.get("refuses", False)
    return () if isinstance(given, bool) else exception_types("refuses", given)


def _checked(function: Callable[..., Any], op: type[Stated], row: Supports) -> ByName:
    stated = op._signature
    kernel = ByName(function, "its function", [*(role.name for role in stated.roles), *stated.variables, *row.knobs])
    for role in stated.roles:
        if role.is_read and role.is_written and role.name not in kernel.names:
            refuse(role.name, "it is InOut, so the function must list it as a parameter")
    for name in (*stated.variables, *row.knobs):
        if name not in stated.used_names and name not in kernel.names:
            refuse(name, "nothing uses it: no shape names it, and neither function lists it as a parameter")
    return kernel


class _KernelTest(Backend):
    _kernel: ClassVar[ByName]
    _refusals: ClassVar[tuple[type[Exception], ...]]
    _ignored: object = None  # an array that the kernel has returned, though it lists all its outputs

    def _called(self, op: Op, operands: Sequence[Any]) -> dict[int, Any]:
        """What the kernel returned for each output that it does not list, by its position."""
        assert isinstance(op, Stated)
        stated, kernel = op._signature, self._kernel
        given = {role.name: operand for role, operand in zip(stated.roles, operands, strict=True)}
        try:
            returned = kernel({**stated.as_given(op._sizes), **self.knobs, **given})
        except self._refusals as error:
            if not op._objection or isinstance(error, (Unsupported, Violation)):
                raise
            raise Refused(str(error)) from error
        outputs = [role.name for role in stated.roles if role.is_written]
        unlisted = [name for name in outputs if name not in kernel.names]
        results = results_by_name(returned, unlisted, [name for name in unlisted if given[name] is None])
        self._ignored = returned if not results and hasattr(returned, "shape") else None
        return {outputs.index(name): result for name, result in results.items()}

    def _suite_hooks(self) -> Hooks:
        (op,) = self.capabilities[0]._op_types.values()
        names = [*(role.name for role in op._declared_roles()), *field_types(op)]
        return super()._suite_hooks()._replace(unseen=[name for name in names if name not in self._kernel.names])

    def _store(self, op: Op, results: Mapping[int, Any], outputs: Sequence[Tensor]) -> Any:
        """Gives back what it has ignored, so that a report of unwritten elements mentions that."""
        names = [role.name for role in op._declared_roles() if role.is_written]
        for position, result in results.items():
            try:
                outputs[position].assign(as_numpy(result))
            except Violation as wrong:
                raise Violation(wrong.kind, wrong.message.replace("the result", names[position])) from None
        return None if self._ignored is None else [self._ignored]


class _OnArrays(_KernelTest):
    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
        tensors = zip(op._declared_roles(), [*inputs, *outputs], strict=True)
        views = [_view_of(x) if x is not None and role.name in self._kernel.names else x for role, x in tensors]
        return self._store(op, self._called(op, views), outputs)

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(owns_memory=True)


def _view_of(tensor: Tensor) -> Array:
    """Where it has no strides, or two elements share a byte: its storage, flat."""
    storage = tensor.storage
    if tensor.strides is None or storage.dtype != tensor.dtype:
        return storage
    strides = [stride * storage.itemsize for stride in tensor.strides]
    start = tensor.storage_offset * storage.itemsize
    return np.ndarray(tensor.shape, storage.dtype, storage.view(np.uint8), start, strides)


class _OnTorchTensors(_KernelTest, TorchBackend):
    def __init__(self, device: str | None = None) -> None:
        super().__init__(device or self._device_name)
        (op,) = self.capabilities[0]._op_types.values()
        self._outputs = [role.name for role in op._declared_roles() if role.is_written]
        self._returned_outputs = [at for at, name in enumerate(self._outputs) if name not in self._kernel.names]

    def launch(self, op: Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> Returned:
        results = self._called(op, [*inputs, *outputs])
        return Returned({at: (self._outputs[at], as_torch(result)) for at, result in results.items()})

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
        super().run(op, inputs, outputs)
        return self._store(op, {}, outputs)

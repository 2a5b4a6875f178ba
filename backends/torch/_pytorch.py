"""PyTorch's own kernels, eager or compiled."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, ClassVar

from tensor_conformance import NativeCode, Operand, Refused, Supports, Tensor, Unavailable, Unsupported, ops
from tensor_conformance._host.models.draft import FULL, SHORT, SPELLING, Draft, Place, Value
from tensor_conformance._model.backend import Hooks
from tensor_conformance._model.call_context import context_of
from tensor_conformance.backends._probing import run_on_zeros, without_missing_kernels
from tensor_conformance.backends._python_source import function, storing
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.torch._backend import TorchBackend
from tensor_conformance.backends.torch._calls import Calls, statements
from tensor_conformance.backends.torch._capabilities import rows
from tensor_conformance.backends.torch._export import ExportBackend, as_tensor

_FORMS = ("out", "functional")
# PyTorch lists an op's dtypes nowhere, and says so when called.
_NO_KERNEL = re.compile(r"not implemented for '\w+'|Promotion for .* is not supported")
_STORE = storing("out.copy_(result)")
# With `fullgraph` nothing falls back to eager. Without the option, Inductor may skip a conversion to a narrow float.
_COMPILED = """\
module = Model()


@torch.compile(fullgraph=True, dynamic={dynamic}, options={{"emulate_precision_casts": True}})
def model(inputs, outputs):
    for out, result in zip(outputs, module(*inputs), strict=True):
        store(out, result)"""
_MOST_RECOMPILES = 64  # of a function with symbolic shapes, which Dynamo compiles again where a size is 0 or 1


class PyTorchBackend(ExportBackend, TorchBackend):
    """`form` is `out` for the `out=` and in-place forms where an op has one, or `functional`, as when compiled."""

    name = "torch"
    environment: ClassVar = {"TORCHDYNAMO_DISABLE": None, "TORCH_COMPILE_DISABLE": None}  # either would run eagerly
    batch = 50  # a model costs one run of the C++ compiler
    writes_outputs = True
    _symbolic_batch = 1  # a size of 0 or 1 would have all of them compiled again

    def __init__(self, device: str = "cpu", compile: bool = False, form: str | None = None) -> None:
        super().__init__(device)
        if not isinstance(compile, bool):
            raise ValueError(f"compile must be true or false, not {compile!r}")
        forms = ("functional",) if compile else _FORMS
        if form not in (None, *forms):
            raise ValueError(f"form must be {' or '.join(forms)}{' when compiled' * compile}, not {form!r}")
        self._compiles, self._uses_out = compile, (form or forms[0]) == "out"
        self._memories: dict[Tensor, Any] = {}  # of the call in hand

    def setup(self) -> None:
        self.runtime_version = imported("torch", extra="torch").__version__
        super().setup()
        if type(self).launch is not TorchBackend.launch:  # it would never be called, and pass untested
            raise TypeError("to test kernels of your own, subclass TorchBackend and not PyTorchBackend")
        if self._compiles:
            try:  # the first compile is also far slower than a case may be
                self._torch.compile(lambda x: x.flip(0), fullgraph=True)(self._torch.ones(2, device=self._device))
            except Exception as error:
                raise Unavailable(f"torch.compile fails on {self._device_name!r}: {error}") from None

    @cached_property
    def capabilities(self) -> Sequence[Supports]:  # type: ignore[override]
        documented = rows(on_cpu=self._device.type == "cpu", compiles=self._compiles)
        if self._compiles:  # Inductor writes its own kernels, and to try each would take many minutes
            return documented
        return without_missing_kernels(documented, _declining()(partial(run_on_zeros, self)))

    def native_code(self, op: ops.Op, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> NativeCode:
        case, tensors, device = context_of(self).case._sent, [*inputs, *outputs], str(self._device)
        operands = {operand.name: operand for operand in tensors}.values()
        if self._compiles:
            draft = self._drafted([case])
            fed = [tensors[x.feed.position] for x in draft.inputs if isinstance(x.feed, Place)]
            build, arguments = self._source_of(draft)[1] + "\n\n\nmove = model", [_listed(fed), _listed(outputs)]
        else:
            values = [Value(x.name, x.shape, x.dtype) for x in tensors]
            build = function(operands, statements(case, Calls(self, device), values, uses_out=self._uses_out))
            arguments = [f"{x.name}_tensor" for x in operands]
        call = [f"{x.name}_bytes = torch.from_numpy({x.name}_memory.view(np.uint8)).to({device!r})" for x in operands]
        call += [f"{x.name}_tensor = {_view(x)}" for x in operands]
        call += [f"tensors = [{', '.join(arguments)}]", "move(*tensors)"]
        if device != "cpu":
            call += [f"{x.name}_memory.view(np.uint8)[:] = {x.name}_bytes.cpu().numpy()" for x in operands]
        setup = "import torch" + _STORE * (not self._compiles and "store(" in build)
        return NativeCode(setup=setup, build=build, call="\n".join(call))

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        with _declining(), _refusing(context_of(self).case.broken), self._watching_the_device():
            if not self._compiles:
                self.execute(inputs, outputs)
                return
            self._memories.clear()
            super().run(op, inputs, outputs)
            if self._device.type != "cpu":
                for tensor in self._memories.keys() & {*inputs, *outputs}:
                    as_tensor(tensor.allocation.view("u1")).copy_(self._memories[tensor])

    def measure(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        variables = self.execute(inputs, outputs)
        return self._timed(partial(variables["move"], *variables["tensors"]), rounds)

    def load(self, program: Any) -> Callable[..., Any]:
        return self._torch._dynamo.config.patch(cache_size_limit=_MOST_RECOMPILES)(program)  # type: ignore[no-any-return]

    def _exporting(self, draft: Calls) -> str:
        """Dynamo traces the module itself, as it does a user's, so nothing is exported."""
        return f"{_STORE.strip()}\n\n\n{_COMPILED.format(dynamic=bool(draft.cases[0]._sizes))}"

    def _draft(self) -> Draft:
        return Calls(self, str(self._device))

    def model_file(self, case: Any) -> None:
        """The script is all that it takes."""

    def _array(self, tensor: Tensor) -> Any:
        """A view of its memory on the device, guards included."""
        self._memories[tensor] = memory = as_tensor(tensor.allocation.view("u1")).to(self._device)
        elements = memory.view(getattr(self._torch, tensor.dtype.name))
        return elements.as_strided(tensor.shape, tensor.strides, tensor.offset + tensor.storage_offset)

    def _held(self, destination: Tensor) -> Tensor:
        return destination  # so that Inductor may write in place

    def _suite_hooks(self) -> Hooks:
        if self._compiles:
            return super()._suite_hooks()._replace(knobs={SPELLING: (FULL, SHORT)})
        return TorchBackend._suite_hooks(self)._replace(unseen=["out"])  # PyTorch resizes an `out` to suit


@contextmanager
def _refusing(breach: object) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, ValueError) as error:
        if breach and not _NO_KERNEL.search(str(error)):
            raise Refused(str(error)) from None
        raise


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if _NO_KERNEL.search(str(error)):
            raise Unsupported(str(error).partition("\n")[0]) from None
        raise


def _listed(operands: Sequence[Operand]) -> str:
    return f"[{', '.join(f'{x.name}_tensor' for x in operands)}]"


def _view(x: Operand) -> str:
    first = f"{x.name}_offset" + f" + {x.storage_offset}" * bool(x.storage_offset)
    return f"{x.name}_bytes.view(torch.{x.dtype.name}).as_strided({x.shape}, {x.strides}, {first})"

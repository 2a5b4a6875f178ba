"""The base of backends whose runtime takes a program of `torch.export`."""

import io
import textwrap
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from tensor_conformance import Case, Unsupported
from tensor_conformance._host.models.backend import Function, ModelBackend
from tensor_conformance._host.models.draft import Draft, Input
from tensor_conformance._model.programs import at_plain_sizes
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.torch._calls import Calls, objection_to

_IMPORTS = "from types import SimpleNamespace\n\nimport torch"


class ExportBackend(ModelBackend):
    """Write `load` in place of `run`. A method `lower_NAME(op, inputs)` writes the op NAME in calls of your own."""

    largest_size: int | None = None
    """Of a symbolic dim, for a runtime that plans its memory ahead."""

    def load(self, program: Any) -> Callable[..., Any]:
        """For a `torch.export.ExportedProgram`: a function from a list of numpy arrays to a list of its outputs."""
        return super().load(program)

    def model_file(self, case: Case) -> tuple[str, bytes] | None:
        import torch

        torch.export.save(self._model_of(self._drafted([case])), file := io.BytesIO())
        return ".pt2", file.getvalue()

    def setup(self) -> None:
        imported("torch", extra="torch")
        super().setup()

    def _draft(self) -> Draft:
        return Calls(self)

    def _drafted(self, cases: Sequence[Case]) -> Draft:
        return super()._drafted(list(map(at_plain_sizes, cases)))  # a tracer takes an extent of 0 or 1 for a constant

    def _loaded(self, draft: Draft, model: Any) -> Function:
        function = super()._loaded(draft, model)
        if not draft.cases[0]._sizes or not hasattr(model, "range_constraints"):
            return function
        eager = model.module()

        def guarded(inputs: list[Any], *outputs: list[Any]) -> Any:
            """A trace holds only for the sizes at which the same branches are taken."""
            try:
                eager(*(as_tensor(array.copy()) for array in inputs))
            except (AssertionError, IndexError, RuntimeError):
                raise Unsupported("the guards of the exported program exclude these sizes") from None
            return function(inputs, *outputs)

        return guarded

    def _source_of(self, draft: Any) -> tuple[str, str, list[str]]:
        module = _module_source(draft)
        return _IMPORTS if draft.methods else "import torch", f"{module}\n{self._exporting(draft)}", draft.methods

    def _exporting(self, draft: Calls) -> str:
        """The lines that make `model` of the class `Model`."""
        for case in draft.cases:
            for node in case._valid.dataflow.nodes:
                if f"lower_{node.op.name}" not in draft.methods and (reason := objection_to(node, case._valid)):
                    raise Unsupported(f"PyTorch's {reason}")
        examples = "".join(f"    torch.zeros({x.shape}, dtype=torch.{x.dtype.name}),\n" for x, _, _ in draft.inputs)
        size = "torch.export.Dim.AUTO" + f"(max={self.largest_size})" * (self.largest_size is not None)
        dims = ", ".join(_dynamic_dims(x, size) for x in draft.inputs)
        dynamic = f", dynamic_shapes=[{dims}]" if draft.cases[0]._sizes else ""
        return f"examples = (\n{examples})\nmodel = torch.export.export(Model(), examples{dynamic}, strict=False)"

    def _model_of(self, draft: Any) -> Any:
        import torch

        variables = {"torch": torch, "np": np, "ml_dtypes": ml_dtypes, "SimpleNamespace": SimpleNamespace}
        variables |= {"adapter": self, "__name__": "__main__"}
        source = self._source_of(draft)[1]
        try:
            exec(source, variables)
        except Exception as error:
            if draft.methods:  # the mistake may be the subclass's own
                raise
            raise Unsupported(f"torch.export does not take it ({type(error).__name__})") from None
        return variables["model"]


def as_tensor(array: Any) -> Any:
    """Like `torch.from_numpy`, for bfloat16 and the float8 types too."""
    import torch

    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def as_array(tensor: Any) -> Any:
    """Like `Tensor.numpy`, for bfloat16 and the float8 types too."""
    import torch

    if not (dtype := getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)):
        return tensor.numpy(force=True)
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy(force=True).view(dtype)


def _module_source(calls: Calls) -> str:
    parameters = ", ".join(["self", *(x.value.name for x in calls.inputs)])
    body = "\n".join([*calls.lines, f"return [{', '.join(y.name for y, _ in calls.outputs)}]"])
    module = f"class Model(torch.nn.Module):\n    def forward({parameters}):\n{textwrap.indent(body, ' ' * 8)}\n\n"
    return "\n\n\n".join(filter(None, ["\n".join(calls.constants), module]))


def _dynamic_dims(x: Input, size: str) -> str:
    dims = [f"{dim}: {size}" for dim, extent in enumerate(x.declared) if isinstance(extent, str)]
    return f"{{{', '.join(dims)}}}"

"""What the adapters of C libraries share."""

import ctypes
from collections.abc import Sequence
from importlib.resources import files

from tensor_conformance import NativeBackend, Tensor, TensorSpec, Unavailable, Unsupported, layouts, ops


class CLibraryBackend(NativeBackend):
    """Its code calls bindings that raise NotImplementedError for what the library declines."""

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        try:
            variables = self.execute(inputs, outputs)
        except NotImplementedError as refusal:
            raise Unsupported(str(refusal)) from None
        if "implementation" in variables:
            self.reached(variables["implementation"])


def bindings(module: str) -> str:
    """The text of a module beside this one. Stand-alone scripts include it, so it imports nothing of the suite."""
    return files(__package__).joinpath(f"{module}.py").read_text(encoding="utf-8")


def load(file: str, advice: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(file)
    except OSError as error:
        if "libstdc++" in str(error):  # numpy has loaded the system's already
            advice = "put the folder of the libstdc++ that it was built with on LD_LIBRARY_PATH"
        raise Unavailable(f"{error}; {advice}") from None


def is_nested(tensor: TensorSpec) -> bool:
    """Whether each dim steps over all the faster ones, so that the tensor neither broadcasts nor overlaps itself."""
    span = 1
    if isinstance(tensor.layout, layouts.Strided):
        for stride, extent in sorted(zip(tensor.layout.strides, tensor.shape, strict=True)):
            if extent > 1 and stride < span:
                return False
            span = stride * extent if extent > 1 else span
    return True

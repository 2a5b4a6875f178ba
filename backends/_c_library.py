"""What the adapters of C libraries share."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files

from tensor_conformance import NativeBackend, Supports, Tensor, TensorSpec, Unavailable, Unsupported, layouts, ops
from tensor_conformance.backends._probing import drop_missing_kernels, run_on_zeros


class CLibraryBackend(NativeBackend):
    """Its code calls bindings that raise NotImplementedError for what the library declines."""

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        with _declining():
            variables = self.execute(inputs, outputs)
        if "implementation" in variables:
            self.reached(variables["implementation"])

    def _drop_missing_kernels(self, shipped: Sequence[Supports]) -> None:
        drop_missing_kernels(self, _declining()(partial(run_on_zeros, self)), shipped)


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as refusal:
        raise Unsupported(str(refusal)) from None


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

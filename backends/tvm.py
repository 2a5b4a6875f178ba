"""TVM's Relax compiler, through its ONNX front end, for the CPU."""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from tensor_conformance import Supports, Unsupported
from tensor_conformance._model.backend import Hooks
from tensor_conformance.backends._links import BY_INDEX, COMPOSITES, pads_within_extents
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.onnx import OnnxBackend

__all__ = ["TvmBackend"]

_NOT_YET = re.compile("not yet supported|not supported|only .*supported", re.IGNORECASE)  # the front end's own limits


class TvmBackend(OnnxBackend):
    name = "tvm"
    batch = 16
    capabilities = (
        Supports(
            ops=[
                *Supports().ops,
                *BY_INDEX,
                "where",
                "triangle",
                "fill",
                "depth_to_space",
                "space_to_depth",
                *COMPOSITES,
            ],
            dtypes=["float32", "float16", "int64", "int32", "int8", "bool"],
            pad_modes=["constant", "reflect", "edge"],
            where=lambda case: pads_within_extents(case, {"reflect": 1}),
            constants=True,
            symbolic_shapes=True,
        ),
    )

    def setup(self) -> None:
        self.runtime_version = imported("tvm", extra="tvm").__version__
        super().setup()
        self.device = f"LLVM, TVM {self.runtime_version}"

    def load(self, model: bytes) -> Callable[..., list[Any]]:
        import onnx
        import tvm
        from tvm.relax.frontend.onnx import from_onnx

        try:
            module = from_onnx(onnx.load_from_string(model))
        except (ValueError, NotImplementedError) as error:
            if _NOT_YET.search(str(error)):
                raise Unsupported(str(error)) from None
            raise
        main = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())["main"]

        def run(inputs: list[Any]) -> list[Any]:
            results = main(*map(tvm.runtime.tensor, inputs))
            return [y.numpy() for y in ([results] if isinstance(results, tvm.runtime.Tensor) else results)]

        return run

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(preload=partial(import_module, "tvm.relax.frontend.onnx"))

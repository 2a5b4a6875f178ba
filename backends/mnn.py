"""MNN on the CPU, through its converter for ONNX."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from tensor_conformance import Supports
from tensor_conformance.backends._links import BY_INDEX, COMPOSITES, pads_within_extents
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.onnx import OnnxBackend

__all__ = ["MnnBackend"]


class MnnBackend(OnnxBackend):
    name = "mnn"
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
            dtypes=["float32", "int32"],  # to which the converter narrows or widens the others
            pad_modes=["constant", "reflect", "edge"],
            where=lambda case: pads_within_extents(case, {"reflect": 1}),
            constants=True,
            symbolic_shapes=True,
        ),
    )

    def setup(self) -> None:
        self.runtime_version = imported("MNN", extra="mnn").version()
        super().setup()
        self.device = f"CPU, MNN {self.runtime_version}"

    def load(self, model: bytes) -> Callable[..., list[Any]]:
        import _tools as converter  # `MNN.tools` wraps it, and would send telemetry
        import MNN
        import onnx

        graph = onnx.load_from_string(model).graph
        with tempfile.TemporaryDirectory() as folder:
            source, converted = os.path.join(folder, "model.onnx"), os.path.join(folder, "model.mnn")
            with open(source, "wb") as file:
                file.write(model)
            options = ["--framework", "ONNX", "--modelFile", source, "--MNNModel", converted]
            converter.mnnconvert(["mnnconvert", *options, "--alignDenormalizedValue", "0"])
            if not os.path.exists(converted):
                raise RuntimeError("the converter wrote no model")
            names = [[value.name for value in side] for side in (graph.input, graph.output)]
            module = MNN.nn.load_module_from_file(converted, *names)

        def run(inputs: list[Any]) -> list[Any]:
            results = module.forward(list(map(_variable, inputs)))
            if len(results) != len(graph.output):
                raise RuntimeError("the module gave no results")
            return list(map(_array, results))

        return run


def _variable(array: Any) -> Any:
    from MNN import expr

    array = array.astype(np.int32) if array.dtype in (np.int64, bool) else array  # as the converter has it
    dtype = getattr(expr, array.dtype.name.removesuffix("32"))
    return expr._F.const(np.ascontiguousarray(array), list(array.shape), expr.NCHW, dtype)


def _array(variable: Any) -> Any:
    from MNN import expr

    if 0 in variable.shape:  # which it cannot read
        names = {expr.float: "float32", expr.int: "int32", expr.uint8: "uint8", expr.int8: "int8"}
        return np.empty(variable.shape, names[variable.dtype])
    plain = expr.convert(variable, expr.NCHW)
    return np.array(plain.read()).reshape(variable.shape)

"""MNN 3.6.1: ScatterND writes one element of a slab of three.

Needs onnx and MNN. It fails while the fault is there.
"""

import tempfile

import _tools as converter  # `MNN.tools` wraps it, and would send telemetry
import MNN
import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 3] x, int64[1, 2] i, float[1, 3] u) => (float[1, 1, 3] y) {
        y = ScatterND(x, i, u)
    }
""")
inputs = {
    "x": np.arange(1, 4, dtype=np.float32).reshape(1, 1, 3),
    "i": np.zeros((1, 2), np.int32),
    "u": -np.arange(1, 4, dtype=np.float32).reshape(1, 3),
}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

with tempfile.TemporaryDirectory() as folder:
    onnx.save(model, f"{folder}/m.onnx")
    converter.mnnconvert(["", "-f", "ONNX", "--modelFile", f"{folder}/m.onnx", "--MNNModel", f"{folder}/m.mnn"])
    module = MNN.nn.load_module_from_file(f"{folder}/m.mnn", list(inputs), [y.name for y in model.graph.output])
types = {"f": MNN.expr.float, "i": MNN.expr.int}
results = module.forward([MNN.expr._F.const(x, x.shape, MNN.expr.NCHW, types[x.dtype.kind]) for x in inputs.values()])
got = [
    (tuple(y.shape), (np.empty(y.shape) if 0 in y.shape else np.reshape(y.read(), y.shape)).tolist()) for y in results
]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

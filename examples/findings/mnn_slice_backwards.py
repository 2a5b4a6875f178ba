"""MNN 3.6.1: from rank 4, a backward Slice writes outside its output.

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
    g (float[2, 1, 1, 2] x) => (float[2, 1, 1, 2] y) {
        a = Constant<value = int64[1] {-1}>()
        b = Constant<value = int64[1] {-9223372036854775808}>()
        axes = Constant<value = int64[1] {0}>()
        steps = Constant<value = int64[1] {-1}>()
        y = Slice(x, a, b, axes, steps)
    }
""")
inputs = {"x": np.arange(1, 5, dtype=np.float32).reshape(2, 1, 1, 2)}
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

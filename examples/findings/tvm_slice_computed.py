"""TVM 0.27.0: a Slice with a computed bound takes too many elements.

Needs onnx and apache-tvm. It fails while the fault is there.
"""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[N, 5] x) => (float[?, ?] y) {
        shape = Shape(x)
        zero = Constant<value = int64 {0}>()
        n = Gather(shape, zero)
        first = Constant<value = int64[1] {0}>()
        rows = Unsqueeze(n, first)
        last = Constant<value = int64[1] {1}>()
        b = Concat<axis = 0>(rows, last)
        a = Constant<value = int64[2] {0, 3}>()
        axes = Constant<value = int64[2] {0, 1}>()
        steps = Constant<value = int64[2] {1, -1}>()
        y = Slice(x, a, b, axes, steps)
    }
""")
inputs = {"x": np.arange(1, 6, dtype=np.float32).reshape(1, 5)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

main = tvm.relax.VirtualMachine(tvm.compile(from_onnx(model), target="llvm"), tvm.cpu())["main"]
result = main(*map(tvm.runtime.tensor, inputs.values()))
got = [(y.numpy().shape, y.numpy().tolist()) for y in ([result] if len(expected) == 1 else result)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""TVM 0.27.0: ScatterElements writes to the wrong places where the indices are smaller than the data off the axis.

Needs onnx and apache-tvm. It fails while the fault is there.
"""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2, 2, 1] x, int64[2, 1, 1] i, float[2, 1, 1] u) => (float[2, 2, 1] y) {
        y = ScatterElements<axis = 2>(x, i, u)
    }
""")
inputs = {
    "x": np.arange(1, 5, dtype=np.float32).reshape(2, 2, 1),
    "i": np.zeros((2, 1, 1), np.int64),
    "u": -np.arange(1, 3, dtype=np.float32).reshape(2, 1, 1),
}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

main = tvm.relax.VirtualMachine(tvm.compile(from_onnx(model), target="llvm"), tvm.cpu())["main"]
result = main(*map(tvm.runtime.tensor, inputs.values()))
got = [(y.numpy().shape, y.numpy().tolist()) for y in ([result] if len(expected) == 1 else result)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""TVM 0.27.0: ScatterND is refused where two symbolic extents cannot be proved equal.

Needs onnx and apache-tvm. It fails while the fault is there.
"""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, N] x, int64[1, 1] i, float[1, M] u) => (float[1, N] y) {
        y = ScatterND(x, i, u)
    }
""")
inputs = {
    "x": np.arange(1, 3, dtype=np.float32).reshape(1, 2),
    "i": np.zeros((1, 1), np.int64),
    "u": -np.arange(1, 3, dtype=np.float32).reshape(1, 2),
}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

main = tvm.relax.VirtualMachine(tvm.compile(from_onnx(model), target="llvm"), tvm.cpu())["main"]
result = main(*map(tvm.runtime.tensor, inputs.values()))
got = [(y.numpy().shape, y.numpy().tolist()) for y in ([result] if len(expected) == 1 else result)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

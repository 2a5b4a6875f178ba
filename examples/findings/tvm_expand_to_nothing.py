"""TVM 0.27.0: the front end refuses an Expand to an extent of 0.

Needs onnx and apache-tvm. It fails while the fault is there.
"""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (float[0] y) {
        shape = Constant<value = int64[1] {0}>()
        y = Expand(x, shape)
    }
""")
inputs = {"x": np.arange(1, 2, dtype=np.float32)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

main = tvm.relax.VirtualMachine(tvm.compile(from_onnx(model), target="llvm"), tvm.cpu())["main"]
result = main(*map(tvm.runtime.tensor, inputs.values()))
got = [(y.numpy().shape, y.numpy().tolist()) for y in ([result] if len(expected) == 1 else result)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

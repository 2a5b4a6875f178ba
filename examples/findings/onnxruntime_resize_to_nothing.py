"""ONNX Runtime 1.32.0: Resize refuses a size of 0.

Needs onnx and onnxruntime. It fails while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2] x) => (float[?] y) {
        sizes = Constant<value = int64[1] {0}>()
        y = Resize(x, , , sizes)
    }
""")
inputs = {"x": np.arange(1, 3, dtype=np.float32)}
expected = [((0,), [])]

session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
try:
    got = [(y.shape, y.tolist()) for y in session.run(None, inputs)]
except Exception as error:
    got = error
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

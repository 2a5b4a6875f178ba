"""ONNX Runtime 1.32.0: DequantizeLinear takes the scale of a single block for that of a whole tensor, and then refuses
`block_size`.

Needs onnx and onnxruntime. It fails while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (uint8[2] x, float[1] scale) => (float[2] y) {
        y = DequantizeLinear<axis = 0, block_size = 2>(x, scale)
    }
""")
inputs = {"x": np.array([1, 2], np.uint8), "scale": np.ones(1, np.float32)}
expected = [((2,), [1.0, 2.0])]

session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
try:
    got = [(y.shape, y.tolist()) for y in session.run(None, inputs)]
except Exception as error:
    got = error
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""ONNX Runtime 1.32.0: a reflecting Pad fails where it crops all of a dim, though the result is empty.

Needs onnx and onnxruntime. It fails while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2, 1] x) => (float[?, ?] y) {
        pads = Constant<value = int64[4] {0, -1, 0, 0}>()
        y = Pad<mode = "reflect">(x, pads)
    }
""")
inputs = {"x": np.arange(1, 3, dtype=np.float32).reshape(2, 1)}
expected = [((2, 0), [[], []])]

session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
try:
    got = [(y.shape, y.tolist()) for y in session.run(None, inputs)]
except Exception as error:
    got = error
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

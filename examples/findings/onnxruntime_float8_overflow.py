"""ONNX Runtime's Cast to float8e5m2 with saturate = 0 gives NaN for numbers from 61440 to just under 65536.

ONNX says that what rounds to more than the largest value, 57344, gives infinity. From 65536 on it does.

Needs onnx and onnxruntime. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    cast (float[4] x) => (float[4] y) {
        narrow = Cast<to = 19, saturate = 0>(x)  # FLOAT8E5M2
        y = Cast<to = 1>(narrow)  # FLOAT
    }
""").SerializeToString()

x, expected = [61439, 61440, 65535, 65536], [57344, np.inf, np.inf, np.inf]
session = ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
got = session.run(None, {"x": np.array(x, np.float32)})[0].tolist()
print(f"{x}: expected {expected}, got {got}")
raise SystemExit(got != expected)

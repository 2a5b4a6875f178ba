"""ONNX Runtime's Cast to int4 rounds ties away from zero. ONNX's page on 4-bit types says that they go to even.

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
        narrow = Cast<to = 22>(x)  # INT4
        y = Cast<to = 1>(narrow)  # FLOAT
    }
""").SerializeToString()

x = np.array([0.5, 1.5, 2.5, -2.5], np.float32)
session = ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
expected, got = np.rint(x).tolist(), session.run(None, {"x": x})[0].tolist()
print(f"{x.tolist()}: expected {expected}, got {got}")
raise SystemExit(got != expected)

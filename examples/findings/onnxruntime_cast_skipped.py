"""ONNX Runtime skips a narrowing Cast that a narrower one follows, even with graph optimisation off.

0.9999 is 1 in float16, and so in int8. Without the first Cast it is 0.

Needs onnx and onnxruntime. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    casts (float[2] x) => (int8[2] y) {
        half = Cast<to = 10>(x)  # FLOAT16
        y = Cast<to = 3>(half)  # INT8
    }
""").SerializeToString()

options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
x = np.array([0.9999, 99.99], np.float32)
expected, got = x.astype(np.float16).astype(np.int8).tolist(), session.run(None, {"x": x})[0].tolist()
print(f"{x}: expected {expected}, got {got}")
raise SystemExit(got != expected)

"""ONNX Runtime's Cast from float8 to bool gives True for -0. ONNX says that both zeros give False.

Needs onnx and onnxruntime. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    cast () => (bool[2] e4m3fn, bool[2] e5m2)
    <float8e4m3fn[2] a = {0, 128}, float8e5m2[2] b = {0, 128}> {  # the bits of 0 and -0
        e4m3fn = Cast<to = 9>(a)  # BOOL
        e5m2 = Cast<to = 9>(b)
    }
""").SerializeToString()

session = ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
wrong = False
for name in "e4m3fn", "e5m2":
    got = session.run([name], {})[0]
    print(f"[0, -0] in {name}: expected [False, False], got {got.tolist()}")
    wrong |= bool(np.any(got))
raise SystemExit(wrong)

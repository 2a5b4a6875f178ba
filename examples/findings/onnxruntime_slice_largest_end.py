"""ONNX Runtime's Slice reads an end of INT32_MAX or INT64_MAX as "through index 0" when the step is negative.

ONNX says that such an end is clamped to the last index, so nothing is selected, as in numpy. The runtime's source
makes this exception on purpose.

Needs onnx and onnxruntime. Exits 1 while it departs from ONNX.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    slice (float[2] x, int64[1] end) => (float[N] y)
    <int64[1] start = {1}, int64[1] axis = {0}, int64[1] step = {-1}> {
        y = Slice(x, start, end, axis, step)
    }
""").SerializeToString()

session = ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
x, wrong = np.array([10, 11], np.float32), False
for end in 2**31 - 2, 2**31 - 1, 2**63 - 2, 2**63 - 1:
    expected, got = x[1:end:-1].tolist(), session.run(None, {"x": x, "end": np.array([end])})[0].tolist()
    print(f"x[1:{end}:-1]: expected {expected}, got {got}")
    wrong |= got != expected
raise SystemExit(wrong)

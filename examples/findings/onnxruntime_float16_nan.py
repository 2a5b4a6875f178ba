"""ONNX Runtime's CPU Pad and Tile change the payload of a float16 NaN. Transpose keeps it.

Needs onnx and onnxruntime. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    moves (float16[1] x) => (float16[1] Pad, float16[1] Tile, float16[1] Transpose)
    <int64[2] pads = {0, 0}, int64[1] repeats = {1}> {
        Pad = Pad(x, pads)
        Tile = Tile(x, repeats)
        Transpose = Transpose(x)
    }
""").SerializeToString()

session = ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
expected, wrong = 0x7E15, False
for name in "Pad", "Tile", "Transpose":
    got = session.run([name], {"x": np.array([expected], np.uint16).view(np.float16)})[0].view(np.uint16).item()
    print(f"{name}: expected {expected:#x}, got {got:#x}")
    wrong |= got != expected
raise SystemExit(wrong)

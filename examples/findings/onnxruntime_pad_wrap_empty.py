"""ONNX Runtime's Pad fails on an empty tensor in mode "wrap", though only a dim that has elements is padded.

The modes "edge" and "reflect" give the empty result, as numpy does.

Needs onnx and onnxruntime. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort

MODEL = """
    <ir_version: 10, opset_import: ["": 21]>
    pad (float[0, 2] x) => (float[0, 3] y) <int64[4] pads = {0, 1, 0, 0}> {
        y = Pad<mode = "MODE">(x, pads)
    }
"""

ort.set_default_logger_severity(4)
x, wrong = np.zeros((0, 2), np.float32), False
for mode in "edge", "reflect", "wrap":
    model = onnx.parser.parse_model(MODEL.replace("MODE", mode)).SerializeToString()
    expected = np.pad(x, [(0, 0), (1, 0)], mode).shape
    try:
        got = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x})[0].shape
    except Exception as error:
        got = error
    print(f"{mode}: expected {expected}, got {got}")
    wrong |= got != expected
raise SystemExit(wrong)

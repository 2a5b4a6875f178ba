"""ONNX Runtime 1.32.0: Where turns -0 into 0.

Needs onnx and onnxruntime. It fails while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (bool[1] mask, float[1] x, float[1] z) => (float[1] y) {
        y = Where(mask, x, z)
    }
""")
inputs = {"mask": np.array([True]), "x": np.array([-0.0], np.float32), "z": np.ones(1, np.float32)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
got = [(y.shape, y.tolist()) for y in session.run(None, inputs)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

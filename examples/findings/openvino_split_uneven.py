"""OpenVINO 2026.5.1: Split by a count that does not divide the extent is refused, if its axis counts from the end.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[3] x) => (float[2] a, float[1] b) {
        a, b = Split<axis = -1, num_outputs = 2>(x)
    }
""")
inputs = {"x": np.arange(1, 4, dtype=np.float32)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

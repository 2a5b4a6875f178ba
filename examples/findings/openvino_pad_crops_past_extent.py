"""OpenVINO 2026.5.1: a Pad that crops more than the extent writes outside its output.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (uint8[5, 5] x) => (uint8[5, 2] y) {
        pads = Constant<value = int64[4] {0, 3, 0, -6}>()
        y = Pad(x, pads)
    }
""")
inputs = {"x": np.arange(1, 26, dtype=np.uint8).reshape(5, 5)}
expected = [((5, 2), [[0, 0]] * 5)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

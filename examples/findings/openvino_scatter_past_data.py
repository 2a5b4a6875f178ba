"""OpenVINO 2026.5.1: ScatterElements takes more updates than the data has room for off the axis.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1] x, int32[1, 4096] i, float[1, 4096] u) => (float[1, 1] y) {
        y = ScatterElements(x, i, u)
    }
""")
inputs = {
    "x": np.arange(1, 2, dtype=np.float32).reshape(1, 1),
    "i": np.zeros((1, 4096), np.int32),
    "u": np.arange(1, 4097, dtype=np.float32).reshape(1, 4096),
}
expected = "an error"

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

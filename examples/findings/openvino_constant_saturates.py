"""OpenVINO 2026.5.1: a Cast of a constant to float16 is clamped, where that of an input gives an infinity.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g () => (float16[1] y) {
        x = Constant<value = int32[1] {65536}>()
        y = Cast<to = 10>(x)
    }
""")
inputs = {}
expected = [((1,), [np.inf])]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""OpenVINO 2026.5.1: an Expand to a computed shape makes a signalling NaN quiet.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[N] x) => (float[2, N] y) {
        own = Shape(x)
        two = Constant<value = int64[1] {2}>()
        shape = Concat<axis = 0>(two, own)
        y = Expand(x, shape)
    }
""")
inputs = {"x": np.array([0x7F800001], np.uint32).view(np.float32)}
expected = [((2, 1), [[0x7F800001]] * 2)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.view(np.uint32).tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

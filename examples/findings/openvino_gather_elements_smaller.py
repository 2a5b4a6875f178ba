"""OpenVINO 2026.5.1: GatherElements refuses indices that are smaller than the data off the axis.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2, 2] x, int32[1, 1] i) => (float[1, 1] y) {
        y = GatherElements(x, i)
    }
""")
inputs = {"x": np.arange(1, 5, dtype=np.float32).reshape(2, 2), "i": np.ones((1, 1), np.int32)}
expected = [((1, 1), [[3.0]])]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""OpenVINO 2026.5.1: Resize fails where it changes the first dim of five.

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
    g (float[2, 1, 1, 1, 1] x) => (float[1, 1, 1, 2, 1] y) {
        sizes = Constant<value = int64[5] {1, 1, 1, 2, 1}>()
        y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , , sizes)
    }
""")
inputs = {"x": np.arange(1, 3, dtype=np.float32).reshape(2, 1, 1, 1, 1)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))

"""OpenVINO 2026.5.1: a nearest Resize rounds int32 through float32.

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
    g (int32[1, 1, 1] x) => (int32[1, 1, 2] y) {
        sizes = Constant<value = int64[3] {1, 1, 2}>()
        y = Resize(x, , , sizes)
    }
""")
inputs = {"x": np.full((1, 1, 1), 2**24 + 1, np.int32)}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))
